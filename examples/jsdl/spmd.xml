<?xml version="1.0" encoding="UTF-8"?>
<!-- Prints a line from each of two processes, through the site's launcher for MPI. -->
<JobDefinition xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl"
               xmlns:posix="http://schemas.ggf.org/jsdl/2005/11/jsdl-posix"
               xmlns:spmd="http://schemas.ogf.org/jsdl/2007/02/jsdl-spmd">
  <JobDescription>
    <Application>
      <spmd:SPMDApplication>
        <posix:Executable>echo</posix:Executable>
        <posix:Argument>one of two</posix:Argument>
        <spmd:NumberOfProcesses>2</spmd:NumberOfProcesses>
        <spmd:SPMDVariation>http://www.ogf.org/jsdl/2007/02/jsdl-spmd/MPI</spmd:SPMDVariation>
      </spmd:SPMDApplication>
    </Application>
  </JobDescription>
</JobDefinition>
