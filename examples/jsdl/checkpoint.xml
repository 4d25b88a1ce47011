<?xml version="1.0" encoding="UTF-8"?>
<!-- Has namespaces of its own and a checkpoint every second. Needs the feature JobFaultTolerance. -->
<JobDefinition xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl"
               xmlns:posix="http://schemas.ggf.org/jsdl/2005/11/jsdl-posix"
               xmlns:jsim="urn:jsim:jsdl:1">
  <JobDescription>
    <Application>
      <posix:POSIXApplication>
        <posix:Executable>sleep</posix:Executable>
        <posix:Argument>2</posix:Argument>
      </posix:POSIXApplication>
    </Application>
    <jsim:JobFaultTolerance>
      <jsim:Initiator>
        <jsim:User>yes</jsim:User>
        <jsim:OperatingSystem>yes</jsim:OperatingSystem>
      </jsim:Initiator>
      <jsim:ContainerParameter>
        <jsim:PidNS>yes</jsim:PidNS>
        <jsim:Uts>yes</jsim:Uts>
      </jsim:ContainerParameter>
      <jsim:ApplicationSoftwareResources>
        <jsim:Singleproc>yes</jsim:Singleproc>
      </jsim:ApplicationSoftwareResources>
      <jsim:CheckpointProtocol>Coordinated</jsim:CheckpointProtocol>
      <jsim:CheckpointProtocolParameter>
        <jsim:Periodinseconds>1</jsim:Periodinseconds>
      </jsim:CheckpointProtocolParameter>
    </jsim:JobFaultTolerance>
  </JobDescription>
</JobDefinition>
