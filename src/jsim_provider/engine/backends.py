"""The backends by name: ours, and those that other packages register. Each is made when first needed."""

import pkgutil
from collections.abc import Iterator
from functools import cached_property
from importlib.metadata import entry_points

from jsim_provider.backends.features import required_features
from jsim_provider.backends.protocol import Backend, BackendContext, Listener, Order
from jsim_provider.batch.job import Job
from jsim_provider.batch.placement import Busy
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.spec import JobSpec
from jsim_provider.config import Config
from jsim_provider.errors import JsimError, UnsupportedError
from jsim_provider.state_folder import StateFolder

ENTRY_POINT_GROUP = "jsim.backends"
_BUILT_IN = {
    "local": "jsim_provider.backends.local.backend:LocalBackend",
    "slurm": "jsim_provider.backends.slurm.backend:SlurmBackend",
    "htcondor": "jsim_provider.backends.htcondor.backend:HtcondorBackend",
    "ssh": "jsim_provider.backends.ssh.backend:SshBackend",
    "forward": "jsim_provider.backends.forward.backend:ForwardBackend",
}


class Backends:
    def __init__(self, listener: Listener, folder: StateFolder, config: Config) -> None:
        self._listener = listener
        self._folder = folder
        self._config = config
        self._loaded: dict[str, Backend] = {}

    @cached_property
    def available(self) -> dict[str, str]:
        return {each.name: each.value for each in entry_points(group=ENTRY_POINT_GROUP)} | _BUILT_IN

    def __iter__(self) -> Iterator[Backend]:
        """Those in use."""
        return iter(list(self._loaded.values()))

    def __getitem__(self, name: str) -> Backend:
        if name not in self._loaded:
            source = _BUILT_IN.get(name) or self.available.get(name)
            if source is None:
                raise UnsupportedError(
                    f"There is no backend {name[:80]!r}; there are {', '.join(sorted(self.available))}"
                )
            try:
                factory = pkgutil.resolve_name(source)
            except ImportError as error:
                raise UnsupportedError(f"The backend {name!r} can't be loaded: {error}") from error
            self._loaded[name] = factory(BackendContext(name, self._listener, self._folder, self._config))
        return self._loaded[name]

    def check(self, spec: JobSpec, owner: str, queue: Queue) -> None:
        """Refuse a job that the queue's backend could never run."""
        self._check_features(spec, queue)
        self[queue.backend].check(spec, owner, queue)

    def _check_features(self, spec: JobSpec, queue: Queue) -> None:
        features = self[queue.backend].features
        if missing := [name for name in required_features(spec, queue) if name not in features]:
            raise UnsupportedError(f"The backend {queue.backend!r} of queue {queue.name!r} lacks: {', '.join(missing)}")

    def order(self, job: Job, queue: Queue) -> Order:
        return Order(job, job.spec, queue)

    def launch(self, job: Job, queue: Queue) -> str | None:
        """Why it could not start, if that is known at once. The queue may have changed since the job was checked."""
        try:
            self._check_features(job.spec, queue)
            self[queue.backend].launch(self.order(job, queue))
        except JsimError as error:
            return str(error)
        return None

    def obstacle(self, job: Job, queue: Queue) -> str | None:
        return self[queue.backend].obstacle(job, queue)

    def reserve(self, job: Job, queue: Queue) -> str | Busy | None:
        return self[queue.backend].reserve(job, queue)
