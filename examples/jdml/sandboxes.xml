<?xml version="1.0" encoding="UTF-8"?>
<!-- Sorts the client's words.txt, and keeps sorted.txt for it. -->
<SectionEquation xmlns="urn:jsim:jdml:1" attribute="JDML">
  <SectionEquation attribute="Job">
    <StringEquation attribute="Executable">
      <StringValue>sort</StringValue>
    </StringEquation>
    <StringEquation attribute="StdInput">
      <StringValue>words.txt</StringValue>
    </StringEquation>
    <StringEquation attribute="StdOutput">
      <StringValue>sorted.txt</StringValue>
    </StringEquation>
    <StringListEquation attribute="InputSandbox">
      <StringListValue>
        <StringValue>words.txt</StringValue>
      </StringListValue>
    </StringListEquation>
    <StringListEquation attribute="OutputSandbox">
      <StringListValue>
        <StringValue>sorted.txt</StringValue>
      </StringListValue>
    </StringListEquation>
  </SectionEquation>
</SectionEquation>
