<?xml version="1.0" encoding="UTF-8"?>
<!-- Prints the year of its submission, on the Linux host with the most free memory. -->
<SectionEquation xmlns="urn:jsim:jdml:1" attribute="JDML">
  <SectionEquation attribute="Job">
    <StringEquation attribute="Executable">
      <StringValue>echo</StringValue>
    </StringEquation>
    <StringListEquation attribute="Arguments">
      <StringListValue>
        <Function name="formatTime">
          <Function name="time"/>
          <StringValue>%Y</StringValue>
        </Function>
      </StringListValue>
    </StringListEquation>
    <BooleanEquation attribute="Requirements">
      <And>
        <Equal>
          <Attribute name="OpSys"/>
          <StringValue>LINUX</StringValue>
        </Equal>
        <GreaterOrEqual>
          <Attribute name="Memory"/>
          <IntegerValue>256</IntegerValue>
        </GreaterOrEqual>
      </And>
    </BooleanEquation>
    <RealEquation attribute="Rank">
      <Attribute name="FreeMemory"/>
    </RealEquation>
  </SectionEquation>
</SectionEquation>
