"""A Slurm cluster of two nodes on loopback."""

import os
import socket

from support import eventually, program
from support.backends import BaseSystem
from support.daemons import USER, Daemons, free_ports

# It needs no cgroups, and starts each job at once.
SCHEDULING = """
ProctrackType=proctrack/linuxproc
MailProg=/bin/true
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
"""
_CONFIGURATION = """
ClusterName=jsim
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmctldLogFile={folder}/controller.log
SlurmdPidFile={folder}/%n.pid
SlurmdSpoolDir={folder}/%n
SlurmdParameters=config_overrides
{scheduling}
MessageTimeout=3
# `sbatch --wait` must see a job end before it is forgotten. Up to this age it looks every 2 s, and above it less often.
MinJobAge=5
KillWait=2
ReturnToService=2
MaxJobCount=20000
MaxArraySize=10001
NodeName=n1 NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[1]} CPUs=2 RealMemory=1000
NodeName=n2 NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[2]} CPUs=2 RealMemory=1000
PartitionName=debug Nodes=n1,n2 Default=YES MaxTime=60
PartitionName=closed Nodes=n1,n2 State=DOWN
"""


class System(BaseSystem):
    def __init__(self, folder):
        super().__init__(folder)
        self.file = folder / "slurm.conf"
        self.controller_log = folder / "controller.log"
        self.daemons = Daemons(folder, {"PATH": os.environ["PATH"], "SLURM_CONF": str(self.file)})
        self.run = self.daemons.run
        self.config = (
            f'[clusters]\nspool = "{folder}/spool"\npoll = "0.2s"\nfile_delay = "1s"\n'
            f'[clusters.slurm]\nconfiguration = "{self.file}"\n'
        )

    def start(self):
        folder, host = self.folder, socket.gethostname().partition(".")[0]
        self.file.write_text(
            _CONFIGURATION.format(scheduling=SCHEDULING, folder=folder, host=host, user=USER, ports=free_ports(3))
        )
        self.run(program("mungekey"), f"--keyfile={folder}/munge.key")
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        self.daemons.start("munged", program("munged"), "--foreground", f"--socket={folder}/munge.socket", *files)
        eventually((folder / "munge.socket").exists)
        self.restore()
        for node in ("n1", "n2"):
            self.daemons.start(node, program("slurmd"), "-D", "-N", node)
        eventually(lambda: self.run("sinfo", "-h", "-p", "debug", "-o", "%D %T", check=False) == "2 idle\n", 60)

    def stop(self):
        self.daemons.kill()

    def create_queue(self, server, name, *options):
        server.client.create_queue(name, backend="slurm", backend_options=list(options))

    def interrupt(self):
        self.daemons.stop("slurmctld")

    def restore(self):
        self.daemons.start("slurmctld", program("slurmctld"), "-D")
        eventually(lambda: "UP" in self.run("scontrol", "ping", check=False))
        if "n1" in self.daemons.running:  # the nodes are unknown to it until they have registered again
            eventually(lambda: self.run("scontrol", "--oneliner", "show", "nodes").count(" OS=") == 2, 60)
