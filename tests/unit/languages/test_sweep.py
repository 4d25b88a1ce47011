import msgspec
import pytest
from lxml import etree
from unit.languages.documents import assert_invalid, jobs_of, jsdl, spec_of, tags

from jsim_provider.batch.expansion import job_spec
from jsim_provider.batch.features import needed_features
from jsim_provider.batch.transfers import TemplateFile, fill_template
from jsim_provider.errors import NotFoundError
from jsim_provider.languages.document import read_document
from jsim_provider.languages.jsdl.writer import write_jsdl

FIRST, SECOND = "//j:Argument[1]", "/*//j:Argument[2]"
ARGUMENTS = tags(Argument="a") + tags(Argument="in.XX.YY")
STAGING = tags(DataStaging=tags(FileName="AB/f", Source=tags(URI="placeholder")))


def values(*texts):
    return tags(Values="".join(tags(Value=text) for text in texts))


def loop(start, end, step=1, *exceptions, kind="LoopInteger"):
    skipped = "".join(tags(Exception=number) for number in exceptions)
    return f'<{kind} start="{start}" end="{end}" step="{step}">{skipped}</{kind}>'


def assign(function, *matches):
    return tags(Assignment="".join(tags(DocumentNode=tags(Match=match)) for match in matches) + function)


def sweep(*parts):
    return tags(Sweep="".join(parts))


def swept(*sweeps, program=ARGUMENTS, **more):
    return jsdl(STAGING, program=program, sweep="".join(sweeps), **more)


def token(text, function, default=""):
    files = tags(TemplateFile=tags(FileName="t"))
    return tags(Assignment=tags(FileSweep=f'{files}<FileToken value="{text}" {default}/>') + function)


def commands(document):
    return [b" ".join(job.arguments).decode() for job in jobs_of(document)]


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (values(" x ", "", "y z"), ["x", "", "y z"]),
        (loop(1, 8, 3), ["1", "4", "7"]),
        (loop(2, -2, -2), ["2", "0", "-2"]),
        (loop(1, 7, 1, 7, 1, 2, 4, 4), ["3", "5", "6"]),
        (loop(0, 0.4, 0.1, 0.2, kind="LoopDouble"), ["0.0", "0.1", "0.3", "0.4"]),
        (loop("-1e-4", "1e-4", "1e-4", kind="LoopDouble"), ["-0.0001", "0.0", "0.0001"]),
    ],
)
def test_functions(function, expected):
    assert [job.arguments[0].decode() for job in jobs_of(swept(sweep(assign(function, FIRST))))] == expected


def test_assignments_of_one_sweep_advance_together():
    document = swept(sweep(assign(values("p", "q"), FIRST), assign(loop(1, 2), SECOND)))
    assert commands(document) == ["p 1", "q 2"]


def test_nested_sweeps_multiply_and_neighbours_add():
    inner = sweep(assign(loop(1, 2), SECOND)) + sweep(assign(values("z"), SECOND))
    document = swept(sweep(assign(values("p", "q"), FIRST), inner), sweep(assign(values("r"), SECOND)))
    assert commands(document) == ["p 1", "p 2", "p z", "q 1", "q 2", "q z", "a r"]


def test_substrings_count_in_the_original_text():
    inner = sweep(assign(values("1", "333"), f"substring({SECOND}, 7)"))
    document = swept(sweep(assign(values("long", ""), f"substring({SECOND}, 4, 2)"), inner))
    assert commands(document) == ["a in.long.1", "a in.long.333", "a in..1", "a in..333"]


WIDE = swept(
    sweep(assign(loop(2, 3), "substring(//j:Environment[@name='N'], 2, 1)", "//j:WallTimeLimit")),
    sweep(assign(loop(4, 4), "//j:CPUTimeLimit", "//j:StackSizeLimit", "//j:Exact", "//j:LowerBoundedRange")),
    sweep(assign(values("https://a/b"), "//j:URI"), token("@T@", loop(0.5, 0.5, 1, kind="LoopDouble"))),
    program='<Environment name="N">n?</Environment>' + tags(WallTimeLimit=9, CPUTimeLimit=9, StackSizeLimit=9),
    resources=tags(TotalCPUCount=tags(Exact=1), TotalDiskSpace=tags(LowerBoundedRange=9)),
)


def test_a_job_of_a_sweep_equals_the_document_written_out_for_it():
    _, second, third, fourth = jobs_of(WIDE)
    assert (second.environment, second.wall_seconds, second.cpus) == ((b"N=n3",), 3, 1)
    assert fourth.transfers[0].sources == ("https://a/b",)
    by_hand = WIDE[: WIDE.index("<Sweep>")].replace(">9<", ">4<").replace(">1<", ">4<") + "</JobDefinition>"
    expected = spec_of(by_hand.replace("<WallTimeLimit>4", "<WallTimeLimit>9"))
    assert msgspec.structs.replace(third, array=None) == expected


def test_features_cover_every_job():
    assert set(needed_features(spec_of(WIDE))) >= {"FileSweep", "transfer:client", "transfer:https"}


