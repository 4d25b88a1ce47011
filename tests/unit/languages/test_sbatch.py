from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jsim_provider.batch.job import Job, Submission
from jsim_provider.batch.output_names import with_output_names
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.spec import Array, Dependency, JobSpec
from jsim_provider.batch.states import Pending
from jsim_provider.languages.sbatch.directives import DirectiveError, read_directives
from jsim_provider.languages.sbatch.job import Choices, for_queue, with_directives

NOW = datetime(2030, 6, 15, 14, tzinfo=ZoneInfo("Asia/Tokyo"))
BLANK = JobSpec(executable=b"job.sh")


def sbatch_settings(script):
    directives = read_directives(script)
    spec = with_directives(BLANK, directives, Choices(), NOW)
    fields = [name for name in spec.__struct_fields__ if getattr(spec, name) != getattr(BLANK, name)]
    return {name: getattr(spec, name) for name in fields}, directives.warnings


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
        ("-a 5,1,3", {"array": Array(1, 1, further=((3, 3, 1), (5, 5, 1)))}),
        ("--gres=gpu:2,scratch -L matlab:3", {"resources": (("matlab", 3), ("gpu", 2), ("scratch", 1))}),
        ("--gres=gpu:0", {}),
        ("-G2 --cpus-per-gpu=3 --mem-per-gpu=1G", {"resources": (("gpu", 2),), "cpus": 6, "memory_bytes": 2 << 30}),
        ("-n 2 --gpus-per-task=2", {"resources": (("gpu", 4),), "cpus": 2}),
        ("-d afterok:1:2,3", {"after": (Dependency(1), Dependency(2), Dependency(3, condition="any"))}),
        ("-d afternotok:A4", {"after": (Dependency(4, True, "failure"),)}),
        ("-HQ --exclusive --part long", {"hold": True, "exclusive": True, "queue": "long"}),
        ("--signal=B:USR1@90", {"warning_signal": 10, "warning_seconds": 90}),
        ("-D /work -i in --open-mode=append", {"working_directory": b"/work", "stdin": b"in", "append_output": True}),
        ("--comment 'a b' --no-requeue --export=ALL", {}),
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
        ("--array=1,,4", "is not an array"),
        ("-o %N.out", "'%N' is none of %j"),
        ("--gres=gpu:a100:1", "by its type"),
        ("-d singleton", "'singleton' is none of"),
        ("-d afterok:1?afterok:2", "all of its dependencies"),
        ("--signal=USR1", "job steps"),
        ("--begin=someday", "is not a time"),
        ("-w n1", "--nodelist.* can't be applied"),
        ("--partiton=x", "did you mean partition"),
        ("--gpu=1", "could be any of"),
        ("--hold=yes", "takes no value"),
        ("--time=5 minutes", "'minutes' is not an option"),
        ("-J 'open", "no closing quotation"),
    ],
)
def test_a_value_that_cannot_be_followed_is_refused(line, cause):
    with pytest.raises(DirectiveError, match=f"^line 3: #SBATCH .*{cause}"):
        read("-J kept", line)


@pytest.mark.parametrize("option", ["--mail-type", "--profile"])
def test_an_option_that_cannot_change_the_result_gets_a_warning(option):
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
    job = Job(21, Submission(20, "ann", 0, spec), "default", 50, Pending(), 0)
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


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("16:00", "2030-06-15T16:00"),
        ("noon", "2030-06-16T12:00"),
        ("12:30am", "2030-06-16T00:30"),
        ("now+90", "2030-06-15T14:01:30"),
        ("now+2hours", "2030-06-15T16:00"),
        ("tomorrow", "2030-06-16T00:00"),
        ("2031-01-20T12:34", "2031-01-20T12:34"),
        ("01/20-08:00", "2031-01-20T08:00"),
        ("070432", "2032-07-04T00:00"),
    ],
)
def test_a_start_time_is_read_in_the_submitter_s_zone(text, meant):
    assert read(f"--begin={text}")[0] == {"start_at": datetime.fromisoformat(f"{meant}+09:00").timestamp()}


def test_memory_follows_the_cpus_that_were_chosen_and_resources_add_up():
    directives = read_directives(b"#SBATCH -c 8 --mem-per-cpu=1G --gres=gpu:1")
    spec = with_directives(JobSpec(executable=b"x", resources=(("disk", 2),)), directives, Choices({"cpus"}), NOW)
    assert (spec.cpus, spec.memory_bytes, dict(spec.resources)) == (1, 1 << 30, {"gpu": 1, "disk": 2})


def test_a_cluster_s_own_options_need_a_queue_that_has_them():
    directives = read_directives(b"#SBATCH -A lab --qos=high")
    assert for_queue(BLANK, directives, Queue(name="q", backend="slurm", backend_options=("qos=high", "account=lab")))
    with pytest.raises(DirectiveError, match="--account"):
        for_queue(BLANK, directives, Queue(name="q", backend="slurm", backend_options=("qos=high",)))
    with pytest.raises(DirectiveError, match="--qos"):
        for_queue(BLANK, directives, Queue(name="q"))
