"""Real files from other projects. They name real hosts and commands, so they are only ever read."""

import pytest
from lxml import etree
from msgspec.structs import replace
from unit.languages.documents import jobs_of, spec_of

from jsim_provider.batch.features import needed_features
from jsim_provider.languages.document import read_document
from jsim_provider.languages.errors import DocumentError
from jsim_provider.languages.jsdl.writer import write_jsdl

REFUSED = {
    "gridsam/invalid": (1, "namespace urn:wrongnamespace"),
    "gridway/HPCProfileExample": (22, "prefix jsdl-hpcpa"),
    "unicore/empty": (4, "nothing to run"),
    **{f"unicore/staging_{number}": (4, "FileName is missing") for number in range(1, 5)},
}
# The program, or the application in brackets, and the number of arguments; then the features needed.
READ = {
    "arc/jsdl_simple": "/bin/true 0",
    "arc/jsdl_stage": "/bin/true 0 redirection staging client file",
    "gridsam/bes-netstat": "/bin/netstat 1 redirection",
    "gridsam/date": "/bin/date 1 redirection staging ftp",
    "gridsam/helloworld": "/bin/echo 1",
    "gridsam/invalid-application": "some-unknown-executable 0",
    "gridsam/invalid-input-staging": "- 0 staging urn",
    "gridsam/invalid-output-staging": "/bin/echo 1 redirection staging http",
    "gridsam/mpi-sample": "/usr/local/applications/chemistry/dlpoly_3.01/DLPOLY.Y 0 redirection SPMD staging ftp",
    "gridsam/purestaging": "- 0 staging file http",
    "gridsam/sleep-onlyexec": "sleep 0 redirection",
    "gridsam/sleep": "/bin/sleep 1",
    "gridway/POSIXProfileExample": "/bin/ls 1 redirection requirements staging gsiftp",
    "gridway/basicExample": "/bin/ls 1 redirection requirements staging gsiftp",
    "unicore/date-d40502": "[Date] 2",
    "unicore/date": "[Date] 0",
    "unicore/date2": "/bin/mydate 1",
    "unicore/date_simple": "[Date] 0",
    "unicore/date_with_inlinedata": "[Date] 0 staging",
    "unicore/date_with_redirect": "/bin/date 0 redirection",
    "unicore/date_with_resources": "[Date] 0",
    "unicore/ex_posix": "/bin/date 0",
    "unicore/hpcp_sleep": "[Sleep] 1",
    "unicore/hpcp_sleep_other_namespace": "[Sleep] 1",
    "unicore/http1": "- 0 staging http",
    "unicore/inline_data_staging": "[Date] 0 staging",
    "unicore/ls_with_stagein": "/bin/ls 1 staging file",
    "unicore/non-zero-exit-code": "/bin/false 0",
    "unicore/posix": "/bin/date 1 redirection",
    "unicore/prepost": "[Date] 0",
    "unicore/sleep": "/bin/sleep 1",
    "unicore/spmd": "/bin/date 1 redirection SPMD multiple hosts",
    "unicore/stageout_problem": "/bin/date 0 staging wrongscheme",
    "unicore/sweep-example-with-stage-ins": "/bin/echo 9 staging test",
    "unicore/sweep-example1": "/bin/echo 9",
    "unicore/sweep-stage-ins": "/bin/ls 1 staging test",
    "unicore/testConditional": "[TestConditionalArgs] 0",
    "unicore/testConditional2": "[TestConditionalArgs] 0",
}
WARNINGS = {
    "gridsam/invalid-input-staging": ["scheme urn"],
    "gridsam/sleep-onlyexec": ["no shell"],
    "gridway/POSIXProfileExample": ["did you mean CandidateHosts"],
    "gridway/basicExample": ["did you mean CandidateHosts"],
    "unicore/prepost": ["UserPreCommand", "UserPostCommand"],
    "unicore/stageout_problem": ["scheme wrongscheme"],
    "unicore/sweep-example-with-stage-ins": ["scheme test"],
    "unicore/sweep-stage-ins": ["scheme test", "selects 2 elements"],
}


@pytest.fixture
def sample(jsdl_reference):
    return lambda name: (jsdl_reference / "samples" / f"{name}.xml").read_bytes()


def test_every_sample_has_an_expected_result(jsdl_reference):
    paths = (jsdl_reference / "samples").glob("*/*.xml")
    assert {f"{path.parent.name}/{path.stem}" for path in paths} == {*READ, *REFUSED}


@pytest.mark.parametrize("name", REFUSED)
def test_refused(sample, name):
    line, cause = REFUSED[name]
    with pytest.raises(DocumentError, match=cause) as caught:
        read_document(sample(name))
    assert caught.value.line == line


@pytest.mark.parametrize("name", READ)
def test_read_and_exported(sample, ogf_schema, name):
    document = read_document(sample(name))
    spec = document.spec
    program = spec.executable.decode().partition(" ")[0] or (spec.application and f"[{spec.application.name}]")
    unlimited = replace(spec, wall_seconds=None, cpu_milliseconds=None, memory_bytes=None, exclusive=False)
    features = [feature.removeprefix("transfer:") for feature in needed_features(unlimited)]
    words = " ".join([program or "-", str(len(spec.arguments)), *features]).split()
    assert sorted(words) == sorted(READ[name].split())
    for warning, expected in zip(document.warnings, WARNINGS.get(name, []), strict=True):
        assert expected in warning
    exported = write_jsdl(spec)
    ogf_schema.assertValid(etree.fromstring(exported))
    assert spec_of(exported) == spec


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("gridsam/mpi-sample", lambda job: (job.cpus, job.parallel.processes), [(8, 8)]),
        ("gridway/POSIXProfileExample", lambda job: (job.cpus, len(job.requirements.demands)), [(10, 3)]),
        ("unicore/date_with_inlinedata", lambda job: job.transfers[0].content, [b"test data"]),
        ("unicore/date_with_resources", lambda job: job.cpu_milliseconds, [30_000]),
        ("unicore/ex_posix", lambda job: (job.user_name, job.group_name), [("nobody", "agroup")]),
        ("unicore/posix", lambda job: job.environment, [(b"test=test_value", b"foo=bar")]),
        ("unicore/spmd", lambda job: (job.cpus, job.host_count), [(8, 2)]),
        ("unicore/sweep-example1", lambda job: job.arguments[3], [b"cat", b"dog", b"bird"]),
        ("unicore/sweep-stage-ins", lambda job: job.transfers[0].sources[0][-1], ["1", "2"]),
    ],
)
def test_details(sample, name, value, expected):
    assert [value(job) for job in jobs_of(sample(name))] == expected
