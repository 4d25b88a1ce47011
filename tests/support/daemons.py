"""The foreground daemons of a real system, in a folder of their own."""

import getpass
import socket
import subprocess
from contextlib import ExitStack, suppress

import psutil

USER = getpass.getuser()


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


class Daemons:
    def __init__(self, folder, environment):
        self.folder = folder
        self.environment = environment
        self.running = {}

    def start(self, name, *command):
        with (self.folder / f"{name}.log").open("ab") as log:
            self.running[name] = psutil.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=self.environment, cwd=self.folder
            )

    def processes(self):
        return [each for daemon in self.running.values() for each in (daemon, *daemon.children(recursive=True))]

    def stop(self, name):
        """As an administrator would."""
        self.running[name].terminate()
        self.running.pop(name).wait(30)

    def kill(self):
        processes = self.processes()
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        while self.running:
            self.running.popitem()[1].wait()

    def run(self, *command, check=True, **options):
        """One of the system's tools; gives what it printed."""
        done = subprocess.run(command, capture_output=True, text=True, env=self.environment, cwd=self.folder, **options)
        assert not (check and done.returncode), done
        return done.stdout
