import pytest
from hypothesis import given
from hypothesis import strategies as st

from jsim_provider.batch.job import Job, State, Submission
from jsim_provider.batch.output_names import with_output_names
from jsim_provider.batch.spec import Array, JobSpec
from jsim_provider.languages.sbatch import DirectiveError, sbatch_settings


def read(*lines):
    return sbatch_settings("\n".join(["#!/bin/sh", *(f"#SBATCH {line}" for line in lines), "true"]).encode())


@pytest.mark.parametrize(
    ("line", "settings"),
    [
        ("--job-name='two words' # a remark", {"name": "two words"}),
        ("-Jtight -t 5", {"name": "tight", "wall_seconds": 300}),
        ("--time 1:30", {"wall_seconds": 90}),
        ("--time=1:02:03\r", {"wall_seconds": 3723}),
        ("--time=2-1", {"wall_seconds": 2 * 86400 + 3600}),
        ("--time=1-0:30", {"wall_seconds": 86400 + 1800}),
        ("--time=0 --mem=0 -N 1", {}),
        ("-c 2 -n 3 --mem-per-cpu=1G", {"cpus": 6, "memory_bytes": 6 << 30}),
        ("--mem=500", {"memory_bytes": 500 << 20}),
        ("--mem=1 --mem=4gb", {"memory_bytes": 4 << 30}),
        ("--array=0-15:4%2", {"array": Array(0, 15, 4, 2)}),
        ("-a 5,1,3", {"array": Array(1, 5, 2)}),
        ("-a 7", {"array": Array(7, 7)}),
        ("-o all.txt", {"stdout": b"all.txt", "stderr": b"all.txt"}),
        ("-e err -o out", {"stdout": b"out", "stderr": b"err"}),
    ],
)
def test_options_become_settings(line, settings):
    assert read(line) == (settings, [])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--time=soon", "'soon' is not a time"),
        ("--mem", "no value"),
        ("-c 0", "positive"),
        ("-N 4", "one host"),
        ("--array=1,2,4", "evenly spaced"),
        ("-o %N.out", "'%N' is none of %j"),
        ("-J 'open", "no closing quotation"),
    ],
)
def test_a_value_that_cannot_be_followed_is_refused(line, cause):
    with pytest.raises(DirectiveError, match=f"^line 3: #SBATCH .*{cause}"):
        read("-J kept", line)


@pytest.mark.parametrize("option", ["--mail-type", "-p"])
def test_an_option_that_is_not_read_gets_a_warning(option):
    settings, [warning] = read("-J kept", f"{option} END")
    assert settings == {"name": "kept"}
    assert warning.startswith(f"line 3: #SBATCH '{option}' is not applied")


@pytest.mark.parametrize(
    ("start", "cause"), [(b"\xef\xbb\xbf#!/bin/sh\n", "byte order mark"), (b"#!/bin/sh\r\n", "CRLF")]
)
def test_a_script_that_would_not_run_as_written_is_refused(start, cause):
    with pytest.raises(DirectiveError, match=cause):
        sbatch_settings(start + b"#SBATCH -t 5\n")


def test_directives_end_at_the_first_command():
    settings, [warning] = sbatch_settings(b"#!/bin/sh\n\n  # note\n##SBATCH -c 9\n#SBATCH -c 2\ndate\n#SBATCH -c 4\n")
    assert settings == {"cpus": 2}
    assert warning.startswith("line 7: ")


def test_each_job_gets_its_own_output_names():
    settings, _ = read("-J fit", "-a 4-6", "-o %x-%A_%3a.%j.%u.100%%j")
    spec = JobSpec(executable=b"job.sh", **settings)
    job = Job(21, Submission(20, "ann", 0, spec), "default", 50, State.PENDING, 0)
    named = with_output_names(spec, job)
    assert named.stdout == named.stderr == b"fit-20_005.21.ann.100%j"


@given(st.sampled_from([b"", b"-t ", b"-a", b"--mem=", b"-o ", b"-J "]), st.binary(max_size=30))
def test_any_line_is_read_warned_of_or_refused(option, rest):
    try:
        settings, warnings = sbatch_settings(b"#SBATCH " + option + rest)
    except DirectiveError as error:
        settings, warnings = {}, [str(error)]
    JobSpec(executable=b"x", **settings)
    assert all(warning.isprintable() for warning in warnings)
