<?xml version="1.0" encoding="UTF-8"?>
<!-- Prints "hello, world". -->
<SectionEquation xmlns="urn:jsim:jdml:1" attribute="JDML">
  <SectionEquation attribute="Job">
    <StringEquation attribute="Executable">
      <StringValue>sh</StringValue>
    </StringEquation>
    <StringListEquation attribute="Arguments">
      <StringListValue>
        <StringValue>-c</StringValue>
        <StringValue>echo "hello, $WHO"</StringValue>
      </StringListValue>
    </StringListEquation>
    <SectionEquation attribute="Environment">
      <StringEquation attribute="WHO">
        <StringValue>world</StringValue>
      </StringEquation>
    </SectionEquation>
    <RealEquation attribute="RetryCount">
      <RealValue>1</RealValue>
    </RealEquation>
  </SectionEquation>
</SectionEquation>
