"""Listings that show only jobs' keys. The store has those in columns, so no job is loaded or rendered."""

from collections.abc import Callable, Mapping
from typing import Any

from jsim_provider.batch.job import Job
from jsim_provider.cim.association import Association
from jsim_provider.cim.provider import Provider
from jsim_provider.cimxml.columns import ALL_ROWS, Column, render, write_rows
from jsim_provider.cimxml.instances import Form, Shape, Slot, layout
from jsim_provider.engine import Block

Written = tuple[list[int], list[bytes]]  # the IDs of a block's wanted jobs, and the XML of each


def write_names(provider: Provider[Job], block: Block, shape: Shape) -> Written | None:
    """None for a form with properties. No key is private."""
    if shape.form.has_properties:
        return None
    ids, queues = block.keys()
    if not ids:
        return [], []
    parts = layout(provider, shape)
    return ids, list(write_rows(parts, _key_columns(parts, ids, queues), ALL_ROWS[: len(ids)]))


def write_links(
    association: Association, first: Any, by_job_id: Mapping[str, Callable[[int], Any]], block: Block, shape: Shape
) -> Written | None:
    """The instances that join one element to the block's jobs. `by_job_id` has their properties beside the two ends.

    None if the shape shows any other property that varies.
    """
    ids, queues = block.keys()
    if not ids:
        return [], []
    first_role, job_role = association.roles
    job_reference = layout(association.ends[1], Shape(Form.REFERENCE))
    columns = _key_columns(job_reference, ids, queues)
    parts: list[bytes | Slot] = []
    for part in layout(association, shape):
        if isinstance(part, bytes):
            parts.append(part)
        elif part.name in (first_role, f"key {first_role}"):
            parts.append(part.to_xml(part.read((first, None))).encode())
        elif part.name in (job_role, f"key {job_role}"):
            parts += job_reference
        elif part.name in by_job_id:
            columns[part.name] = render(part, list(map(by_job_id[part.name], ids)))
            parts.append(part)
        else:
            return None
    return ids, list(write_rows(parts, columns, ALL_ROWS[: len(ids)]))


def _key_columns(parts: tuple[bytes | Slot, ...], ids: list[int], queues: list[str]) -> dict[str, Column]:
    (queue_slot,) = [part for part in parts if isinstance(part, Slot) and part.name == "key QueueName"]
    return {"key JobID": Column.of_numbers(ids), "key QueueName": render(queue_slot, queues)}
