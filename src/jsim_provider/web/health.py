"""Whether each backend can be reached, for the console and the metrics alike."""

from jsim_provider.batch.job import State
from jsim_provider.engine.engine import Engine


def backend_health(engine: Engine) -> dict[str, bool]:
    """Of the backends that queues name. One is down while the state of any of its jobs is unknown."""
    cut_off = {queue for state, queue, _ in engine.listing.sizes() if state is State.UNKNOWN}
    queues = [view.settings for view in engine.queues.all()]
    return {queue.backend: True for queue in queues} | {each.backend: False for each in queues if each.name in cut_off}
