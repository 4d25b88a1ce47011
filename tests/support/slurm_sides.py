"""Two sides on which a shell script can use Slurm's commands: a real Slurm with accounting, and jsim.

Both have one node, of this host's name and the same size, and two partitions. Their jobs' IDs have four digits.
"""

import os
import re
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from support import BIN, eventually, program
from support.backends.slurm import SCHEDULING
from support.daemons import USER, Daemons, free_ports
from support.servers import Server

HOST = socket.gethostname().partition(".")[0]
CPUS, MEGABYTES = 128, 64_000
FIRST_ID = 5001
_DEFAULT_PARTITION = "regular"  # Slurm reserves "default", which is as long

SHARED_SETTINGS = """
SlurmUser={user}
AuthInfo=socket={folder}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
"""
_SLURMDBD = """
DbdHost={host}
DbdAddr=127.0.0.1
DbdPort={port}
PidFile={folder}/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=localhost
"""
_SLURM = """
ClusterName=jsim
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdUser={user}
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmdSpoolDir={folder}/spool
SlurmdParameters=config_overrides
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePort={ports[2]}
AccountingStoragePass={folder}/munge.socket
AccountingStoreFlags=job_comment
{scheduling}
KillWait=2
ReturnToService=2
FirstJobId={first_id}
NodeName={host} NodeAddr=127.0.0.1 Port={ports[1]} CPUs={cpus} RealMemory={megabytes}
PartitionName={partition} Nodes={host} Default=YES
PartitionName=short Nodes={host} MaxTime=60
"""

# What every script may use. Slurm acts in its own time, so a script awaits each state before it looks.
_PRELUDE = """
exec 2>&1
await() { for _ in $(seq 300); do eval "$1" >/dev/null 2>&1 && return; sleep 0.2; done; echo "never: $1"; }
reaches() { await "[ \\"\\$(squeue -h -t all -j $1 -o %T | sort -u)\\" = $2 ]"; }
is_accounted() { rows=$(sacct -nP -j $1 -o End,JobName) && [[ $rows && $rows != *Unknown* && $rows != *allocation* ]]; }
ended() { await "is_accounted $1"; }
job() { sbatch --parsable "$@"; }
try() { "$@"; echo "exit $?"; }
quietly() { "$@" >/dev/null 2>complaint; echo "exit $? with $(test -s complaint && echo a || echo no) complaint"; }
"""


class Side:
    def __init__(self, folder, environment):
        self.folder = folder
        self.environment = environment

    def run(self, script):
        """What the script prints in a folder of its own, with IDs, times and that folder masked."""
        folder = tempfile.mkdtemp(dir=self.folder)
        done = subprocess.run(
            ["bash", "-c", _PRELUDE + script],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            env=self.environment,
            cwd=folder,
            text=True,
            timeout=150,
        )
        return masked(done.stdout.replace(folder, "FOLDER").replace(_DEFAULT_PARTITION, "default"))


def masked(printed):
    """Masks keep their width, and an ID gets the same letter wherever it stands."""
    # Slurm may not yet have heard that the step before has ended.
    printed = re.sub(r"srun: (Job \d+ step creation|Step created) .*\n", "", printed)
    printed = re.sub(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d", "YYYY-MM-DDThh:mm:ss", printed)
    printed = re.sub(r"\w{3} \w{3} \d\d \d\d:\d\d:\d\d \d{4}", "DATE", printed)
    printed = re.sub(r"\b00:00:[0-5]\d\b", "00:00:ss", printed)
    printed = re.sub(r"(?<=  )0:[0-5]\d\b(?= +(\d|UNLIMITED|[a-z]))", "0:ss", printed)  # but not an exit status
    letters = {}
    return re.sub(r"(?<!\d)5\d{3}(?!\d)", lambda id: letters.setdefault(id[0], f"JOB{chr(65 + len(letters))}"), printed)


@contextmanager
def _folder():
    """With a path that is short enough for sockets."""
    folder = Path(tempfile.mkdtemp(prefix="jsim-side-"))
    folder.chmod(0o755)
    try:
        yield folder
    finally:
        shutil.rmtree(folder)


def plain_environment(folder):
    return {"PATH": f"{BIN}:{os.defpath}", "HOME": str(folder), "USER": USER, "LANG": "C.UTF-8"}


@contextmanager
def real_slurm():
    with _folder() as folder:
        environment = plain_environment(folder) | {"SLURM_CONF": f"{folder}/slurm.conf"}
        daemons = Daemons(folder, environment | {"MYSQL_UNIX_PORT": f"{folder}/mariadb.socket"})
        try:
            _start_slurm(folder, daemons)
            yield Side(folder, environment)
        finally:
            daemons.kill()


def start_accounting(folder, daemons, port):
    """MUNGE, a database and slurmdbd. The daemons' SLURM_CONF must be written, and lie in the folder."""
    settings = folder / "slurmdbd.conf"
    settings.write_text((SHARED_SETTINGS + _SLURMDBD).format(folder=folder, host=HOST, user=USER, port=port))
    settings.chmod(0o600)
    daemons.run(program("mungekey"), f"--keyfile={folder}/munge.key")
    files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
    daemons.start("munged", program("munged"), "--foreground", f"--socket={folder}/munge.socket", *files)
    (folder / "database").mkdir()
    database = [f"--user={USER}", f"--datadir={folder}/database", f"--socket={folder}/mariadb.socket"]
    database += ["--skip-networking", "--skip-grant-tables", "--innodb-flush-log-at-trx-commit=0", "--debug-no-sync"]
    daemons.start("mariadbd", program("mariadbd"), "--no-defaults", *database)
    eventually(lambda: (folder / "munge.socket").exists() and (folder / "mariadb.socket").exists(), 60)

    daemons.start("slurmdbd", program("slurmdbd"), "-D")
    eventually(lambda: "Cluster" in daemons.run("sacctmgr", "list", "cluster", check=False), 60)


def _start_slurm(folder, daemons):
    settings = {"folder": folder, "host": HOST, "user": USER, "ports": free_ports(3), "first_id": FIRST_ID}
    settings |= {"cpus": CPUS, "megabytes": MEGABYTES, "partition": _DEFAULT_PARTITION, "scheduling": SCHEDULING}
    (folder / "slurm.conf").write_text((SHARED_SETTINGS + _SLURM).format(**settings))
    start_accounting(folder, daemons, settings["ports"][2])
    daemons.start("slurmctld", program("slurmctld"), "-D")
    daemons.start("slurmd", program("slurmd"), "-D")
    eventually(lambda: daemons.run("sinfo", "-h", "-o", "%T", check=False) == "idle\n", 60)


def with_our_commands(server, environment):
    """The environment after `eval "$(jsim slurm env)"`."""
    lines = server.jsim("slurm", "env").stdout
    path = subprocess.check_output(["sh", "-c", f'{lines}\nprintf %s "$PATH"'], env=environment, text=True)
    return environment | {"PATH": path}


@contextmanager
def jsim_as_slurm():
    with _folder() as folder:
        config = f'[jobs]\ngrace = "2s"\n[resources]\nmemory = "{MEGABYTES}M"\n'
        server = Server(folder / "state", slots=CPUS, config=config)
        try:
            client = server.start().client
            client.create_queue("short", max_wall_time=3600)
            client.delete(client.submit(["true"], array=f"1-{FIRST_ID - 1}", hold=True))
            yield Side(folder, with_our_commands(server, plain_environment(folder)))
        finally:
            server.close()
