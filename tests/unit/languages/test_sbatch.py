from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jsim_provider.batch.job import Job, Submission
from jsim_provider.batch.matching import Fit, HostFacts, judge
from jsim_provider.batch.output_names import with_output_names
from jsim_provider.batch.process_settings import SoftLimits
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.spec import Array, JobSpec
from jsim_provider.batch.states import Pending
from jsim_provider.languages.sbatch import values
from jsim_provider.languages.sbatch.directives import DirectiveError, read_directives
from jsim_provider.languages.sbatch.file_names import filled
from jsim_provider.languages.sbatch.job import Choices, for_queue, with_directives
from jsim_provider.languages.sbatch.shape import options_in_force

NOW = datetime(2030, 6, 15, 14, tzinfo=ZoneInfo("Asia/Tokyo"))
BLANK = JobSpec(executable=b"job.sh")


def sbatch_settings(script):
    directives = read_directives(script)
    spec = with_directives(BLANK, directives, Choices(), NOW)
    spec = for_queue(spec, directives, Queue(name="default", max_wall_seconds=10**7))
    fields = [name for name in spec.__struct_fields__ if getattr(spec, name) != getattr(BLANK, name)]
    fields.remove("slurm")
    return {name: getattr(spec, name) for name in fields}, directives.warnings


def read(*lines):
    return sbatch_settings("\n".join(["#!/bin/sh", *(f"#SBATCH {line}" for line in lines), "true"]).encode())


@pytest.mark.parametrize(
    ("line", "settings"),
    [
        ("--job-name='two words' # a remark", {"name": "two words"}),
        ("-Jtight -t 5", {"name": "tight", "wall_seconds": 300}),
        ("--time 1:30", {"wall_seconds": 120}),
        ("--time=1:02:03", {"wall_seconds": 3780}),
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
        ("--gres=gpu,tmp:2K", {"resources": (("gpu", 1), ("tmp", 2048))}),
        ("-G4 --gpus-per-task=2", {"resources": (("gpu", 4),), "cpus": 2}),
        ("--gres=gpu:2 --ntasks-per-gpu=3", {"resources": (("gpu", 2),), "cpus": 6}),
        ("-n 6 --ntasks-per-gpu=3", {"resources": (("gpu", 2),), "cpus": 6}),
        ("-n 8 -c 2 --overcommit", {"cpus": 2}),
        ("--tasks-per-node=3 -N 1-4", {"cpus": 3}),
        ("-N 2 -n 1 --mem=1500K", {"memory_bytes": 2 << 20}),
        ("-a [1-3]%0", {"array": Array(1, 3)}),
        ("-HQ --exclusive=user --requeue", {"hold": True, "exclusive": True, "requeue": True}),
        ("--requeue --no-requeue -C intel --constraint=", {}),
        ("--signal=USR2@90 -A lab -q high --hint=nomultithread -M jsim", {}),
        ("--workdir=/work -o none", {"working_directory": b"/work", "stdout": b"/dev/null", "stderr": b"/dev/null"}),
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
        ("-N 4", "--nodes: a job on 4 nodes needs a queue on a Slurm cluster"),
        ("-n 8 --ntasks-per-node=4", "2 nodes"),
        ("-w n[1-3]", "3 nodes"),
        ("-w n[3-1]", "rising ranges"),
        ("-x n[1-999][1-999]", "at most 10,000"),
        ("-C 'a&(b'", "not a list of one host's features"),
        ("--mem=1G --mem-per-cpu=1G", "can't be given with --mem"),
        ("--network=r", "needs a queue on a Slurm cluster"),
        ("--clusters=" + "far," * 21, "at most 20 clusters"),
        ("--wait", "for the sbatch command"),
        ("--mail-type=soon", "none of NONE"),
        ("--propagate=STAK", "not a limit"),
        ("hetjob", "heterogeneous"),
        ("--array=1,,4", "is not an array"),
        ("--gres=gpu:a100:x:1", "is not NAME"),
        ("-d expand:1", "'expand' is none of"),
        ("-d afterok:1?afterok:2", "all of its dependencies"),
        ("--signal=99", "is not a signal"),
        ("-d aftercorr:1", "use afterok"),
        ("-d after:1+5", "use --begin"),
        ("--begin=someday", "is not a time"),
        ("--bb x", "--bb can't be applied"),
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


def test_the_command_line_wins_over_the_environment_and_that_over_the_script():
    script = b"#SBATCH -J script -t 1 -p script --mem=1G --requeue"
    variables = {"SBATCH_JOB_NAME": "shell", "SBATCH_TIMELIMIT": "2", "SBATCH_NO_REQUEUE": "", "SBATCH_OVERCOMMIT": "0"}
    directives = read_directives(script, variables, ["-t3", "--mem-per-cpu", "5"])
    meant = {"job-name": "shell", "time": "3", "partition": "script", "mem-per-cpu": "5", "no-requeue": ""}
    assert directives.texts == meant
    with pytest.raises(DirectiveError, match=r"^SBATCH_TIMELIMIT: --time: 'soon' is not a time"):
        read_directives(script, {"SBATCH_TIMELIMIT": "soon"})


def test_sbatch_warns_of_the_lines_of_another_system():
    script = b"#!/bin/sh\n#PBS -l walltime=5\n"
    assert read_directives(script, words=[]).warnings[0].startswith("line 2: #PBS")
    assert read_directives(script, words=["--ignore-pbs"]).warnings == []


@pytest.mark.parametrize(
    ("line", "fits"),
    [
        ("-C intel&a100", True),
        ("-C '[amd|intel]&(v100|A100*1)'", True),
        ("-C intel|amd&v100", False),
        ("-C intel,old", False),
        ("--gres=gpu:a100 -w n07", True),
        ("--gpus=v100:1", False),
        ("-N1 -w n[06-08] -x n[1-7]", True),
        ("-w n7", False),
        ("-x a,n[05-09]", False),
    ],
)
def test_features_types_and_names_choose_the_host(line, fits):
    host = HostFacts(name="n07.example.org", attributes=(("intel", True), ("a100", True), ("old", False)))
    verdict = judge(JobSpec(executable=b"x", **read(line)[0]), host, 0)
    assert (verdict.fit is Fit.YES) == fits


def test_only_the_limits_that_are_named_propagate():
    spec = JobSpec(executable=b"x", soft_limits=SoftLimits(STACK=1, NOFILE=2))
    job = with_directives(spec, read_directives(b"#SBATCH --propagate=stack"), Choices(), NOW)
    assert job.soft_limits == SoftLimits(STACK=1)


def test_a_list_of_hosts_is_spelled_out():
    assert values.host_names("a,r[1-2]n[09-10,3]") == ["a", "r1n09", "r1n10", "r1n3", "r2n09", "r2n10", "r2n3"]


def test_a_pattern_pads_numbers_and_leaves_what_it_does_not_know():
    assert filled("%3j-%3x-%q-%%j-%", {"j": 7, "x": "a"}) == "007-a-%q-%j-%"
    assert filled("a\\%j-%j", {"j": 7}) == "a%j-%j"


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        (b"\xef\xbb\xbf#!/bin/sh\n", "byte order mark"),
        (b"#!/bin/sh\r\n", "CRLF"),
        (b"#!/bin/sh\n\n#SBATCH -o out\r\n", "line 3: it ends in CRLF"),
    ],
)
def test_a_script_that_would_not_run_as_written_is_refused(start, cause):
    with pytest.raises(DirectiveError, match=cause):
        sbatch_settings(start + b"#SBATCH -t 5\n")


