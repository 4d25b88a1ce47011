<?xml version="1.0" encoding="UTF-8"?>
<!-- May connect only to TCP ports 8000 to 8099 on loopback. Needs a backend with the feature Network. -->
<JobDefinition xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl"
               xmlns:posix="http://schemas.ggf.org/jsdl/2005/11/jsdl-posix"
               xmlns:net="http://xtreemos.org/schemas/jsdl/net/200805">
  <JobDescription>
    <Application>
      <posix:POSIXApplication>
        <posix:Executable>echo</posix:Executable>
        <posix:Argument>walled in</posix:Argument>
      </posix:POSIXApplication>
    </Application>
    <Resources>
      <net:Network>
        <net:Netmask>127.0.0.0/8</net:Netmask>
        <net:Ports>8000-8099</net:Ports>
        <net:Proto>TCP</net:Proto>
      </net:Network>
    </Resources>
  </JobDescription>
</JobDefinition>
