"""The reply to a large sweep is made in pieces, and arrives whole."""

from support.soap import Soap

JOBS = 4500
SWEEP = f"""\
<JobDefinition xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl"
               xmlns:posix="http://schemas.ggf.org/jsdl/2005/11/jsdl-posix"
               xmlns:sweep="http://schemas.ogf.org/jsdl/2009/03/sweep"
               xmlns:func="http://schemas.ogf.org/jsdl/2009/03/sweep/functions">
  <JobDescription><Application><posix:POSIXApplication>
    <posix:Executable>true</posix:Executable><posix:Argument>n</posix:Argument>
  </posix:POSIXApplication></Application></JobDescription>
  <sweep:Sweep><sweep:Assignment>
    <sweep:DocumentNode>
      <sweep:NamespaceBinding ns="http://schemas.ggf.org/jsdl/2005/11/jsdl-posix" prefix="posix"/>
      <sweep:Match>//posix:Argument</sweep:Match>
    </sweep:DocumentNode>
    <func:LoopInteger start="1" end="{JOBS}"/>
  </sweep:Assignment></sweep:Sweep>
</JobDefinition>"""
IDS = [str(number) for number in range(1, JOBS + 1)]


def test_cim_xml_names_every_job(server):
    _, outputs = server.wbem().InvokeMethod("SubmitDocument", "JSIM_BatchService", Document=SWEEP, Hold=True)
    assert outputs["JobIDs"] == IDS


def test_soap_names_every_job(server):
    sweep = Soap(server).submission.submitJob(documentText=SWEEP, hold=True).sweep
    assert [uri.rpartition(":")[2] for uri in sweep.jobURI] == IDS
