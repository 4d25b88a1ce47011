<?xml version="1.0" encoding="UTF-8"?>
<!-- The same kind of job in the HPC Profile. Writes "hpc" to hpc.txt. -->
<JobDefinition xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl"
               xmlns:hpc="http://schemas.ggf.org/jsdl/2006/07/jsdl-hpcpa">
  <JobDescription>
    <Application>
      <hpc:HPCProfileApplication>
        <hpc:Executable>echo</hpc:Executable>
        <hpc:Argument>hpc</hpc:Argument>
        <hpc:Output>hpc.txt</hpc:Output>
      </hpc:HPCProfileApplication>
    </Application>
  </JobDescription>
</JobDefinition>
