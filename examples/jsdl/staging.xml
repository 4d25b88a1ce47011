<?xml version="1.0" encoding="UTF-8"?>
<!-- Sorts the client's words.txt, and keeps sorted.txt for it. -->
<JobDefinition xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl"
               xmlns:posix="http://schemas.ggf.org/jsdl/2005/11/jsdl-posix">
  <JobDescription>
    <Application>
      <posix:POSIXApplication>
        <posix:Executable>sort</posix:Executable>
        <posix:Input>in.txt</posix:Input>
        <posix:Output>sorted.txt</posix:Output>
      </posix:POSIXApplication>
    </Application>
    <DataStaging>
      <FileName>in.txt</FileName>
      <CreationFlag>overwrite</CreationFlag>
      <DeleteOnTermination>true</DeleteOnTermination>
      <Source>
        <URI>words.txt</URI>
      </Source>
    </DataStaging>
    <DataStaging>
      <FileName>sorted.txt</FileName>
      <CreationFlag>overwrite</CreationFlag>
      <Target>
        <URI>sorted.txt</URI>
      </Target>
    </DataStaging>
  </JobDescription>
</JobDefinition>
