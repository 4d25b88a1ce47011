<?xml version="1.0" encoding="UTF-8"?>
<!-- Three jobs, each tried again up to twice: settings for which JSDL has no term. -->
<JobDefinition xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl"
               xmlns:posix="http://schemas.ggf.org/jsdl/2005/11/jsdl-posix"
               xmlns:jsim="urn:jsim:jsdl:1">
  <JobDescription>
    <Application>
      <posix:POSIXApplication>
        <posix:Executable>echo</posix:Executable>
        <posix:Argument>one of three</posix:Argument>
      </posix:POSIXApplication>
    </Application>
    <jsim:Field name="retries">2</jsim:Field>
    <jsim:Field name="array">{"first": 1, "last": 3}</jsim:Field>
  </JobDescription>
</JobDefinition>
