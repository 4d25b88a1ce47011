"""How fast job documents are read: `python bench/documents.py`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from timeit import Timer

from jsim_provider.batch.expansion import job_spec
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


def seconds(work: Callable[[], object]) -> float:
    timer = Timer(work, setup="gc.enable()")
    number, _ = timer.autorange()
    return min(timer.repeat(3, number)) / number


def main() -> None:
    for language in ("jsdl", "jdml"):
        documents = [path.read_bytes() for path in sorted((EXAMPLES / language).glob("*.xml"))]
        total = sum(seconds(partial(read_document, data)) for data in documents)
        print(f"{language.upper()} examples read: {len(documents) / total:,.0f} a second (target 2,000)")

    listed = "".join(f"<f:Value>{number}</f:Value>" for number in range(1, JOBS + 1))
    for name, function in (
        ("a loop", f'<f:LoopInteger start="1" end="{JOBS}"/>'),
        ("listed values", f"<f:Values>{listed}</f:Values>"),
    ):
        data = SWEEP.format(function=function).encode()
        validating = seconds(partial(read_document, data))
        expanding = seconds(partial(job_spec, read_document(data).spec, JOBS))
        print(f"Sweep of {JOBS:,} from {name}: validated in {validating:.4f} s (target 1 s)", end="")
        print(f", one job made in {expanding * 1e6:.0f} µs")


if __name__ == "__main__":
    main()
