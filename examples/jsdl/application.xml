<?xml version="1.0" encoding="UTF-8"?>
<!-- Runs the entry called Date of the site's application table. -->
<JobDefinition xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl"
               xmlns:posix="http://schemas.ggf.org/jsdl/2005/11/jsdl-posix">
  <JobDescription>
    <Application>
      <ApplicationName>Date</ApplicationName>
      <posix:POSIXApplication>
        <posix:Argument>-u</posix:Argument>
      </posix:POSIXApplication>
    </Application>
  </JobDescription>
</JobDefinition>
