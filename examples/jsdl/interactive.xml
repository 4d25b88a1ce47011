<?xml version="1.0" encoding="UTF-8"?>
<!-- Prints the name of its terminal. Needs the features inout, x11, delegation and opensession. -->
<JobDefinition xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl"
               xmlns:posix="http://schemas.ggf.org/jsdl/2005/11/jsdl-posix"
               xmlns:jsim="urn:jsim:jsdl:1">
  <JobDescription>
    <Application>
      <posix:POSIXApplication>
        <posix:Executable>tty</posix:Executable>
      </posix:POSIXApplication>
      <jsim:inout>TTY</jsim:inout>
      <jsim:x11>true</jsim:x11>
    </Application>
    <jsim:delegation>true</jsim:delegation>
    <jsim:opensession>true</jsim:opensession>
  </JobDescription>
</JobDefinition>
