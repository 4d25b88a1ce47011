"""A backend's own tasks, none of which dies unseen."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any

from jsim_provider.errors import JsimError, described

logger = logging.getLogger(__name__)


def start_task(work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    """A task whose failure is logged at once. asyncio alone says nothing for as long as anyone refers to the task."""
    task = asyncio.create_task(work)
    task.add_done_callback(_log_failure)
    return task


def _log_failure(task: asyncio.Task[None]) -> None:
    if not task.cancelled() and task.exception():
        logger.error("A backend's task failed", exc_info=task.exception())


def fault_in_words(error: Exception) -> str:
    """For the status of a job that is held up by an error which its backend did not expect."""
    if isinstance(error, JsimError | OSError):
        return described(error)
    return f"an unexpected {type(error).__name__}, which is in the server's log"
