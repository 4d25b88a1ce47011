<?xml version="1.0" encoding="UTF-8"?>
<!-- Prints 64, its limit on open files. -->
<JobDefinition xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl"
               xmlns:posix="http://schemas.ggf.org/jsdl/2005/11/jsdl-posix">
  <JobDescription>
    <Application>
      <posix:POSIXApplication>
        <posix:Executable>sh</posix:Executable>
        <posix:Argument>-c</posix:Argument>
        <posix:Argument>ulimit -n</posix:Argument>
        <posix:WallTimeLimit>60</posix:WallTimeLimit>
        <posix:FileSizeLimit>1048576</posix:FileSizeLimit>
        <posix:CoreDumpLimit>0</posix:CoreDumpLimit>
        <posix:MemoryLimit>268435456</posix:MemoryLimit>
        <posix:OpenDescriptorsLimit>64</posix:OpenDescriptorsLimit>
        <posix:CPUTimeLimit>10</posix:CPUTimeLimit>
      </posix:POSIXApplication>
    </Application>
  </JobDescription>
</JobDefinition>
