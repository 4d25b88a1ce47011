"""One attempt of a job inside its runner: start it, hold it to its limits, and account for it."""

import errno
import math
import os
import resource
import signal
import subprocess
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from jsim_provider.formats.status_codes import Code
from jsim_provider.runner import inheritance, process_tree
from jsim_provider.runner.capture import Capture, drain
from jsim_provider.runner.leftovers import COPIER_NAME, describe_leftovers
from jsim_provider.runner.messages import MARKER_VARIABLE, THROUGH_SHELL, Launch, PlainCause, Record, plain_cause
from jsim_provider.runner.starting import prepare_process, spawn_plainly, step, why_it_did_not_start

if TYPE_CHECKING:
    from jsim_provider.runner.interactive.daemon import Daemon

_FIRST_SAMPLE_SECONDS = 0.02
# By whether the job has a memory limit, and whether it is using CPU. Memory grows only while it is.
_LONGEST_SAMPLE_SECONDS = {(True, True): 0.05, (True, False): 0.5, (False, True): 0.5, (False, False): 5.0}
_SLEEPER_SLACK_SECONDS = 0.25  # so that a job that sleeps just below its CPU limit needs few looks
_KILL_AGAIN_SECONDS = 0.05
_WRITE_AGAIN_SECONDS = 1.0

# What a launch may ask for and still start plainly. Anything else, a new key too, gets `_prepare_child`.
_PLAIN_TERMS = frozenset(
    (
        *("key", "slot", "argv", "environment", "directory", "soft_limits", "niceness", "umask", "output"),
        *("wall", "cpu", "memory", "max_output", "disk_reserve", "warning", "grace", "linger"),
    )
)
_CORES = os.cpu_count() or 1


