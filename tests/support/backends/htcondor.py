"""An HTCondor pool on loopback, from the folder that .ci/setup.d/htcondor.sh fills."""

import os
from contextlib import ExitStack, contextmanager
from pathlib import Path

from support import eventually, program
from support.accounts import unix_account
from support.backends import BaseSystem
from support.daemons import Daemons, free_ports

RELEASE = Path("/opt/jsim-htcondor/usr")
_CONFIGURATION = """
RELEASE_DIR = {release}
LIBEXEC = {release}/libexec/condor
LOCAL_DIR = {folder}
LOG = {folder}/log
LOCK = {folder}/log
RUN = {folder}/log
SPOOL = {folder}/queue
EXECUTE = {folder}/execute
LOCAL_DISK_LOCK_DIR = {folder}/locks
SEC_PASSWORD_DIRECTORY = {folder}/keys
SEC_TOKEN_SYSTEM_DIRECTORY = {folder}/tokens
SEC_TOKEN_POOL_SIGNING_KEY_FILE = {folder}/keys/POOL
CONDOR_IDS = {ids}
DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD
CONDOR_HOST = 127.0.0.1
COLLECTOR_HOST = 127.0.0.1:{port}
NETWORK_INTERFACE = 127.0.0.1
NETWORK_HOSTNAME = localhost
BIND_ALL_INTERFACES = False
ENABLE_IPV6 = False
USE_SHARED_PORT = False
CONDOR_DEVELOPERS = NONE
CONDOR_DEVELOPERS_COLLECTOR = NONE
MAIL = /bin/true
UID_DOMAIN = localhost
TRUST_UID_DOMAIN = True
SEC_DEFAULT_AUTHENTICATION = REQUIRED
SEC_DEFAULT_AUTHENTICATION_METHODS = FS
ALLOW_READ = *
ALLOW_WRITE = *
ALLOW_DAEMON = *
ALLOW_NEGOTIATOR = *
ALLOW_ADMINISTRATOR = *
BASE_CGROUP =
MOUNT_UNDER_SCRATCH =
ENABLE_KERNEL_TUNING = False
DISCARD_SESSION_KEYRING_ON_STARTUP = False
STARTD_DETECT_GPUS =
FILETRANSFER_PLUGINS =
STARTER_LIST = STARTER
RUNBENCHMARKS = False
NUM_CPUS = 4
MEMORY = 2000
NEGOTIATOR_INTERVAL = 1
NEGOTIATOR_CYCLE_DELAY = 1
NEGOTIATOR_MIN_INTERVAL = 1
SCHEDD_MIN_INTERVAL = 1
UPDATE_INTERVAL = 2
MASTER_BACKOFF_CONSTANT = 0
MASTER_BACKOFF_CEILING = 1
STARTER_INITIAL_UPDATE_INTERVAL = 1
STARTER_UPDATE_INTERVAL = 1
SHADOW_QUEUE_UPDATE_INTERVAL = 1
PID_SNAPSHOT_INTERVAL = 1
PERIODIC_EXPR_INTERVAL = 1
"""


class System(BaseSystem):
    def __init__(self, folder):
        super().__init__(folder)
        self.file = folder / "condor_config"
        path = f"{RELEASE}/bin:{RELEASE}/sbin:{os.environ['PATH']}"
        self.daemons = Daemons(folder, {"PATH": path, "CONDOR_CONFIG": str(self.file)})
        self.cleanup = ExitStack()
        self.run = self.daemons.run
        self.config = (
            f'[clusters]\nspool = "{folder}/spool"\npoll = "0.2s"\nfile_delay = "1s"\n'
            f'[clusters.htcondor]\nconfiguration = "{self.file}"\ntools = "{RELEASE}/bin"\n'
        )

    def start(self):
        master = program(f"{RELEASE}/sbin/condor_master")
        uid, gid = os.getuid(), os.getgid()
        if uid == 0:  # neither its daemons nor its jobs may belong to root
            uid = gid = 1
            self.account = self.cleanup.enter_context(unix_account())
        for name in ("log", "queue", "execute"):
            (self.folder / name).mkdir()
            os.chown(self.folder / name, uid, gid)
        settings = {"release": RELEASE, "folder": self.folder, "ids": f"{uid}.{gid}", "port": free_ports(1)[0]}
        self.file.write_text(_CONFIGURATION.format(**settings))
        self.daemons.start("master", master, "-f")
        eventually(lambda: self.run("condor_status", "-af", "Name", check=False), 60)
        eventually(lambda: self.run("condor_q", "-totals", check=False), 60)

    def stop(self):
        self.daemons.kill()
        self.cleanup.close()

    def create_queue(self, server, name, *options):
        server.client.create_queue(name, backend="htcondor", backend_options=list(options))

    @contextmanager
    def configured(self, name, value):
        """Gives the schedd another setting for a while."""

        def configure(text):
            self.file.write_text(text)
            self.run("condor_reconfig", "-schedd")
            eventually(lambda: self.run("condor_config_val", "-schedd", name) == self.run("condor_config_val", name))

        usual = self.file.read_text()
        try:
            configure(f"{usual}{name} = {value}\n")
            yield
        finally:
            configure(usual)

    def interrupt(self):
        """A fast or graceful shutdown would evict the jobs; after a crash the schedd finds them again."""
        master = self.daemons.running["master"]
        master.suspend()
        [schedd] = [each for each in master.children() if each.name() == "condor_schedd"]
        for process in (schedd, *schedd.children()):
            process.kill()

    def restore(self):
        self.daemons.running["master"].resume()