def test_directives_end_at_the_first_command():
    settings, [warning] = sbatch_settings(b"#!/bin/sh\n\n  # note\n##SBATCH -c 9\n#SBATCH -c 2\ndate\n#SBATCH -c 4\n")
    assert settings == {"cpus": 2}
    assert warning.startswith("line 7: ")


def test_each_job_gets_its_own_output_names():
    settings, _ = read("-J fit", "-a 4-6", "-o %x-%A_%3a.%J.%u.%b%r%t.%s.100%%j")
    spec = JobSpec(executable=b"job.sh", **settings)
    job = Job(21, Submission(20, "ann", 0, spec), "default", 50, Pending(), 0)
    named = with_output_names(spec, job)
    assert named.stdout == named.stderr == b"fit-20_005.21.ann.500.batch.100%j"


@given(
    st.sampled_from([b"", b"-t ", b"-a", b"--mem=", b"-o ", b"-J ", b"-C", b"-w", b"-G", b"--gres=", b"-d"]),
    st.binary(max_size=30),
)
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
    texts = options_in_force(spec).texts
    assert (texts["cpus-per-task"], texts["mem-per-cpu"], texts["gres"]) == ("1", "1G", "gpu:1,disk:2")


def test_a_slurm_queue_leaves_nodes_and_their_choice_to_its_cluster():
    directives = read_directives(b"#SBATCH -N 3 --ntasks-per-node=2 --mem=1G --gres=gpu:a100:2 -C big")
    spec = with_directives(BLANK, directives, Choices(), NOW)
    job = for_queue(spec, directives, Queue(name="q", backend="slurm"))
    assert (job.host_count, job.cpus, job.memory_bytes, job.resources) == (3, 6, 3 << 30, (("gpu", 2),))
    assert job.slurm.needs_cluster
    assert not job.requirements.rules_out_hosts


def test_a_slurm_queue_takes_no_other_cluster():
    directives = read_directives(b"#!/bin/sh\n#SBATCH -M far\ntrue")
    spec = with_directives(BLANK, directives, Choices(), NOW)
    with pytest.raises(DirectiveError, match="--clusters: a Slurm queue has one cluster"):
        for_queue(spec, directives, Queue(name="q", backend="slurm"))
