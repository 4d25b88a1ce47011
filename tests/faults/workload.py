"""Mixed work through every interface. Each job writes its own executions into a ledger."""

import random
import subprocess
import time
from contextlib import closing, suppress
from dataclasses import dataclass

import pywbem
import requests

from jsim_provider.client import Client, UnreachableError
from jsim_provider.errors import RefusedError
from support import BIN
from support.soap import Soap

CUT_OFF = (UnreachableError, pywbem.ConnectionError, requests.ConnectionError, requests.exceptions.ChunkedEncodingError)


@dataclass
class Task:
    token: str
    code: int
    script: str
    retries: int = 0
    count: int = 1
    is_silent: bool = False
    cancelled: bool = False
    job_ids: tuple[str, ...] = ()  # once acknowledged


class Worker:
    """Submits through one interface, and asks again with the same request ID when the server dies under it."""

    pause = 0.3

    def __init__(self, server, folder, seed):
        self.server, self.folder = server, folder
        self.name = type(self).__name__
        self.chance = random.Random(f"{seed} {self.name}")
        self.tasks = []

    def new_task(self):
        token, code = f"{self.name}-{len(self.tasks)}", self.chance.choice([0, 0, 0, 1, 7, 42])
        escape = self.chance.choice(["", "", "", "setsid sleep 600 &", "sleep 600 &"])
        script = (
            f"cd '{self.folder}'; echo {token} $JSIM_JOB_ID $PPID >> ledger; {escape} "
            f"sleep {self.chance.choice([0, 0, 0.05, 0.2, 0.6])}; echo {token}; exit {code}"
        )
        return Task(token, code, script)

    def work(self, done):
        while not done.wait(self.chance.uniform(0, 2 * self.pause)):
            self.tasks.append(task := self.new_task())
            while not task.job_ids and not done.is_set():
                try:
                    task.job_ids = tuple(self.submit(task))
                except CUT_OFF:
                    time.sleep(0.1)
            if task.job_ids:
                with suppress(*CUT_OFF):
                    self.meddle(task)

    def meddle(self, task):
        pass


class Python(Worker):
    pause = 0.1

    def new_task(self):
        task = super().new_task()
        task.retries, task.count = self.chance.choice([(0, 1), (0, 1), (0, 1), (1, 1), (0, 4)])
        return task

    def submit(self, task):
        options = {"array": f"1-{task.count}"} if task.count > 1 else {}
        options |= {"retries": task.retries, "retry_delay": 1} if task.retries else {}
        with Client(self.server.address) as client:
            return client.submit(["sh", "-c", task.script], request_id=task.token, **options).job_ids

    def meddle(self, task):
        action, job = self.chance.choice(["cancel", "hold", "", "", ""]), task.job_ids[0]
        with Client(self.server.address) as client, suppress(RefusedError):  # it may have finished
            if action == "cancel":
                task.cancelled = True
                client.cancel(job)
            elif action == "hold":
                # Each pair has one verb for a waiting job and one for a running job, and the other is refused.
                for verb in ("hold", "suspend"):
                    client.control(verb, job)
                time.sleep(0.05)
                for verb in ("release", "resume"):
                    client.control(verb, job)


class Bursts(Python):
    """Arrays of jobs so short that they are cleared to start between commits. Some are cancelled in shares."""

    pause = 0.3

    def new_task(self):
        token, code = f"{self.name}-{len(self.tasks)}", self.chance.choice([0, 3])
        script = f"cd '{self.folder}'; echo {token} $JSIM_JOB_ID $PPID >> ledger; exit {code}"
        return Task(token, code, script, count=self.chance.choice([200, 200, 700]), is_silent=True)

    def meddle(self, task):
        array = f"A{task.job_ids[0]}"
        with Client(self.server.address) as client, suppress(RefusedError):  # it may have finished
            if self.chance.random() < 0.3:
                time.sleep(0.1)
                task.cancelled = True
                client.cancel(array)
            client.wait(array, timeout=5)


class CommandLine(Worker):
    def submit(self, task):
        command = [BIN / "jsim", "submit", "--request-id", task.token, "--", "sh", "-c", task.script]
        done = subprocess.run(command, capture_output=True, text=True, env=self.server.environment)
        assert "Traceback" not in done.stderr, done.stderr
        if done.returncode:
            raise UnreachableError(done.stderr)
        return done.stdout.split()


class Pywbem(Worker):
    def submit(self, task):
        url, user, password, _ = self.server.address
        with closing(pywbem.WBEMConnection(url, (user, password))) as wbem:
            wbem.session.trust_env = False
            (service,) = wbem.EnumerateInstanceNames("JSIM_BatchService")
            terms = {"Executable": "sh", "Arguments": ["-c", task.script], "RequestID": task.token}
            return [wbem.InvokeMethod("SubmitJob", service, **terms)[1]["JobID"]]


class WebService(Worker):
    soap = None

    def submit(self, task):
        if self.soap is None or not self.soap.url.startswith(f"{self.server.address.url}/"):
            self.soap = Soap(self.server)
        return [self.soap.shell(task.script, requestID=task.token).jobURI.rpartition(":")[2]]


WORKERS = (Python, Bursts, CommandLine, Pywbem, WebService)
