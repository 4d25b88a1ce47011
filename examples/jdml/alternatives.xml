<?xml version="1.0" encoding="UTF-8"?>
<!-- Counts the lines of a file from the first of two folders that has it. -->
<SectionEquation xmlns="urn:jsim:jdml:1" attribute="JDML">
  <SectionEquation attribute="Job">
    <StringEquation attribute="Executable">
      <StringValue>wc</StringValue>
    </StringEquation>
    <StringListEquation attribute="Arguments">
      <StringListValue>
        <StringValue>-l</StringValue>
        <StringValue>os-release</StringValue>
      </StringListValue>
    </StringListEquation>
    <StringListEquation attribute="InputSandbox">
      <StringListValue>
        <StringValue>os-release</StringValue>
      </StringListValue>
    </StringListEquation>
  </SectionEquation>
  <SectionEquation attribute="files">
    <SectionEquation attribute="os-release">
      <SectionEquation attribute="copy">
        <StringEquation attribute="path">
          <StringValue>/nonexistent</StringValue>
        </StringEquation>
      </SectionEquation>
      <SectionEquation attribute="copy">
        <StringEquation attribute="path">
          <StringValue>/etc</StringValue>
        </StringEquation>
      </SectionEquation>
    </SectionEquation>
  </SectionEquation>
</SectionEquation>
