<?xml version="1.0" encoding="UTF-8"?>
<!-- Six jobs, from "red run-1.dat" to "blue run-4.dat", with no run 3. -->
<JobDefinition xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl"
               xmlns:posix="http://schemas.ggf.org/jsdl/2005/11/jsdl-posix"
               xmlns:sweep="http://schemas.ogf.org/jsdl/2009/03/sweep"
               xmlns:func="http://schemas.ogf.org/jsdl/2009/03/sweep/functions">
  <JobDescription>
    <Application>
      <posix:POSIXApplication>
        <posix:Executable>echo</posix:Executable>
        <posix:Argument>COLOUR</posix:Argument>
        <posix:Argument>run-N.dat</posix:Argument>
      </posix:POSIXApplication>
    </Application>
  </JobDescription>
  <sweep:Sweep>
    <sweep:Assignment>
      <sweep:DocumentNode>
        <sweep:NamespaceBinding ns="http://schemas.ggf.org/jsdl/2005/11/jsdl-posix" prefix="posix"/>
        <sweep:Match>//posix:Argument[1]</sweep:Match>
      </sweep:DocumentNode>
      <func:Values>
        <func:Value>red</func:Value>
        <func:Value>blue</func:Value>
      </func:Values>
    </sweep:Assignment>
    <sweep:Sweep>
      <sweep:Assignment>
        <sweep:DocumentNode>
          <sweep:NamespaceBinding ns="http://schemas.ggf.org/jsdl/2005/11/jsdl-posix" prefix="posix"/>
          <sweep:Match>substring(//posix:Argument[2], 5, 1)</sweep:Match>
        </sweep:DocumentNode>
        <func:LoopInteger start="1" end="4">
          <func:Exception>3</func:Exception>
        </func:LoopInteger>
      </sweep:Assignment>
    </sweep:Sweep>
  </sweep:Sweep>
</JobDefinition>
