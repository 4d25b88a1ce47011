<?xml version="1.0" encoding="UTF-8"?>
<!-- Three jobs, which print "rate = 0.1" to "rate = 0.3". -->
<JobDefinition xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl"
               xmlns:posix="http://schemas.ggf.org/jsdl/2005/11/jsdl-posix"
               xmlns:sweep="http://schemas.ogf.org/jsdl/2009/03/sweep"
               xmlns:func="http://schemas.ogf.org/jsdl/2009/03/sweep/functions"
               xmlns:file="http://schemas.ogf.org/jsdl/2009/03/file-sweep"
               xmlns:jsim="urn:jsim:jsdl:1">
  <JobDescription>
    <Application>
      <posix:POSIXApplication>
        <posix:Executable>cat</posix:Executable>
        <posix:Argument>model.conf</posix:Argument>
      </posix:POSIXApplication>
    </Application>
    <DataStaging>
      <FileName>model.conf</FileName>
      <CreationFlag>overwrite</CreationFlag>
      <jsim:InlineData>rate = @RATE@</jsim:InlineData>
    </DataStaging>
  </JobDescription>
  <sweep:Sweep>
    <sweep:Assignment>
      <file:FileSweep>
        <file:TemplateFile>
          <FileName>model.conf</FileName>
        </file:TemplateFile>
        <file:FileToken value="@RATE@"/>
      </file:FileSweep>
      <func:LoopDouble start="0.1" end="0.3" step="0.1"/>
    </sweep:Assignment>
  </sweep:Sweep>
</JobDefinition>
