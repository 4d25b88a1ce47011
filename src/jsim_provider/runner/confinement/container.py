"""One job's namespaces, firewall and cgroups, inside its runner.

A PID namespace gets an init of ours, so that the program takes signals as it would anywhere. The program is still
the runner's own child, which keeps its exit status and accounting true.
"""

import marshal
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from pathlib import Path
from typing import Any, NoReturn

from jsim_provider.runner import process_tree
from jsim_provider.runner.confinement import linux, pings
from jsim_provider.runner.messages import Confinement, Firewall

_TOOL_SECONDS = 20


class Container:
    """Sets up what a `Confinement` describes, and starts processes inside it.

    `open` raises OSError. Call `close` whatever happens.
    """

    def __init__(self, plan: Confinement) -> None:
        self._plan = plan
        self._namespaces: dict[str, int] = {}
        # Only children enter a PID namespace. Without privileges a child must enter the user namespace first.
        self._forks_twice = {"pid", "user"} <= set(plan["namespaces"])
        self._slirp: subprocess.Popen[bytes] | None = None
        self.init: int | None = None
        # Our helpers end when this pipe closes, so they can't outlive a runner that dies.
        self._lifeline, self._our_end = os.pipe()

    def open(self, last_pid: int = 0) -> None:
        """Make the cgroups, namespaces and firewall. The job's processes are numbered after `last_pid`."""
        for folder, settings in self._plan["cgroups"].items():
            os.makedirs(folder, exist_ok=True)
            for name, value in settings.items():
                if "sw" not in name or Path(folder, name).exists():  # a kernel may not count swap
                    Path(folder, name).write_text(value)
        if self._plan["namespaces"]:
            self._make_namespaces(self._plan["namespaces"], last_pid)
        if self._plan["firewall"]:
            self._connect(self._plan["firewall"])

    def _make_namespaces(self, kinds: list[str], last_pid: int) -> None:
        problems, their_end = os.pipe()
        with open(problems) as file:
            try:
                with self._forking():
                    maker = os.fork()
                    if maker == 0:
                        self._make_and_hold(kinds, last_pid, their_end)
            finally:
                os.close(their_end)
            problem = file.read()
        if self._forks_twice:
            os.waitpid(maker, 0)
        for pid in process_tree.descendants(os.getpid()):
            self.init = pid
            process_tree.helpers.add(pid)
        if problem:
            raise OSError(0, problem)
        for kind in linux.CLONE_FLAGS:
            if kind in kinds:
                self._namespaces[kind] = os.open(f"/proc/{self.init}/ns/{kind}", os.O_RDONLY)

    def _make_and_hold(self, kinds: list[str], last_pid: int, problems: int) -> NoReturn:
        try:
            linux.unshare([kind for kind in kinds if kind != "pid" or self._forks_twice])
            if self._forks_twice and os.fork() != 0:
                os._exit(0)  # the child is the init
            self._be_init(kinds, last_pid)
        except OSError as error:
            os.write(problems, str(error.strerror).encode())
        finally:
            os._exit(0)

    def _forking(self) -> AbstractContextManager[None]:
        if "pid" in self._plan["namespaces"] and not self._forks_twice:
            return linux.children_in(self._namespaces.get("pid"))
        return nullcontext()

    def _be_init(self, kinds: list[str], last_pid: int) -> NoReturn:
        def reap(*_: object) -> None:
            with suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass

        if "pid" in kinds:
            linux.mount_own_proc()
        if "net" in kinds:
            linux.allow_pings()
        if last_pid:
            Path("/proc/sys/kernel/ns_last_pid").write_text(str(last_pid))
        if self._plan["firewall"]:
            for name, value in self._plan["firewall"]["sysctls"].items():
                Path("/proc/sys/net", name).write_text(value)
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGCHLD, reap)
        os.dup2(self._lifeline, 0)
        os.closerange(1, os.sysconf("SC_OPEN_MAX"))
        os.read(0, 1)
        os._exit(0)

    def _connect(self, firewall: Firewall) -> None:
        """The rules come first. slirp4netns then carries what they let out, as ordinary connections of the host."""
        self._configure([firewall["nft"], "-f", "-"], firewall["rules"])
        ready, their_end = os.pipe()
        with open(ready, "rb", buffering=0) as file, tempfile.TemporaryFile() as log:
            try:
                self._slirp = subprocess.Popen(
                    [
                        *firewall["slirp"],
                        f"--ready-fd={their_end}",
                        f"--exit-fd={self._lifeline}",
                        str(self.init),
                        "tap0",
                    ],
                    stdout=log,
                    stderr=log,
                    pass_fds=(their_end, self._lifeline),
                    # Its sandbox unmounts everything, having cut only / itself off from the host's mounts.
                    preexec_fn=lambda: linux.unshare(["mnt"]),
                )
            except subprocess.SubprocessError:
                raise OSError(0, "slirp4netns can't be given a mount namespace of its own") from None
            finally:
                os.close(their_end)
            process_tree.helpers.add(self._slirp.pid)
            if not file.read(1):
                raise OSError(0, f"slirp4netns: {_gist(os.pread(log.fileno(), 4096, 0))}")
        self._configure([firewall["ip"], "-batch", "-"], firewall["routes"])
        if firewall.get("pings"):
            self._relay_pings(firewall["ip"], firewall["pings"])

    def _relay_pings(self, ip: str, versions: list[int]) -> None:
        with closing(pings.Relay(versions)) as relay:
            with open("/proc/thread-self/ns/net") as ours:
                self.enter_network()
                try:
                    device = pings.open_device()
                finally:
                    linux.join(ours.fileno())
            try:
                helper = os.fork()
                if helper == 0:
                    signal.set_wakeup_fd(-1)
                    relay.serve(device, self._lifeline)
            finally:
                os.close(device)
        process_tree.helpers.add(helper)
        for version in versions:
            self._configure([ip, f"-{version}", "-batch", "-"], pings.routes(version))

    def _configure(self, command: list[str], script: str) -> None:
        try:
            subprocess.run(
                command,
                input=script.encode(),
                capture_output=True,
                check=True,
                timeout=_TOOL_SECONDS,
                preexec_fn=self.enter_network,
            )
        except subprocess.SubprocessError as error:
            complaint = getattr(error, "stderr", None) or str(error).encode()
            raise OSError(0, f"{command[0]}: {_gist(complaint)}") from None

    def enter_network(self) -> None:
        """Put the calling thread behind the job's firewall. The container must have a network namespace."""
        linux.join(self._namespaces["net"])

    def spawn(self, argv: list[Any], preexec_fn: Callable[[], None], **options: Any) -> subprocess.Popen[bytes]:
        """Like Popen, for the job's program."""

        def prepare() -> None:
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # CRIU takes no file from another mount namespace
            self.join_cgroups()
            if "net" in self._namespaces:
                linux.give_up_the_network()

        return self._start(argv, left_out=[], prepare=prepare, finish=preexec_fn, options=options)

    def spawn_checkpointer(
        self, argv: list[str], prepare: Callable[[], None], **options: Any
    ) -> subprocess.Popen[bytes]:
        """With all privileges. CRIU saves the namespaces that it does not share, and IPC objects only with theirs."""
        return self._start(argv, left_out=["ipc", "uts"], prepare=prepare, finish=lambda: None, options=options)

    def _start(
        self,
        argv: list[Any],
        *,
        left_out: list[str],
        prepare: Callable[[], None],
        finish: Callable[[], None],
        options: dict[str, Any],
    ) -> subprocess.Popen[bytes]:
        pid_pipe, their_end = os.pipe()

        def enter() -> None:
            try:
                for kind, namespace in self._namespaces.items():
                    if kind not in left_out:
                        linux.join(namespace)
                if self._forks_twice:
                    pid = os.fork()
                    if pid != 0:
                        os.write(their_end, str(pid).encode())
                        os._exit(0)
                    os.setsid()
                prepare()
            except OSError as error:
                os.write(2, f"its container: {error.strerror}".encode())  # Popen reports only that we failed
                raise
            finish()

        try:
            with self._forking():
                process = subprocess.Popen(argv, preexec_fn=enter, **options)
            if self._forks_twice:
                os.waitpid(process.pid, 0)
                process.pid = int(os.read(pid_pipe, 20))  # ours now, as subreaper
        finally:
            os.close(pid_pipe)
            os.close(their_end)
        return process

    def join_cgroups(self) -> None:
        """Put the calling process, and so its later children, under the job's limits."""
        for folder in self._plan["cgroups"]:
            Path(folder, "cgroup.procs").write_text("0")

    def ran_out_of_memory(self) -> bool:
        """Whether the kernel has killed a process for passing the memory limit of the job's cgroup."""
        for folder in self._plan["cgroups"]:
            for name in ("memory.events", "memory.oom_control"):  # of cgroup v2 and v1
                if _counts_oom_kills(Path(folder, name)):
                    return True
        return False

    def orphans_cpu(self) -> float:
        """The seconds used by the processes that init has waited for."""
        if self.init is None:
            return 0
        cpu_seconds, _ = process_tree.measure([self.init])
        return cpu_seconds

    def close(self) -> None:
        """Whatever is left inside is killed."""
        process_tree.helpers.clear()
        process_tree.send(process_tree.freeze([os.getpid()]), signal.SIGKILL)
        with suppress(ChildProcessError):
            while os.wait():
                pass
        if self._slirp:
            self._slirp.poll()
        for descriptor in (self._lifeline, self._our_end, *self._namespaces.values()):
            os.close(descriptor)
        remove_cgroups(list(self._plan["cgroups"]))


def remove_cgroups(folders: list[str]) -> None:
    """Remove those that are empty. One that is gone, or still holds processes, is no error."""
    for folder in folders:
        with suppress(OSError):
            os.rmdir(folder)


def _counts_oom_kills(file: Path) -> bool:
    if not file.exists():
        return False
    counts = dict(line.split() for line in file.read_text().splitlines())
    return counts.get("oom_kill", "0") != "0"


def _gist(output: bytes) -> str:
    return " ".join(output.decode(errors="replace").split())[:300]


def try_out() -> None:
    """A process's whole task: run `true` in the container that standard input describes, or exit with the reason."""
    linux.become_subreaper()
    container = Container(marshal.load(sys.stdin.buffer))
    try:
        container.open()
        container.spawn(["/bin/true"], lambda: None).wait()
    except OSError as error:
        sys.exit(" ".join(filter(None, [error.strerror, error.filename])))
    except subprocess.SubprocessError:
        sys.exit(1)
    finally:
        container.close()
