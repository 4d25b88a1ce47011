"""The backends by name: ours, and those that other packages register. Each is made when first needed."""

import grp
import logging
import os
import pkgutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from importlib.metadata import entry_points
from typing import Protocol, cast

from msgspec.structs import replace
from typing_extensions import override

from jsim_provider.backends.features import remedy_for, required_features
from jsim_provider.backends.missing import MissingBackend
from jsim_provider.backends.protocol import Backend, BackendContext, Listener, Order
from jsim_provider.backends.reserved_variables import check_variables
from jsim_provider.backends.tasks import fault_in_words
from jsim_provider.batch.admission import check_files, check_spec, check_strings
from jsim_provider.batch.expansion import job_spec
from jsim_provider.batch.features import is_uniform
from jsim_provider.batch.job import Job
from jsim_provider.batch.network import job_rules
from jsim_provider.batch.output_names import with_output_names
from jsim_provider.batch.placement import Busy
from jsim_provider.batch.queue import FORWARD, Queue
from jsim_provider.batch.site import Site, is_plain, resolve
from jsim_provider.batch.spec import JobSpec
from jsim_provider.config import Config
from jsim_provider.errors import DeniedError, InvalidError, JsimError, RefusedError, UnsupportedError
from jsim_provider.host.unix_users import unix_user
from jsim_provider.staging.backend import StagedBackend
from jsim_provider.staging.staging import Staging
from jsim_provider.state_folder import StateFolder

logger = logging.getLogger(__name__)

ENTRY_POINT_GROUP = "jsim.backends"
_BUILT_IN = {
    "local": "jsim_provider.backends.local.backend:LocalBackend",
    "slurm": "jsim_provider.backends.slurm.backend:SlurmBackend",
    "htcondor": "jsim_provider.backends.htcondor.backend:HtcondorBackend",
    "gridengine": "jsim_provider.backends.gridengine.backend:GridEngineBackend",
    "lsf": "jsim_provider.backends.lsf.backend:LsfBackend",
    "ssh": "jsim_provider.backends.ssh.backend:SshBackend",
    "forward": "jsim_provider.backends.forward.backend:ForwardBackend",
}


class BackendCatalog(Protocol):
    """What interfaces may know of the backends."""

    @property
    def names(self) -> list[str]:
        """Of those that are installed, and of those that a queue names and that are missing."""

    def require(self, name: str) -> Backend:
        """Raises UnsupportedError if it is missing or can't be loaded."""

    def __getitem__(self, name: str) -> Backend:
        """As `require`, but a stand-in will do for one that a queue names."""

    def substitute(self, make: Callable[[BackendContext], Backend]) -> None:
        """Before the engine starts: put another backend, with no staging, in the place of every one."""


