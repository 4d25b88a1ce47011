<?xml version="1.0" encoding="UTF-8"?>
<!-- jsim reads its own section, and ignores the one for Condor with a warning. -->
<SectionEquation xmlns="urn:jsim:jdml:1" attribute="JDML">
  <SectionEquation attribute="Job">
    <StringEquation attribute="Executable">
      <StringValue>echo</StringValue>
    </StringEquation>
    <StringListEquation attribute="Arguments">
      <StringListValue>
        <StringValue>portable</StringValue>
      </StringListValue>
    </StringListEquation>
  </SectionEquation>
  <SectionEquation attribute="jsim">
    <StringEquation attribute="Name">
      <StringValue>portable</StringValue>
    </StringEquation>
    <IntegerEquation attribute="WallTimeLimit">
      <IntegerValue>60</IntegerValue>
    </IntegerEquation>
  </SectionEquation>
  <SectionEquation attribute="Condor">
    <StringEquation attribute="Universe">
      <StringValue>vanilla</StringValue>
    </StringEquation>
  </SectionEquation>
</SectionEquation>
