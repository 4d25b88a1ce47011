<?xml version="1.0" encoding="UTF-8"?>
<!-- Prints where the site has the file system TMP. -->
<JobDefinition xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl"
               xmlns:posix="http://schemas.ggf.org/jsdl/2005/11/jsdl-posix">
  <JobDescription>
    <Application>
      <posix:POSIXApplication>
        <posix:Executable>echo</posix:Executable>
        <posix:Argument filesystemName="TMP"/>
      </posix:POSIXApplication>
    </Application>
    <Resources>
      <FileSystem name="TMP">
        <DiskSpace>
          <LowerBoundedRange>1000000</LowerBoundedRange>
        </DiskSpace>
      </FileSystem>
    </Resources>
  </JobDescription>
</JobDefinition>
