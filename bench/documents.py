"""Reading job documents."""

from functools import partial
from pathlib import Path

from harness import expect, median_seconds
from table import Row, at_least, under

from jsim_provider.languages.document import read_document

EXAMPLES = Path(__file__).parent.parent / "examples"
JOBS = 100_000
SWEEP = """\
<JobDefinition xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl"
    xmlns:j="http://schemas.ggf.org/jsdl/2005/11/jsdl" xmlns:p="http://schemas.ggf.org/jsdl/2005/11/jsdl-posix"
    xmlns:s="http://schemas.ogf.org/jsdl/2009/03/sweep"
    xmlns:f="http://schemas.ogf.org/jsdl/2009/03/sweep/functions">
  <JobDescription>
    <Application><p:POSIXApplication>
      <p:Executable>model</p:Executable><p:Argument>N</p:Argument><p:WallTimeLimit>1</p:WallTimeLimit>
    </p:POSIXApplication></Application>
    <DataStaging><FileName>out-N.dat</FileName><Target><URI>results/</URI></Target></DataStaging>
  </JobDescription>
  <s:Sweep><s:Assignment>
    <s:DocumentNode><s:Match>//p:Argument</s:Match></s:DocumentNode>
    <s:DocumentNode><s:Match>//p:WallTimeLimit</s:Match></s:DocumentNode>
    <s:DocumentNode><s:Match>substring(//j:FileName, 5, 1)</s:Match></s:DocumentNode>
    {function}
  </s:Assignment></s:Sweep>
</JobDefinition>"""


def rows(options):
    for language in ("jsdl", "jdml"):
        documents = [path.read_bytes() for path in sorted((EXAMPLES / language).glob("*.xml"))] * 100
        taken = median_seconds(lambda documents=documents: list(map(read_document, documents)))
        yield Row(f"{language.upper()} examples read", len(documents) / taken, "/s", at_least(2000))
    listed = "".join(f"<f:Value>{number}</f:Value>" for number in range(1, JOBS + 1))
    for name, function in (
        ("a loop", f'<f:LoopInteger start="1" end="{JOBS}"/>'),
        ("listed values", f"<f:Values>{listed}</f:Values>"),
    ):
        read = partial(read_document, SWEEP.format(function=function).encode())
        expect("Jobs in the sweep", len(read().spec.array.indexes), JOBS)
        yield Row(f"A sweep of {JOBS:,} validated, from {name}", median_seconds(read, 3) * 1000, "ms", under(1000))
