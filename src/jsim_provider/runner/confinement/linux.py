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
_PR_CAPBSET_DROP, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 24, 36, 38
_MS_NOSUID_NODEV_NOEXEC, _MS_REC_SLAVE = 0xE, 0x84000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_HIGHEST_PINGING_GROUP = (1 << 31) - 1
# CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID, SETUID and NET_BIND_SERVICE
_HARMLESS_TO_A_FIREWALL = {0, 1, 3, 4, 5, 6, 7, 10}
_CAP_NET_RAW, _CAPABILITY_VERSION_3 = 13, 0x20080522

_libc = ctypes.CDLL(None, use_errno=True)


def _call(name: str, *arguments: object) -> None:
    if getattr(_libc, name)(*(ctypes.c_ulong(each) if isinstance(each, int) else each for each in arguments)):
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")


def python_calling(function: Callable[[], None]) -> list[str]:
    """A command for a bare interpreter. Further arguments start at `sys.argv[2]`."""
    code = f"import sys; sys.path.append(sys.argv[1]); import {function.__module__} as it; it.{function.__name__}()"
    return [sys.executable, "-I", "-S", "-c", code, str(Path(jsim_provider.__file__).parents[1])]


def unshare(kinds: list[str]) -> None:
    user, group = os.geteuid(), os.getegid()
    _call("unshare", sum(CLONE_FLAGS[kind] for kind in kinds))
    if "user" in kinds:
        for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
            Path("/proc/self", name).write_text(text)
    if "mnt" in kinds:  # or what is mounted or unmounted in here would be on the host too
        _call("mount", None, b"/", None, _MS_REC_SLAVE, None)
    if "net" in kinds:
        with socket.socket(type=socket.SOCK_DGRAM) as any_socket:
            fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sh22x", b"lo", _IFF_UP))


def join(namespace: int) -> None:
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
    _call("mount", b"proc", b"/proc", b"proc", _MS_NOSUID_NODEV_NOEXEC, None)


def allow_pings() -> None:
    """In this network namespace, where no job has a raw socket. Only groups that exist here can be named."""
    mapped = [list(map(int, line.split())) for line in Path("/proc/self/gid_map").read_text().splitlines()]
    lowest, highest = min(first for first, _, _ in mapped), max(first + count - 1 for first, _, count in mapped)
    with suppress(OSError):  # a container may have /proc/sys read-only, which is no reason to refuse the job
        Path("/proc/sys/net/ipv4/ping_group_range").write_text(f"{lowest} {min(highest, _HIGHEST_PINGING_GROUP)}")


def become_subreaper() -> None:
    _call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def give_up_the_network() -> None:
    """No program started from here on, not even root's or sudo, can change or leave this network namespace."""
    for capability in range(int(Path("/proc/sys/kernel/cap_last_cap").read_text()) + 1):
        if capability not in _HARMLESS_TO_A_FIREWALL and capability != _CAP_NET_RAW:
            _call("prctl", _PR_CAPBSET_DROP, capability, 0, 0, 0)
    # With NET_RAW out of bounds the kernel would refuse to start a ping that is marked with it. This way it starts
    # without it, for no exec can now add to what is permitted.
    header, sets = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3), (ctypes.c_uint32 * 6)()
    _call("capget", header, sets)
    sets[:3] = [each & ~(1 << _CAP_NET_RAW) for each in sets[:3]]  # effective, permitted and inheritable
    _call("capset", header, sets)
    _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
