<?xml version="1.0" encoding="UTF-8"?>
<!-- Runs on Linux with 256 MiB of memory, a quarter of it free, once the host has been up for a second. -->
<JobDefinition xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl"
               xmlns:posix="http://schemas.ggf.org/jsdl/2005/11/jsdl-posix"
               xmlns:sdl="http://schemas.ggf.org/jsdl/2009/11/jsdl-sdl"
               xmlns:jsim="urn:jsim:jsdl:1">
  <JobDescription>
    <Application>
      <posix:POSIXApplication>
        <posix:Executable>echo</posix:Executable>
        <posix:Argument>the host fits</posix:Argument>
      </posix:POSIXApplication>
    </Application>
    <Resources>
      <CandidateHosts>
        <HostName>*</HostName>
      </CandidateHosts>
      <OperatingSystem>
        <OperatingSystemType>
          <OperatingSystemName>LINUX</OperatingSystemName>
        </OperatingSystemType>
      </OperatingSystem>
      <IndividualPhysicalMemory>
        <LowerBoundedRange jsim:tolerance="0.25">268435456</LowerBoundedRange>
      </IndividualPhysicalMemory>
      <TotalCPUCount>
        <Range>
          <LowerBound>1</LowerBound>
          <UpperBound>4</UpperBound>
        </Range>
      </TotalCPUCount>
      <jsim:Uptime>
        <LowerBoundedRange>1</LowerBoundedRange>
      </jsim:Uptime>
      <jsim:IdlePercentage>
        <Range>
          <LowerBound>0</LowerBound>
          <UpperBound>100</UpperBound>
        </Range>
      </jsim:IdlePercentage>
    </Resources>
    <sdl:SchedulingHint>
      <sdl:FileSystem type="XtreemFS">
        <sdl:Volume id="Default">
          <sdl:File>data/in.txt</sdl:File>
        </sdl:Volume>
      </sdl:FileSystem>
    </sdl:SchedulingHint>
  </JobDescription>
</JobDefinition>