class Supervision:
    """Making one starts the job. Then call `reap` when a child ends, and `attend` and `finish` after every event."""

    def __init__(self, launch: Launch, save: Callable[[Record], None]) -> None:
        self._launch = launch
        self._save = save
        # A term that is None or empty asks for nothing. A job's options come together, as one term.
        needs_preparing = any(map(launch.get, launch.keys() - _PLAIN_TERMS))
        self._is_plain = not needs_preparing and inheritance.pass_on_directly(launch["niceness"], launch["soft_limits"])
        marker = MARKER_VARIABLE + b"=" + launch["environment"][MARKER_VARIABLE]
        self.record = Record(key=launch["key"], marker=marker, started_at=time.time(), reaped_cpu=0, peak_memory=None)
        owner = None
        if launch["identity"]:
            owner = launch["identity"][:2]
        self.captures = [Capture(path, owner, launch["disk_reserve"]) for path in launch["output"]]
        self._status: int | None = None
        self._cause: PlainCause | None = None
        self._stop_cause: PlainCause | None = None  # also of a stop that came after the program had ended
        self._warning = launch["warning"]
        self._has_flooded = False
        self._began = time.monotonic()  # moves forward by each pause
        self._paused_at: float | None = None
        self._kill_at = math.inf
        self._write_again_at = math.inf
        self._lingers_until: float | None = None  # in wall seconds, once the program has left processes behind
        self._leftovers: PlainCause | None = None
        self._sample_at = self._began + _FIRST_SAMPLE_SECONDS
        self._sampled_cpu = 0.0
        self._largest_resident = 0
        self._daemon: Daemon | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._leader: int | None = None
        self._continues_files = False  # as a job does that is restarted from a checkpoint
        self.has_processes = False
        self.news: list[tuple[Any, ...]] = []  # messages for the server
        self.doorbell: int | None = None  # call `attend` when this can be read
        save(self.record)
        self._start()

    def _start(self) -> None:
        self._leader = self._spawn()
        self.has_processes = self._leader is not None

    def _popen(self, argv: list[bytes], **options: Any) -> subprocess.Popen[bytes]:
        return subprocess.Popen(argv, **options)

    def _spawn(self) -> int | None:
        launch = self._launch
        try:
            if launch["daemon_socket"]:
                # Loaded here, while we are privileged, and by no runner that has only plain jobs.
                from jsim_provider.runner.interactive import daemon

                self._daemon = daemon.Daemon(launch)
            try:
                return self._execute(launch["argv"])
            except OSError as error:
                if error.errno != errno.ENOEXEC:
                    raise
                return self._execute([*THROUGH_SHELL, *launch["argv"]])
        except OSError as error:
            problem = why_it_did_not_start(launch, error)
        except subprocess.SubprocessError:
            problem = os.read(self.captures[1].pipe, 4096).decode(errors="replace")
        finally:
            if not self._is_plain:  # otherwise they stay open, so that their hanging up does not wake the runner
                for capture in self.captures:
                    capture.close_job_end()
            if self._daemon:
                self._daemon.close()
        self._cause = plain_cause(Code.START_FAILED, private=problem)
        return None

    def _execute(self, argv: list[bytes]) -> int:
        launch = self._launch
        stdout, stderr = self.captures
        preparation: dict[str, Any] = {"preexec_fn": self._prepare_child}
        if self._is_plain:
            try:
                return spawn_plainly(argv, launch, stdout=stdout.job_end, stderr=stderr.job_end)
            except NotImplementedError:  # in a Python that was built for an old C library, as conda's is
                preparation = {"cwd": launch["directory"]}
        self._process = self._popen(
            argv,
            env=launch["environment"],
            stdin=subprocess.DEVNULL,
            stdout=stdout.job_end,
            stderr=stderr.job_end,
            start_new_session=True,
            umask=launch["umask"],
            **preparation,
        )
        return self._process.pid

    def _prepare_child(self) -> None:
        prepare_process(self._launch, continues_files=self._continues_files)
        if self._daemon:
            with step("the job daemon"):
                self._daemon.run()  # last, and in place of the exec: it starts the program and ends as that does

    @property
    def output_bytes(self) -> int:
        """Of both streams, so far."""
        return self.captures[0].size + self.captures[1].size

    @property
    def has_ended_by_itself(self) -> bool:
        """Whether its program ran and ended, with no limit broken and no demand to stop."""
        return self._status is not None and self._cause is None and self._stop_cause is None

    def _wall_seconds(self) -> float:
        return (self._paused_at or time.monotonic()) - self._began

    def pause(self) -> None:
        """Stop every process of the job, and its wall clock. A job that is being ended is left to end."""
        if self._paused_at is None and self._kill_at == math.inf:
            process_tree.freeze([os.getpid()])
            self._paused_at = time.monotonic()

    def resume(self) -> None:
        """Let every process go on, whoever stopped it."""
        if self._paused_at is not None:
            self._began += time.monotonic() - self._paused_at
            self._paused_at = None
        process_tree.thaw(os.getpid())

    def stop(self, cause: PlainCause | None, kill: bool = False) -> None:
        """TERM, then KILL after the grace period."""
        self.reap()  # a job that has already ended keeps its own result
        if self._status is None and self._cause is None:
            self._cause = cause
        self._stop_cause = self._stop_cause or cause
        self._end_processes(kill)

    def set_wall_limit(self, wall: tuple[float, PlainCause] | None, warning: tuple[int, float] | None) -> None:
        """A warning that has been given is given again only if the new limit calls for a later one."""
        self._launch["wall"] = wall
        if self._warning or (warning and warning[1] > self._wall_seconds()):
            self._warning = warning

    def signal(self, number: int, recipients: str, step: int | None) -> None:
        """Send a signal to the job's program, to the processes of its steps or of one, or to all of them."""
        pids = process_tree.descendants(os.getpid())
        if recipients == "program":
            pids = [pid for pid in pids if pid == self._leader]
        elif recipients == "steps":
            pids = [pid for pid in pids if process_tree.is_in_step(pid, step)]
        process_tree.send(pids, number)

    def set_reserve(self, reserve: int) -> None:
        """A new server may keep another amount of the disk free."""
        for capture in self.captures:
            capture.reserve = reserve

    def retire(self) -> None:
        """The runner is to leave, so the job is stopped, with that as its cause."""
        self.stop(plain_cause(Code.ENDED_BY_BACKEND, "Its runner was told to terminate"))

    def _linger(self) -> None:
        """What the program has left, such as a `tee` with output still to write, gets time to finish by itself."""
        if self._lingers_until is None and self._kill_at == math.inf:
            self._lingers_until = self._wall_seconds() + self._launch["linger"]

    def _stop_lingering(self) -> None:
        self._lingers_until = None
        names = [process_tree.name_of(pid) for pid in process_tree.descendants(os.getpid())]
        if COPIER_NAME in names:
            names.remove(COPIER_NAME)
        if names:
            self._leftovers = describe_leftovers(len(names), names)

    def _end_processes(self, kill: bool) -> None:
        if self._lingers_until is not None:
            self._stop_lingering()
        if kill:
            self._kill_at = time.monotonic()
        elif self._kill_at == math.inf:
            process_tree.send(process_tree.freeze([os.getpid()]), signal.SIGTERM)
            self.resume()
            self._kill_at = time.monotonic() + self._launch["grace"]

    def reap(self) -> None:
        """As subreaper we inherit the job's orphans, so no children means no process of the job is left."""
        reaped = False
        try:
            while True:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
                if not pid:
                    break
                reaped = True
                self.record["reaped_cpu"] += usage.ru_utime + usage.ru_stime
                self._largest_resident = max(self._largest_resident, usage.ru_maxrss * 1024)
                if pid == self._leader and self._status is None:
                    self._status = os.waitstatus_to_exitcode(status)
                    if self._process:
                        self._process.returncode = self._status
        except ChildProcessError:
            self.has_processes = False
            return
        if reaped:
            self._save(self.record)
            if self._status is not None:
                self._linger()

    def attend(self) -> float:
        """Do what is due. Returns the seconds until something next is."""
        now = time.monotonic()
        self._record_stall()
        if now >= self._write_again_at:
            self._write_again_at = math.inf
            for capture in self.captures:
                capture.stalled = False
        elif self.captures[0].stalled or self.captures[1].stalled:
            self._write_again_at = min(self._write_again_at, now + _WRITE_AGAIN_SECONDS)
        due = math.inf
        if self.has_processes and self._paused_at is None:
            due = self._enforce_limits(now)
        if self.has_processes and now >= self._kill_at:
            process_tree.send(process_tree.freeze([os.getpid()]), signal.SIGKILL)
            self._kill_at = now + _KILL_AGAIN_SECONDS
        if self.has_processes:
            due = min(due, self._kill_at)
        return min(due, self._write_again_at) - now

    def _record_stall(self) -> None:
        is_stalled = self.captures[0].is_behind or self.captures[1].is_behind
        if is_stalled != self.record.get("is_stalled", False):
            self.record["is_stalled"] = is_stalled
            self._save(self.record)

    def _enforce_limits(self, now: float) -> float:
        if now >= self._sample_at:
            self._sample_at = now + self._sample()
        most, cause = self._launch["max_output"]
        if not self._has_flooded and self.output_bytes > most:
            self._has_flooded = True
            self.stop(cause, kill=True)
        due = self._sample_at
        wall = self._launch["wall"]
        if self._warning and self._leader and self._status is None:
            if self._wall_seconds() >= self._warning[1]:
                process_tree.send([self._leader], self._warning[0])
                self._warning = None
            else:
                due = min(due, self._began + self._warning[1])
        if self._lingers_until is not None:
            due = min(due, self._began + self._lingers_until)
            if self._wall_seconds() >= self._lingers_until:
                self._end_processes(kill=False)
        if wall and self._kill_at == math.inf:
            if self._wall_seconds() >= wall[0]:
                self.stop(wall[1])
            due = min(due, self._began + wall[0])
        return due

    def _ended_cpu(self) -> float:
        return self.record["reaped_cpu"]

    def _sample(self) -> float:
        """Measure the tree against the CPU and memory limits. Returns the seconds until the next sample."""
        record = self.record
        cpu_limit = self._launch["cpu"]
        memory_limit = self._launch["memory"]
        pids = process_tree.descendants(os.getpid())
        cpu, memory = process_tree.measure(pids)
        cpu += self._ended_cpu()
        if memory > (record["peak_memory"] or 0):
            if len(pids) > 1:
                memory = process_tree.proportional_bytes(pids)
            record["peak_memory"] = max(memory, record["peak_memory"] or 0)
            if self._leader and self._status is None:
                leader = process_tree.stat(self._leader)
                if leader:
                    record["leader"] = (self._leader, leader.start_ticks)
            self._save(record)
        is_busy = cpu != self._sampled_cpu
        self._sampled_cpu = cpu
        delay = min(self._wall_seconds() / 2, _LONGEST_SAMPLE_SECONDS[bool(memory_limit), is_busy])
        if memory_limit and memory > memory_limit[0]:
            self.stop(memory_limit[1], kill=True)
        if cpu_limit:
            if cpu >= cpu_limit[0]:
                self.stop(cpu_limit[1], kill=True)
            until_limit = (cpu_limit[0] - cpu) / _CORES  # at the soonest
            if not is_busy:
                until_limit += _SLEEPER_SLACK_SECONDS
            delay = min(delay, until_limit)
        return max(delay, _FIRST_SAMPLE_SECONDS)

    def finish(self) -> tuple[Any, ...] | None:
        """The outcome, once every process has ended and all output is on disk, or the job was stopped."""
        if self.has_processes:
            return None
        for capture in self.captures:
            capture.expect_end()
        is_output_cut = not drain(self.captures)
        if is_output_cut:
            if self._stop_cause is None:
                return None
            self._cause = self._cause or self._stop_cause
        finished_at = time.time()
        wall_seconds = self._wall_seconds()
        exit_code, exit_signal = self._exit()
        for capture in self.captures:
            capture.close()
        outcome = (
            self.record["started_at"],
            finished_at,
            exit_code,
            exit_signal,
            round(max(self.record["reaped_cpu"], self._sampled_cpu) * 1000),
            self._peak_memory(),
            wall_seconds,
            self._cause,
            None,  # the host
            self._leftovers,
            is_output_cut,
        )
        self.record["outcome"] = outcome
        self._save(self.record)
        return outcome

    def _exit(self) -> tuple[int | None, int | None]:
        """The program's exit code or its signal. Neither, if it never started."""
        if self._status is not None and self._status < 0:
            return None, -self._status
        return self._status, None

    def _peak_memory(self) -> int | None:
        """The kernel's figure for a child is never below the runner's own size, which it had before exec.

        So it counts only where it is above that, and a small job that ended before its first sample has no peak.
        """
        sampled = self.record["peak_memory"]
        if self._largest_resident <= resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 * 1.1:
            return sampled
        return max(sampled or 0, self._largest_resident)
