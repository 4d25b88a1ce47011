"""Whether each backend can be reached, for the console and the metrics alike."""

from jsim_provider.batch.job import State
from jsim_provider.engine import Engine


def backend_health(engine: Engine) -> dict[str, bool]:
    """Whether each backend that a queue names is up: it is installed, and the state of all its jobs is known."""
    cut_off_queues = {queue for state, queue, _ in engine.jobs.counts() if state is State.UNKNOWN}
    is_up: dict[str, bool] = {}
    for view in engine.queues.all():
        backend = view.settings.backend
        is_up.setdefault(backend, True)
        if view.lacks_backend or view.settings.name in cut_off_queues:
            is_up[backend] = False
    return is_up