def test_a_sweep_is_exported_in_standard_terms(ogf_schema):
    exported = write_jsdl(spec_of(WIDE))
    ogf_schema.assertValid(etree.fromstring(exported))
    assert b"Field" not in exported
    assert spec_of(exported) == spec_of(WIDE)


def test_the_number_of_processes_carries_the_cpus_with_it():
    program = tags(NumberOfProcesses="N", SPMDVariation="MPI")
    document = swept(sweep(assign(values(2, 8), "//j:NumberOfProcesses")), program=program, kind="SPMDApplication")
    assert [(job.parallel.processes, job.cpus) for job in jobs_of(document)] == [(2, 2), (8, 8)]
    assert spec_of(write_jsdl(spec_of(document))) == spec_of(document)


def test_file_tokens_with_a_default():
    document = swept(
        sweep(token("N", values("NN"), 'assignDefault="0"'), token("NN", values("\\1"))),
        sweep(token("NN", values("b"))),
    )
    filled = [fill_template(TemplateFile("t"), b"\xffN NN", job.substitutions) for job in jobs_of(document)]
    assert filled == [b"\xffNN \\1", b"\xff0 b"]
    assert fill_template(TemplateFile("other"), b"N", jobs_of(document)[0].substitutions) == b"N"


def test_a_million_jobs_stay_small():
    document = read_document(swept(sweep(assign(loop(1, 1000), FIRST), sweep(assign(loop(1, 1000), SECOND)))))
    assert document.count == 1_000_000
    assert len(msgspec.msgpack.encode(document.spec)) < 1000
    assert job_spec(document.spec, 123_456).arguments == (b"124", b"456")
    with pytest.raises(NotFoundError):
        job_spec(document.spec, 0)


def wall(function):
    return swept(sweep(assign(function, "//j:WallTimeLimit")), program=tags(WallTimeLimit=1))


def on_first(function=None, match=FIRST):
    return swept(sweep(assign(function or values("v"), match)))


NAME = "substring(//j:FileName, {}, 1)"
INVALID = [
    (wall(loop(99_998, -1, -1)), "WallTimeLimit", "sweep makes it '-1'"),
    (wall(loop(1, 2, 0.5, kind="LoopDouble")), "WallTimeLimit", "sweep makes it '1.5'"),
    (wall(values(1, "x", 3)), "WallTimeLimit", "sweep makes it 'x'"),
    (on_first(values("a", "", "b"), "//j:Executable"), "Executable", "empty"),
    (
        swept(sweep(assign(values("a", ".", "b"), NAME.format(1)), sweep(assign(values("c", "."), NAME.format(2))))),
        "FileName",
        "sweep makes it '../f'",
    ),
    (
        swept(sweep(assign(values("v"), "//j:UserName")), program=tags(UserName="ann")),
        "UserName",
        "cannot be swept",
    ),
    (
        swept(
            sweep(assign(values(1, 2), "//j:TotalResourceCount/j:Exact")),
            resources=tags(TotalResourceCount=tags(Exact=1)),
        ),
        "Exact",
        "cannot be swept",
    ),
    (on_first(loop(0, 1_000_000)), "LoopInteger", "more than 1,000,000"),
    (on_first(loop(0, 1e300, 1e-300, kind="LoopDouble")), "LoopDouble", "more than 1,000,000"),
    (swept(sweep(assign(loop(0, 1000), FIRST), sweep(assign(loop(1, 1000), SECOND)))), "Sweep", "1,000,000"),
    (on_first(loop(1, 2, 0)), "LoopInteger", "step of 0"),
    (on_first(loop(2, 1)), "LoopInteger", "never gets"),
    (on_first(loop(1, 1, 1, 1)), "LoopInteger", "no values"),
    (on_first(values("<a/>")), "Value", "must hold text"),
    (on_first(values("v") + loop(1, 1)), "Assignment", "exactly one"),
    (on_first(match="//j:Argument[3]"), "Match", "selects nothing"),
    (on_first(match="//q:Argument"), "Match", "cannot be evaluated"),
    (on_first(match="//j:Application"), "Match", "only text"),
    (on_first(match="//*[count(//*) > 1]"), "Match", "plain path"),
    (on_first(match=f"substring({FIRST}, 2, 1)"), "Match", "outside"),
    (swept(sweep(assign(values("v"), *[FIRST] * 201))), "Assignment", "200 parameters"),
    (swept(sweep(assign(loop(1, 2), FIRST), assign(loop(1, 3), SECOND))), "Sweep", "different numbers"),
    (swept(sweep(assign(loop(1, 2), FIRST), sweep(assign(loop(1, 3), FIRST)))), "Sweep", "twice"),
    (swept(sweep(token("T", values("a")), token("T", values("b")))), "Sweep", "FileToken twice"),
]


@pytest.mark.parametrize(("document", "term", "cause"), INVALID, ids=[cause for _, _, cause in INVALID])
def test_invalid_sweeps(document, term, cause):
    assert_invalid(document, term, cause)
