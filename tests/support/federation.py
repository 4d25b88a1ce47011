"""Two Slurm clusters in a federation, on loopback, with accounting and preemption. Each has one CPU."""

import os

from support import eventually, program
from support.daemons import USER, Daemons, free_ports
from support.slurm_sides import HOST, SHARED_SETTINGS, start_accounting

_CLUSTER = """
ClusterName={name}
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdUser={user}
StateSaveLocation={folder}/{name}.state
SlurmctldPidFile={folder}/{name}.pid
SlurmdPidFile={folder}/{name}.node.pid
SlurmdSpoolDir={folder}/{name}.spool
SlurmdParameters=config_overrides
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePort={accounting_port}
AccountingStoragePass={folder}/munge.socket
ProctrackType=proctrack/linuxproc
MailProg=/bin/true
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=2
ReturnToService=2
NodeName={name}1 NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[1]} CPUs=1
PartitionName=DEFAULT Nodes={name}1
PartitionName=regular Default=YES
PartitionName=urgent PriorityTier=2
PartitionName=at_home State={at_home}
PartitionName=abroad State={abroad}
"""


class Federation:
    """Its tools, and the server that has its `config`, talk to the cluster `home`. The other is `abroad`."""

    def __init__(self, folder):
        self.folder = folder
        self.clusters = {
            name: Daemons(folder, {"PATH": os.environ["PATH"], "SLURM_CONF": f"{folder}/{name}.conf"})
            for name in ("home", "abroad")
        }
        self.home = self.clusters["home"]
        self.home.environment["MYSQL_UNIX_PORT"] = f"{folder}/mariadb.socket"
        self.run = self.home.run
        self.config = (
            f'[clusters]\nspool = "{folder}/spool"\npoll = "0.2s"\nfile_delay = "1s"\n'
            f'[clusters.slurm]\nconfiguration = "{folder}/home.conf"\n'
        )

    def start(self):
        accounting_port, *ports = free_ports(5)
        settings = {"folder": self.folder, "host": HOST, "user": USER, "accounting_port": accounting_port}
        home = {"name": "home", "ports": ports[:2], "at_home": "UP", "abroad": "DOWN"}
        abroad = {"name": "abroad", "ports": ports[2:], "at_home": "DOWN", "abroad": "UP"}
        for own in (home, abroad):
            (self.folder / f"{own['name']}.conf").write_text((SHARED_SETTINGS + _CLUSTER).format(**settings, **own))
        start_accounting(self.folder, self.home, accounting_port)
        for name in self.clusters:
            self.run("sacctmgr", "-i", "add", "cluster", name)
        for name, cluster in self.clusters.items():
            cluster.start(f"{name}-controller", program("slurmctld"), "-D")
            cluster.start(f"{name}-node", program("slurmd"), "-D", "-N", f"{name}1")
            eventually(lambda: cluster.run("sinfo", "-hp", "regular", "-o", "%T", check=False) == "idle\n", 60)  # noqa: B023
        self.run("sacctmgr", "-i", "add", "federation", "both", "clusters=home,abroad")
        for cluster in self.clusters.values():
            eventually(lambda: "Yes/Yes Synced:Yes" in cluster.run("scontrol", "show", "federation"))  # noqa: B023

    def stop(self):
        for cluster in self.clusters.values():
            cluster.kill()
