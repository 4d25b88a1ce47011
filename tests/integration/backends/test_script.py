import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from jsim_provider.backends.protocol import Order
from jsim_provider.backends.script import ALREADY_CLAIMED, JOB_ID_VARIABLE, RECORD, job_script, parse_record
from jsim_provider.batch.confinement import Rlimit
from jsim_provider.batch.job import Job, Submission
from jsim_provider.batch.output_names import with_output_names
from jsim_provider.batch.process_settings import UNLIMITED, SoftLimits
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.slurm_terms import SlurmTerms
from jsim_provider.batch.spec import Array, JobSpec
from jsim_provider.batch.states import Attempt, HandedOver, RemoteStatus
from jsim_provider.errors import InvalidError
from jsim_provider.formats.status_codes import Code
from support import eventually, program

EVERY_BYTE = bytes(range(1, 256))
TEXTS = (EVERY_BYTE, b"", b"\n", b"a\r\n#SBATCH --exclusive\n", b"'\"$(true)`true`\\", b"* ~ -n", b"$jsim_nl")


class Script:
    def __init__(self, shell, folder):
        self.shell, self.folder = shell, folder

    def write(self, executable, *arguments, **fields):
        spec = JobSpec(executable=executable, arguments=arguments, **{"working_directory": bytes(self.folder)} | fields)
        job = Job(7, Submission(7, "ann", 0, spec), "far", 50, HandedOver(Attempt(0, remote=RemoteStatus())), 0)
        text = job_script(Order(job, spec, Queue(name="far")), bytes(self.folder), is_in_slurm=True)
        (self.folder / "script").write_bytes(text)
        return text

    def start(self):
        return subprocess.Popen(
            [*self.shell, self.folder / "script"],
            env={"PATH": os.environ["PATH"], "SLURMD_NODENAME": "n1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )

    def outcome(self):
        return parse_record((self.folder / RECORD).read_bytes())

    def run(self, *command, **fields):
        self.write(*command, **fields)
        self.stdout, self.stderr = self.start().communicate(timeout=60)
        return self.outcome()


@pytest.fixture(params=["dash", "busybox sh", "bash --posix"])
def script(request, tmp_path):
    name, *options = request.param.split()
    return Script([program(name), *options], tmp_path)


def test_every_byte_of_the_arguments_arrives(script):
    assert script.run(os.fsencode(program("printf")), rb"%s\0", *TEXTS).exit_code == 0
    assert (script.stdout, script.stderr) == (b"".join(text + b"\0" for text in TEXTS), b"")


@pytest.mark.parametrize("executable", ["show", "a=b"])
def test_every_byte_of_the_environment_arrives(script, executable):
    names = [b"PLAIN", b"a.b-c", b"-i", b"IFS", b"UID", b"OPTIND", b"LC_ALL", b"jsim_dir", b"PWD"]
    entries = [name + b"=" + EVERY_BYTE for name in names]
    (script.folder / executable).symlink_to(sys.executable)
    show = b"import os; os.write(1, open('/proc/self/environ', 'rb').read())"
    script.run(b"./" + executable.encode(), b"-c", show, environment=tuple(entries))
    assert set(script.stdout.split(b"\0")) >= {*entries, b"JSIM_JOB_ID=7", b"SLURMD_NODENAME=n1"}


@pytest.mark.parametrize("is_in_slurm", [False, True])
@pytest.mark.parametrize("job_id", [7, 9, 10, 12])
def test_a_shared_script_does_for_each_job_what_its_own_would(script, job_id, is_in_slurm):
    placeholders = (b"JOB_ID", b"FIRST_JOB_ID", b"ARRAY_INDEX:4", b"ARRAY_INDEX_DIGIT", b"JOB_NAME", b"HOST")
    spec = JobSpec(
        executable=b"env",
        name="$(false) '${JSIM_JOB_ID}",
        array=Array(0, 16, 8, further=((19, 19, 1), (100, 123, 23))),
        slurm=SlurmTerms(),
        working_directory=bytes(script.folder),
        stdout=b"out %s" + b"".join(b"-${JSIM_%s}" % name for name in placeholders),
    )
    submission = Submission(7, "ann", 0, spec)

    def written(of_job, *, is_shared):
        job = Job(of_job, submission, "far", 50, HandedOver(Attempt(0, remote=RemoteStatus())), 0)
        order = Order(job, with_output_names(spec, job), Queue(name="far"))
        text = job_script(order, bytes(script.folder), is_in_slurm=is_in_slurm, is_shared=is_shared)
        (script.folder / "script").write_bytes(f"{JOB_ID_VARIABLE}={job_id}\n".encode() + text)
        script.start().communicate(timeout=60)
        (output,) = script.folder.glob("out *")
        variables = set(output.read_text().splitlines())
        for path in script.folder.iterdir():
            path.unlink()
        return output.name, variables

    own = written(job_id, is_shared=False)
    assert f"JSIM_JOB_ID={job_id}" in own[1]
    assert written(7, is_shared=True) == own


def test_no_text_becomes_a_directive(script):
    line = b"/x\n#SBATCH --exclusive\r\n#PBS -l\n"
    text = script.write(line, line, environment=(b"A=" + line, line + b"=1"), working_directory=line, stdout=line)
    assert [each for each in text.split(b"\n") if each.lstrip().startswith(b"#")] == [b"#!/bin/sh"]
    assert b"\r\n" not in text


def test_the_command_runs_once_however_often_the_script_starts(script):
    script.write(b"sh", b"-c", b"echo ran >>count; exit 3")
    with ThreadPoolExecutor(6) as pool:
        ended = list(pool.map(lambda process: (process.communicate(), process), [script.start() for _ in range(6)]))
    assert sorted(process.returncode for _, process in ended) == [3] + [ALREADY_CLAIMED] * 5
    assert (script.folder / "count").read_text() == "ran\n"
    assert (script.outcome().exit_code, script.outcome().host) == (3, "n1")


@pytest.mark.parametrize(
    ("command", "code", "number"),
    [(b"exit 137", 137, None), (b"exit 127", 127, None), (b"kill -9 $$", None, 9), (b"kill $$", None, 15)],
)
def test_a_signal_is_told_from_an_exit_code(script, command, code, number):
    outcome = script.run(b"sh", b"-c", command)
    assert (outcome.exit_code, outcome.signal, outcome.cause, script.stderr) == (code, number, None, b"")


def test_the_record_is_written_when_the_whole_job_is_told_to_end(script):
    script.write(b"sh", b"-c", b": >up; exec sleep 60")
    process = script.start()
    eventually((script.folder / "up").exists)
    os.killpg(process.pid, signal.SIGTERM)
    process.communicate()
    assert script.outcome().signal == signal.SIGTERM


def test_cpu_time_is_recorded(script):
    burn = b"import time\nwhile time.process_time() < 0.2: pass"
    assert 150 <= script.run(os.fsencode(sys.executable), b"-Sc", burn).cpu_milliseconds < 2000


def test_redirection_and_rlimits(script):
    (script.folder / "in").write_text("given\n")
    limits = {"FSIZE": 1 << 20, "NOFILE": 33, "NPROC": 4321, "STACK": 1 << 22, "AS": 1 << 32}
    show = b"import resource as r, sys; print(input(), flush=True); print(*(r.getrlimit(getattr(r, 'RLIMIT_' + n))[1] "
    show += b"for n in sys.argv[1:]), file=sys.stderr)"
    script.run(
        *map(os.fsencode, (sys.executable, "-Sc", show, *limits)),
        stdin=b"in",
        stdout=b"both",
        stderr=b"both",
        rlimits=tuple(Rlimit(*limit) for limit in limits.items()),
    )
    assert (script.folder / "both").read_text().split() == ["given", *map(str, limits.values())]


@pytest.mark.parametrize("asked", [77, UNLIMITED], ids=["as asked", "up to the hard limit"])
def test_soft_limits_that_ulimit_lacks(script, asked):
    script.shell = [program("prlimit"), "--sigpending=50:900", *script.shell]
    show = ["prlimit", "--sigpending", "--msgqueue", "--nice", "--rttime", "--raw", "--noheadings", "--output=SOFT"]
    limits = SoftLimits(SIGPENDING=asked, MSGQUEUE=4096, NICE=0, RTTIME=5000)
    script.run(*map(os.fsencode, show), soft_limits=limits)
    pending = {77: b"77", UNLIMITED: b"900"}[asked]
    assert (script.stdout.split(), script.stderr) == ([pending, b"4096", b"0", b"5000"], b"")


def test_the_warning_signal_reaches_the_command(script):
    waiting = b"trap 'exit 5' USR1; while :; do sleep 0.05; done"
    assert script.run(b"sh", b"-c", waiting, wall_seconds=2, warning_signal=signal.SIGUSR1).exit_code == 5


@pytest.mark.parametrize(
    ("executable", "fields", "named"),
    [
        (b"no-such-program", {}, "no-such-program"),
        (b"/etc/passwd", {}, "/etc/passwd"),
        (b"true", {"working_directory": b"/no/where"}, "working directory /no/where"),
        (b"true", {"stdin": b"absent"}, "absent"),
        (b"true", {"rlimits": (Rlimit("NOFILE", 1 << 40),)}, "NOFILE"),
    ],
)
def test_a_command_that_cannot_start_says_why(script, executable, fields, named):
    outcome = script.run(executable, **fields)
    assert outcome.exit_code is None
    assert outcome.cause.code is Code.START_FAILED
    assert named in outcome.cause.private


def test_a_damaged_record_is_refused():
    with pytest.raises(InvalidError, match="damaged"):
        parse_record(b"0 0 \n")
