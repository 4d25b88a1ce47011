<?xml version="1.0" encoding="UTF-8"?>
<!-- Gets time only on weekday nights and at weekends. -->
<JobDefinition xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl"
               xmlns:posix="http://schemas.ggf.org/jsdl/2005/11/jsdl-posix"
               xmlns:jsim="urn:jsim:jsdl:1">
  <JobDescription>
    <Application>
      <posix:POSIXApplication>
        <posix:Executable>echo</posix:Executable>
        <posix:Argument>off peak</posix:Argument>
      </posix:POSIXApplication>
    </Application>
    <jsim:LifeTime>
      <jsim:StartTime>2020-01-01T00:00:00</jsim:StartTime>
      <jsim:ExecutionTime>60</jsim:ExecutionTime>
      <jsim:Constraints>
        <jsim:Constraint>
          <jsim:DayOfWeek>0</jsim:DayOfWeek>
          <jsim:DayOfWeek>1</jsim:DayOfWeek>
          <jsim:DayOfWeek>2</jsim:DayOfWeek>
          <jsim:DayOfWeek>3</jsim:DayOfWeek>
          <jsim:DayOfWeek>4</jsim:DayOfWeek>
          <jsim:TimeInterval>
            <jsim:Start>20:00:00</jsim:Start>
            <jsim:End>6:00:00</jsim:End>
          </jsim:TimeInterval>
        </jsim:Constraint>
        <jsim:Constraint>
          <jsim:DayOfWeek>5</jsim:DayOfWeek>
          <jsim:DayOfWeek>6</jsim:DayOfWeek>
        </jsim:Constraint>
      </jsim:Constraints>
    </jsim:LifeTime>
  </JobDescription>
</JobDefinition>
