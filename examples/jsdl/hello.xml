<?xml version="1.0" encoding="UTF-8"?>
<!-- Prints "hello, world". -->
<JobDefinition xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl"
               xmlns:posix="http://schemas.ggf.org/jsdl/2005/11/jsdl-posix">
  <JobDescription>
    <JobIdentification>
      <JobName>hello</JobName>
      <Description>A first job</Description>
      <JobProject>examples</JobProject>
    </JobIdentification>
    <Application>
      <posix:POSIXApplication>
        <posix:Executable>sh</posix:Executable>
        <posix:Argument>-c</posix:Argument>
        <posix:Argument>echo "hello, $WHO"</posix:Argument>
        <posix:Environment name="WHO">world</posix:Environment>
      </posix:POSIXApplication>
    </Application>
  </JobDescription>
</JobDefinition>
