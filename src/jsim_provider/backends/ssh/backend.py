"""The SSH backend: which host a job goes to."""

import time
from collections.abc import Sequence
from importlib.util import find_spec

from jsim_provider.backends.protocol import BackendContext, Order
from jsim_provider.backends.remote import RemoteAttempt, RemoteBackend, cancel, queue_options
from jsim_provider.backends.script import SCRIPT_FEATURES
from jsim_provider.backends.ssh.attempt import SshAttempt
from jsim_provider.backends.ssh.host import Host
from jsim_provider.batch.job import Job
from jsim_provider.batch.matching import Fit, judge, rank_hosts
from jsim_provider.batch.placement import Busy
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.spec import JobSpec
from jsim_provider.config import Config
from jsim_provider.errors import DeniedError, InvalidError, JsimError, RefusedError
from jsim_provider.host.unix_users import own_name
from jsim_provider.options.declaration import Backends
from jsim_provider.options.lookup import features_offered_by

SSH = "ssh"


def host_names(queue: Queue, config: Config) -> list[str]:
    """Of a queue of this backend. All that are configured, unless it names some."""
    named = queue_options(queue, ["hosts"]).get("hosts")
    return list(config.hosts.ssh if named is None else dict.fromkeys(name.strip() for name in named.split(",")))


class SshBackend(RemoteBackend):
    description = "Processes on other hosts, over SSH"
    features = features_offered_by(Backends.SSH) | SCRIPT_FEATURES | {"requirements"}

    def __init__(self, context: BackendContext) -> None:
        super().__init__(context)
        if find_spec("asyncssh") is None:  # it is slow to import, so that waits for the first connection
            raise ImportError("it needs asyncssh, which `pip install 'jsim-provider[ssh]'` adds")
        self.hosts = {name: Host(name, settings, context) for name, settings in context.config.hosts.ssh.items()}

    def check_queue(self, queue: Queue) -> None:
        names = host_names(queue, self.context.config)
        if not self.hosts:
            raise InvalidError("No SSH host is configured; add a section [hosts.ssh.NAME] to the configuration")
        for name in names:
            if name not in self.hosts:
                raise InvalidError(f"There is no SSH host {name[:80]!r}; there are {', '.join(self.hosts)}")
        self._greet()

    def _greet(self) -> None:
        """Connect before any job needs it, so that the model shows each host."""
        for host in self.hosts.values():
            accounts = host.settings.accounts
            host.session(own_name() if own_name() in accounts else next(iter(accounts), own_name()))

    def check(self, spec: JobSpec, owner: str, queue: Queue) -> None:
        hosts = self._eligible(spec, owner, queue)
        if spec.sweep is None and spec.requirements:
            verdicts = [host.facts and judge(spec, host.facts, time.time()) for host in hosts]
            if all(verdict and verdict.fit is Fit.NEVER for verdict in verdicts):
                raise RefusedError(f"The job can never run: {'; '.join(each.reason for each in verdicts if each)}")

    def _eligible(self, spec: JobSpec, owner: str, queue: Queue) -> list[Host]:
        """Never empty."""
        hosts = [self.hosts[name] for name in host_names(queue, self.context.config) if name in self.hosts]
        if not (hosts := [host for host in hosts if host.admits(owner)]):
            raise DeniedError(f"{owner} has no account on any host of queue {queue.name!r} (hosts.ssh.NAME.accounts)")
        if (most := max(host.settings.slots for host in hosts)) < spec.cpus:
            raise RefusedError(
                f"The job can never run: it asks for {spec.cpus} CPUs, and no host has over {most} slots"
            )
        return [host for host in hosts if host.settings.slots >= spec.cpus]

    def _choice(self, job: Job, queue: Queue) -> list[Host] | str:
        """The hosts that could run it now if they had room, best first; or why there is none."""
        hosts = self._eligible(job.spec, job.owner, queue)
        sessions = [host.session(job.owner) for host in hosts]
        # Otherwise one user's bad key would hold up the whole queue.
        if all(session.is_refused for session in sessions):
            raise DeniedError("; ".join(f"{each.host.name}: {each.problem}" for each in sessions))
        emptiest_first = sorted(hosts, key=lambda host: host.taken / host.settings.slots)
        facts = [host.facts for host in emptiest_first if host.facts and host.sessions[job.owner].agent]
        now = time.time()
        return [self.hosts[each.name] for each in rank_hosts(job.spec, facts, now)] or "; ".join(
            judge(job.spec, host.facts, now).reason
            if host.facts and session.agent
            else f"{host.name}: {session.problem}"
            for host, session in zip(hosts, sessions, strict=True)
        )

    def obstacle(self, job: Job, queue: Queue) -> str | None:
        try:
            choice = self._choice(job, queue)
        except JsimError:
            return None  # the launch will fail with it
        return choice if isinstance(choice, str) else None

    def reserve(self, job: Job, queue: Queue) -> str | Busy | None:
        try:
            choice = self._choice(job, queue)
        except JsimError:
            return None
        if isinstance(choice, str):
            return Busy(f"no host can be reached ({choice})", is_outage=True)
        for host in choice:
            if host.taken + _slots(job, host) <= host.settings.slots:
                host.taken += _slots(job, host)
                return host.name
        return Busy("the hosts that suit the next job have too few free slots")

    def _host_of(self, job: Job) -> Host | None:
        return self.hosts.get(job.where.host or "") if job.where else None

    async def recover(self, started: Sequence[Order]) -> None:
        for job, *_ in started:
            if host := self._host_of(job):
                host.taken += _slots(job, host)
        await super().recover(started)
        self._greet()

    def follow(self, order: Order, is_new: bool) -> RemoteAttempt:
        job = order.job
        name = job.where.host if job.where else None
        if name is None:
            self._choice(job, order.queue)
            raise RefusedError("no host took it")
        if name not in self.hosts:
            raise RefusedError(f"the host {name} is no longer configured")
        return SshAttempt(order, self.hosts[name].session(job.owner), is_new)

    def forget(self, job: Job) -> None:
        super().forget(job)
        if host := self._host_of(job):
            host.taken -= _slots(job, host)
            self.listener.has_room()

    async def close(self) -> None:
        await super().close()
        await cancel([each.task for host in self.hosts.values() for each in host.sessions.values() if each.task])


def _slots(job: Job, host: Host) -> int:
    return host.settings.slots if job.spec.exclusive else job.spec.cpus
