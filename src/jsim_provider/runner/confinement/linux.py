"""The system calls for namespaces that Python 3.11 lacks, and a way to run our code in a process of its own."""

import ctypes
import fcntl
import os
import socket
import struct
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import jsim_provider

# By their names in /proc/PID/ns, in the order in which they must be joined.
CLONE_FLAGS = {
    "user": 0x10000000,
    "net": 0x40000000,
    "ipc": 0x08000000,
    "uts": 0x04000000,
    "pid": 0x20000000,
    "mnt": 0x00020000,
}
_PR_CAPBSET_DROP = 24
_PR_SET_CHILD_SUBREAPER = 36
_PR_SET_NO_NEW_PRIVS = 38
_MS_NOSUID_NODEV_NOEXEC = 0xE
_MS_REC_SLAVE = 0x84000
_SIOCSIFFLAGS = 0x8914
_IFF_UP = 1
_HIGHEST_PINGING_GROUP = (1 << 31) - 1
# CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID, SETUID and NET_BIND_SERVICE
_HARMLESS_TO_A_FIREWALL = {0, 1, 3, 4, 5, 6, 7, 10}
_CAP_NET_RAW = 13
_CAPABILITY_VERSION_3 = 0x20080522

_libc = ctypes.CDLL(None, use_errno=True)


def _as_c_argument(argument: object) -> object:
    if isinstance(argument, int):
        return ctypes.c_ulong(argument)
    return argument


def _call(name: str, *arguments: object) -> None:
    function = getattr(_libc, name)
    if function(*map(_as_c_argument, arguments)) != 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")


def python_calling(function: Callable[[], None]) -> list[str]:
    """A command for a bare interpreter. Further arguments start at `sys.argv[2]`."""
    code = f"import sys; sys.path.append(sys.argv[1]); import {function.__module__} as it; it.{function.__name__}()"
    return [sys.executable, "-I", "-S", "-c", code, str(Path(jsim_provider.__file__).parents[1])]


def unshare(kinds: list[str]) -> None:
    """Move into new namespaces of these kinds, with the same user, private mounts and a working loopback."""
    user = os.geteuid()
    group = os.getegid()
    _call("unshare", sum(CLONE_FLAGS[kind] for kind in kinds))
    if "user" in kinds:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    if "mnt" in kinds:  # or what is mounted or unmounted in here would be on the host too
        _call("mount", None, b"/", None, _MS_REC_SLAVE, None)
    if "net" in kinds:
        with socket.socket(type=socket.SOCK_DGRAM) as any_socket:
            fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sh22x", b"lo", _IFF_UP))


def join(namespace: int) -> None:
    """Move this thread into the namespace that the descriptor refers to."""
    _call("setns", namespace, 0)


@contextmanager
def children_in(pid_namespace: int | None) -> Iterator[None]:
    """Processes forked in the block start in this PID namespace, or a new one. Only root can come back from that.

    A child must never leave the block.
    """
    with open("/proc/self/ns/pid") as ours:
        if pid_namespace is None:
            unshare(["pid"])
        else:
            join(pid_namespace)
        try:
            yield
        finally:
            join(ours.fileno())


def mount_own_proc() -> None:
    """Cover /proc with one that shows only this PID namespace. Call it in a mount namespace of your own."""
    _call("mount", b"proc", b"/proc", b"proc", _MS_NOSUID_NODEV_NOEXEC, None)


def allow_pings() -> None:
    """Open ping sockets to every group in this network namespace, where no job has a raw socket.

    Only groups that exist here can be named.
    """
    bounds = []
    for line in Path("/proc/self/gid_map").read_text().splitlines():
        first, _, count = map(int, line.split())
        bounds += [first, first + count - 1]
    lowest = min(bounds)
    highest = max(bounds)
    with suppress(OSError):  # a container may have /proc/sys read-only, which is no reason to refuse the job
        Path("/proc/sys/net/ipv4/ping_group_range").write_text(f"{lowest} {min(highest, _HIGHEST_PINGING_GROUP)}")


def become_subreaper() -> None:
    """Have orphaned descendants become this process's children, so that none can slip away."""
    _call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def give_up_the_network() -> None:
    """No program started from here on, not even root's or sudo, can change or leave this network namespace."""
    for capability in range(int(Path("/proc/sys/kernel/cap_last_cap").read_text()) + 1):
        if capability not in _HARMLESS_TO_A_FIREWALL and capability != _CAP_NET_RAW:
            _call("prctl", _PR_CAPBSET_DROP, capability, 0, 0, 0)
    # With NET_RAW out of bounds the kernel would refuse to start a ping that is marked with it. This way it starts
    # without it, for no exec can now add to what is permitted.
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3)
    sets = (ctypes.c_uint32 * 6)()
    _call("capget", header, sets)
    sets[:3] = [each & ~(1 << _CAP_NET_RAW) for each in sets[:3]]  # effective, permitted and inheritable
    _call("capset", header, sets)
    _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
