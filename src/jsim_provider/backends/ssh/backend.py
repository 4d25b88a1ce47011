"""The SSH backend: which host a job goes to."""

import time
from collections.abc import Sequence
from importlib.util import find_spec

from typing_extensions import override

from jsim_provider.backends.protocol import BackendContext, Order
from jsim_provider.backends.remote import RemoteAttempt, RemoteBackend, cancel, queue_options
from jsim_provider.backends.script import SCRIPT_FEATURES
from jsim_provider.backends.ssh.attempt import SshAttempt
from jsim_provider.backends.ssh.host import Host, Session
from jsim_provider.batch.job import Job
from jsim_provider.batch.matching import Fit, HostFacts, judge, rank_hosts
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
    if named is None:
        return list(config.hosts.ssh)
    return list(dict.fromkeys(name.strip() for name in named.split(",")))


class SshBackend(RemoteBackend):
    """Gives each job the best host that suits it and has free slots."""

    description = "Processes on other hosts, over SSH"
    features = features_offered_by(Backends.SSH) | SCRIPT_FEATURES | {"requirements"}

    def __init__(self, context: BackendContext) -> None:
        super().__init__(context)
        if find_spec("asyncssh") is None:  # it is slow to import, so that waits for the first connection
            raise ImportError("it needs asyncssh, which `pip install 'jsim-provider[ssh]'` adds")
        self.hosts = {name: Host(name, settings, context) for name, settings in context.config.hosts.ssh.items()}

    @override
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
            owner = own_name()
            if accounts and owner not in accounts:
                owner = next(iter(accounts))
            host.session(owner)

    @override
    def check(self, spec: JobSpec, owner: str, queue: Queue) -> None:
        hosts = self._eligible(spec, owner, queue)
        if spec.sweep is None and spec.requirements:
            verdicts = [host.facts and judge(spec, host.facts, time.time()) for host in hosts]
            if all(verdict and verdict.fit is Fit.NEVER for verdict in verdicts):
                raise RefusedError(f"The job can never run: {'; '.join(each.reason for each in verdicts if each)}")

    @override
    def host_facts(self, spec: JobSpec, owner: str, queue: Queue) -> list[HostFacts]:
        return [host.facts for host in self._eligible(spec, owner, queue) if host.facts and not host.problem]

    def _eligible(self, spec: JobSpec, owner: str, queue: Queue) -> list[Host]:
        """Never empty."""
        hosts = [self.hosts[name] for name in host_names(queue, self.context.config) if name in self.hosts]
        hosts = [host for host in hosts if host.admits(owner)]
        if not hosts:
            raise DeniedError(f"{owner} has no account on any host of queue {queue.name!r} (hosts.ssh.NAME.accounts)")
        most = max(host.settings.slots for host in hosts)
        if most < spec.cpus:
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
        suitable = rank_hosts(job.spec, facts, now)
        if suitable:
            return [self.hosts[each.name] for each in suitable]
        return "; ".join(_why_not(job, session, now) for session in sessions)

    @override
    def obstacle(self, job: Job, queue: Queue) -> str | None:
        try:
            choice = self._choice(job, queue)
        except JsimError:
            return None  # the launch will fail with it
        if isinstance(choice, str):
            return choice
        return None

    @override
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
        if job.where is None or job.where.host is None:
            return None
        return self.hosts.get(job.where.host)

    @override
    async def recover(self, started: Sequence[Order]) -> None:
        for order in started:
            host = self._host_of(order.job)
            if host:
                host.taken += _slots(order.job, host)
        await super().recover(started)
        self._greet()

    @override
    def check_wall_change(self, order: Order) -> None:
        if order.spec.warning_signal:
            raise RefusedError(f"The time of job {order.job.id}'s warning signal is set, so its wall time can't change")

    @override
    def set_wall_limit(self, order: Order) -> None:
        attempt = self.attempts.get(order.job.id)
        if isinstance(attempt, SshAttempt):
            attempt.set_wall_limit(order)

    @override
    def follow(self, order: Order, is_new: bool) -> RemoteAttempt:
        job = order.job
        if job.where is None or job.where.host is None:
            self._choice(job, order.queue)  # raises the reason, if that still holds
            raise RefusedError("no host took it")
        name = job.where.host
        if name not in self.hosts:
            raise RefusedError(f"the host {name} is no longer configured")
        return SshAttempt(order, self.hosts[name].session(job.owner), is_new)

    @override
    def forget(self, job: Job) -> None:
        super().forget(job)
        host = self._host_of(job)
        if host:
            host.taken -= _slots(job, host)
            self.listener.has_room()

    @override
    async def close(self) -> None:
        await super().close()
        await cancel([each.task for host in self.hosts.values() for each in host.sessions.values() if each.task])


def _slots(job: Job, host: Host) -> int:
    if job.spec.exclusive:
        return host.settings.slots
    return job.spec.cpus


def _why_not(job: Job, session: Session, now: float) -> str:
    host = session.host
    if host.facts and session.agent:
        return judge(job.spec, host.facts, now).reason
    return f"{host.name}: {session.problem}"
