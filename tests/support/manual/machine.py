"""Turns fresh namespaces into a throwaway host, on which a page's names, ports and paths work as they are written."""

import os
import socket
import subprocess
import sys
from pathlib import Path

from support import ROOT, program

HOST = "batch.example.org"
_HOSTS = f"""\
127.0.0.1 localhost {HOST} batch a.example.org b.example.org ldap.example.org
10.0.0.2 hq.example.org
10.0.0.5 lab.example.org
"""
_LAYERS = Path("/run/layers")


def command(*words):
    """Nothing can leave its network, and every process ends with it. The shell stays, to reap orphans."""
    namespaces = ["--net", "--mount", "--uts", "--ipc", "--pid", "--fork", "--kill-child", "--mount-proc"]
    return [program("unshare"), *namespaces, "bash", "-c", '"$@"; exit', "init", *words]


def _run(name, *arguments):
    subprocess.run([program(name), *arguments], check=True)


def _outermost(folders):
    return {each for each in folders if not folders & set(each.parents)}


def _copy_on_write(folder, descriptor):
    upper, work = (_LAYERS / f"{descriptor}-{part}" for part in ("upper", "work"))
    for each in (upper, work, folder):
        each.mkdir(parents=True, exist_ok=True)
    layers = f"lowerdir=/proc/{os.getpid()}/fd/{descriptor},upperdir={upper},workdir={work}"
    _run("mount", "-t", "overlay", "-o", layers, "overlay", folder)


def prepare(*needed):
    """The folders that are `needed`, the clone and Python stay in sight, and every account can reach them."""
    assert os.getppid() == 1, "this changes /etc, so it runs only under command()"
    os.umask(0o022)
    kept = _outermost({Path(each).resolve() for each in ("/etc", ROOT, sys.prefix, sys.base_prefix, *needed)})
    descriptors = {folder: os.open(folder, os.O_PATH) for folder in kept}
    closed = {parent for folder in kept for parent in folder.parents if not parent.stat().st_mode & 0o001}
    for folder in _outermost(closed | set(map(Path, ("/home", "/root", "/run", "/srv", "/tmp")))):
        _run("mount", "-t", "tmpfs", "-o", f"mode={1777 if folder.name in ('srv', 'tmp') else 755}", "tmpfs", folder)
    for folder, descriptor in descriptors.items():
        _copy_on_write(folder, descriptor)
    os.chdir(ROOT)

    socket.sethostname(HOST)
    Path("/etc/hosts").write_text(_HOSTS)
    _run("ip", "link", "set", "lo", "up")
    for address in ("10.0.0.2", "10.0.0.5"):
        _run("ip", "address", "add", address, "dev", "lo")
    _run("useradd", "--create-home", "--no-log-init", "--shell", "/bin/bash", "--password", "*", "ann")