class Backends(BackendCatalog):
    """Loads backends, checks jobs against them, and launches jobs on them. It is also the batch system's Hosts."""

    credential_of: Callable[[Job], tuple[bytes, ...]]  # as variables; given by the accounts

    def __init__(self, listener: Listener, folder: StateFolder, config: Config) -> None:
        self._listener = listener
        self._folder = folder
        self._config = config
        self._loaded: dict[str, Backend] = {}
        self.missing: dict[str, str] = {}  # what is to be done about each that has a stand-in
        self._causes: dict[str, str] = {}
        self._last_checked: tuple[object, object] = None, None
        self.staging = Staging(folder, config)

    @cached_property
    def available(self) -> dict[str, str]:
        """Each installed backend's class, as `module:Class`, by its name."""
        return {each.name: each.value for each in entry_points(group=ENTRY_POINT_GROUP)} | _BUILT_IN

    @property
    @override
    def names(self) -> list[str]:
        return list(self.available | self.missing)

    def __iter__(self) -> Iterator[Backend]:
        """Those in use."""
        return iter(list(self._loaded.values()))

    def __getitem__(self, name: str) -> Backend:
        if name not in self._loaded:
            source = _BUILT_IN.get(name) or self.available.get(name)
            if source is None:
                raise UnsupportedError(
                    f"There is no backend {name[:80]!r}; there are {', '.join(sorted(self.available))}", field="backend"
                )
            try:
                staged = StagedBackend(pkgutil.resolve_name(source), self._context(name), self.staging)
            except Exception as error:  # anyone's code has run
                raise UnsupportedError(f"The backend {name!r} can't be loaded: {error}", field="backend") from error
            self._loaded[name] = cast(Backend, staged)
        return self._loaded[name]

    @override
    def substitute(self, make: Callable[[BackendContext], Backend]) -> None:
        self._loaded = {name: make(self._context(name)) for name in self.available}

    def _context(self, name: str) -> BackendContext:
        return BackendContext(name, self._listener, self._folder, self._config)

    def load_or_stand_in(self, name: str) -> None:
        """For one that a stored queue names. The server does not start without the local one."""
        try:
            self[name]
        except UnsupportedError as error:
            if name == "local":
                raise
            remedy = "install it and restart the server, or give the queue another backend"
            problem = f"the backend {name!r} is missing; {remedy}"
            self.missing[name] = problem
            self._causes[name] = f"{error}. Queues that use it wait: {remedy}"
            self._loaded[name] = MissingBackend(self._context(name), problem)
            logger.warning("%s", self._causes[name])

    @override
    def require(self, name: str) -> Backend:
        if name in self._causes:
            raise UnsupportedError(self._causes[name], field="backend")
        return self[name]

    def check(self, spec: JobSpec, owner: str, queue: Queue) -> None:
        """Refuse a job that the queue's backend could never run. May raise NotYetKnownError."""
        if spec.lines and spec.array:  # as for a sweep, the first job speaks for all
            spec = job_spec(spec, spec.array.first)
        backend = self.require(queue.backend)
        spec = self._checked(spec, owner, queue)
        if spec.executable:
            backend.check(spec, owner, queue)

    def check_variables(self, spec: JobSpec, queue: Queue) -> None:
        """For what a user asks for now. A recurring job's runs are not refused when its backend has changed since."""
        check_variables(spec, self[queue.backend].own_variables(spec))

    def check_transfers(self, spec: JobSpec, queue: Queue) -> None:
        """Refuse transfers that are unsound, or that the queue's backend can't make."""
        check_spec(spec)
        self.require(queue.backend)
        self._check_features(JobSpec(executable=b"", transfers=spec.transfers), queue)

    def resolved(self, spec: JobSpec, owner: str) -> JobSpec:
        """The job with the site's names looked up."""
        if is_plain(spec):
            return spec
        site, home = self._config.site, os.fsdecode(unix_user(owner).home)
        return resolve(spec, Site(site.applications, site.launchers, {"HOME": home} | site.file_systems))

    def _checked(self, spec: JobSpec, owner: str, queue: Queue) -> JobSpec:
        if not is_plain(spec):
            _check_identity(spec, owner)
            spec = self.resolved(spec, owner)
            check_spec(spec)
        self._check_features(spec, queue)
        check_files(spec)
        if spec.on_end is not None:
            self._check_end_command(spec, queue)
        return spec

    def _check_end_command(self, spec: JobSpec, queue: Queue) -> None:
        if not self._config.jobs.on_end_time:
            raise UnsupportedError("This server runs no commands at the end of jobs (jobs.on_end_time)", field="on_end")
        if not spec.on_end or b"\0" in spec.on_end:
            raise InvalidError("The command for the job's end is empty, or holds a NUL", field="on_end")
        if job_rules(spec.network, queue) is not None:
            raise RefusedError("The command for a job's end would run outside the job's firewall", field="on_end")

    def _check_features(self, spec: JobSpec, queue: Queue) -> None:
        if spec is self._last_checked[0] and queue is self._last_checked[1]:
            return  # as for each job of an array
        features = self[queue.backend].features
        missing = [name for name in required_features(spec, queue) if name not in features]
        if missing:
            lacking = ", ".join(missing) + remedy_for(missing, features)
            raise UnsupportedError(
                f"The backend {queue.backend!r} of queue {queue.name!r} lacks: {lacking}", field="queue"
            )
        self._last_checked = spec, queue

    def order(self, job: Job, queue: Queue) -> Order:
        """For a job that has started, which a change of the site's tables must not keep from being adopted."""
        try:
            return Order(job, with_output_names(self.resolved(job.spec, job.owner), job), queue)
        except JsimError:
            return Order(job, job.spec, queue)

    def order_to_launch(self, job: Job, queue: Queue) -> Order:
        """Raises a JsimError if the job can't start. The queue may have changed since the job was checked."""
        spec = job.spec
        # Admission saw only one job of these.
        if job.submission.spec.sweep:
            check_spec(spec)
        elif job.submission.spec.lines:
            check_strings(spec)
        spec = with_output_names(self._checked(spec, job.owner, queue), job)
        if spec.delegation and queue.backend != FORWARD:  # that job gets its site's credential, and none of ours
            spec = replace(spec, environment=(*spec.environment, *self.credential_of(job)))
        return Order(job, spec, queue)

    def launch(self, job: Job, queue: Queue) -> str | None:
        """Why it could not start, if that is known at once."""
        try:
            self[queue.backend].launch(self.order_to_launch(job, queue))
        except JsimError as error:
            return str(error)
        except Exception as error:  # whatever it is, the job must not stay running for ever
            logger.exception("Job %d could not be launched", job.id)
            return fault_in_words(error)
        return None

    def obstacle(self, job: Job, queue: Queue) -> str | None:
        """Why no host of the queue's backend meets the job's requirements now; None if one does."""
        return self[queue.backend].obstacle(job, queue)

    def reserve(self, job: Job, queue: Queue) -> str | Busy | None:
        """Have the queue's backend choose a host for the job, or say why it takes none now."""
        return self[queue.backend].reserve(job, queue)

    def takes_whole(self, spec: JobSpec, queue: Queue) -> bool:
        """Whether the queue's backend can launch this array by one instruction, which skips `launch` for each job."""
        return self[queue.backend].takes_arrays_whole and is_uniform(spec)


def _check_identity(spec: JobSpec, owner: str) -> None:
    if spec.user_name not in (None, owner):
        raise DeniedError(f"UserName is {spec.user_name!r}, but a job runs only as its owner, {owner}")
    if spec.group_name is not None:
        with suppress(KeyError, ValueError):
            if grp.getgrnam(spec.group_name).gr_gid == unix_user(owner).gid:
                return
        raise DeniedError(f"GroupName is {spec.group_name!r}, but a job runs only in the login group of {owner}")
