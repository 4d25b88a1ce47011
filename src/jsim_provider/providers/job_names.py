"""A listing of jobs' names or paths. The store has their keys in columns, so no job is loaded or rendered."""

from jsim_provider.batch.job import Job
from jsim_provider.cim.provider import Provider
from jsim_provider.cimxml.columns import ALL_ROWS, Column, render, write_rows
from jsim_provider.cimxml.instances import Shape, Slot, layout
from jsim_provider.engine import Block


def write_names(provider: Provider[Job], block: Block, shape: Shape) -> tuple[list[int], list[bytes]]:
    """The IDs of the block's wanted jobs, and the XML of each in a form without properties. No key is private."""
    ids, queues = block.keys()
    if not ids:
        return [], []
    parts = layout(provider, shape)
    (queue_slot,) = [part for part in parts if isinstance(part, Slot) and part.name == "key QueueName"]
    columns = {"key JobID": Column.of_numbers(ids), "key QueueName": render(queue_slot, queues)}
    return ids, list(write_rows(parts, columns, ALL_ROWS[: len(ids)]))
