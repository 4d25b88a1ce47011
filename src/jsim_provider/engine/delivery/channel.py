"""One destination's messages, from the commit that makes them to the listener's answer."""

import asyncio
import json
import logging
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import msgspec
from msgspec import Struct

from jsim_provider.engine.access import Caller, Role
from jsim_provider.engine.core import Core
from jsim_provider.engine.delivery.posting import DeliveryError, Post, Poster, RejectedError
from jsim_provider.wire.urls import is_confidential

logger = logging.getLogger(__name__)

TRIES_WHEN_REJECTED = 3
_FIRST_RETRY_SECONDS = 0.1
# Messages are stored in parcels, and so are their receipts: a statement for each would hold up the jobs' commits.
_PARCEL_BYTES = 256 * 1024
_RECEIPT_SECONDS = 0.1
_LAST_NUMBER = 2**63 - 1


def _encode(message: Callable[[], Any]) -> bytes:
    """One that can't be made is null, which keeps its number and is not sent."""
    try:
        data = message()
        try:
            return msgspec.json.encode(data)
        except UnicodeEncodeError:  # bytes that are not UTF-8, as surrogates
            return json.dumps(data).encode()
    except Exception:
        logger.exception("A notification could not be made")
        return b"null"


class Courier(Protocol):
    """Speaks the format of one kind of listener."""

    def wrap(self, channel: "Channel", number: int, message: Any) -> Post:
        """The request for a stored message, when it is that message's turn."""

    def check_reply(self, body: bytes) -> None:
        """Raises DeliveryError or RejectedError unless the listener took the message."""

    def revoked(self, channel: "Channel") -> None:
        """The channel was closed because its owner lost the right to it."""


class ChannelRecord(Struct):
    """What is stored of a channel, beside its messages."""

    id: str
    kind: str
    url: str
    owner: str
    role: Role
    next_number: int = 0
    next_to_send: int = 0
    parcel: int = 0  # the stored parcels begin at this number or later
    dropped: int = 0


class Channel:
    """Delivers its messages in order, at least once each, and across restarts."""

    def __init__(self, core: Core, record: ChannelRecord) -> None:
        self._core = core
        self.record = record
        self.undelivered, self._size = core.store.rows("backlog", record.id)[0]
        self.undelivered -= record.next_to_send - record.parcel
        self.last_error: str | None = None
        self._is_confidential = is_confidential(record.url)
        self._is_overflowing = False
        self._has_news = asyncio.Event()
        self._receipt: asyncio.TimerHandle | None = None
        self._sender: asyncio.Task[None] | None = None

    @property
    def viewer(self) -> Caller:
        """Messages must hold only what this caller may see. Nothing private crosses a network in plain HTTP."""
        if not self._is_confidential:
            return Caller(self.record.owner, "viewer")
        return Caller(self.record.owner, self.record.role)

    def post(self, messages: Iterable[Callable[[], Any]]) -> None:
        """Number them, and put them into the open transaction. Each gives JSON data, if there is room for it.

        Once the backlog is full, new messages take a number and are dropped, until a tenth of it is free.
        """
        record, limit = self.record, self._core.config.indications.max_backlog
        began_at, remaining = record.next_number, iter(messages)
        if self._size <= limit * 0.9:
            self._is_overflowing = False
        try:
            while not self._is_overflowing and self._store_parcel(remaining, limit - self._size):
                if self._size >= limit:
                    self._is_overflowing = True
                    logger.warning("The backlog for %s is full; newer notifications are dropped", record.url)
            dropped = sum(1 for _ in remaining)
            record.dropped += dropped
            record.next_number += dropped
        finally:
            if record.next_number != began_at:
                self.save()
                self._core.journal.after_commit(self._has_news.set)

    def _store_parcel(self, messages: Iterable[Callable[[], Any]], room: int) -> bool:
        texts, size = [], 0
        for message in messages:
            texts.append(_encode(message))
            size += len(texts[-1]) + 1
            if size >= min(room, _PARCEL_BYTES):
                break
        if texts:
            record, parcel = self.record, b"[%b]" % b",".join(texts)
            self._core.journal.write("put_parcel", record.id, record.next_number, len(texts), len(parcel), parcel)
            record.next_number += len(texts)
            self.undelivered += len(texts)
            self._size += len(parcel)
        return bool(texts)

    def save(self) -> None:
        """Put its progress into the open transaction."""
        journal, record = self._core.journal, self.record
        journal.put_document("channel", record.id, record)
        journal.write("delete_parcels_before", record.id, record.parcel)
        if self._receipt:
            self._receipt.cancel()
            self._receipt = None

    def start(self, courier: Courier, poster: Poster) -> None:
        """Begin to deliver."""
        self._sender = asyncio.create_task(self._send_all(courier, poster))
        self._sender.add_done_callback(lambda _: poster.close())

    def stop(self) -> None:
        """End the delivering. What is undelivered stays for the next server."""
        if self._sender:
            self._sender.cancel()
        if self._receipt:
            self.save()

    def discard(self) -> None:
        """End the delivering, and delete the channel and its messages in the open transaction."""
        self.stop()
        self._core.journal.delete_document("channel", self.record.id)
        self._core.journal.write("delete_parcels_before", self.record.id, _LAST_NUMBER)

    async def _send_all(self, courier: Courier, poster: Poster) -> None:
        while True:
            try:
                while await self._send_parcel(courier, poster):
                    pass
                self._has_news.clear()
                await self._has_news.wait()
            except Exception as error:
                logger.exception("Delivery to %s failed", self.record.url)
                self.last_error = str(error)
                await asyncio.sleep(self._core.config.indications.retry_interval)

    async def _send_parcel(self, courier: Courier, poster: Poster) -> bool:
        """The store shows only what is committed, so nothing leaves before its cause is on disk."""
        record = self.record
        for first, parcel in self._core.store.rows("next_parcel", record.id, record.parcel):
            record.parcel, record.next_to_send = first, max(first, record.next_to_send)
            for message in json.loads(parcel)[record.next_to_send - first :]:
                if not await self._send(courier, poster, message):
                    record.dropped += 1
                record.next_to_send += 1
                self.undelivered -= 1
                if self._receipt is None:
                    self._receipt = asyncio.get_running_loop().call_later(_RECEIPT_SECONDS, self.save)
            record.parcel = record.next_to_send
            self._size -= len(parcel)
            return True
        return False

    async def _send(self, courier: Courier, poster: Poster, message: Any) -> bool:
        """Until the listener takes it, or has rejected it so often that it must not hold up the rest."""
        if message is None:
            return False
        try:
            post = courier.wrap(self, self.record.next_to_send, message)
        except Exception:
            logger.exception("A notification could not be written")
            return False
        rejections, pause = 0, _FIRST_RETRY_SECONDS
        while rejections < TRIES_WHEN_REJECTED:
            try:
                courier.check_reply(await poster.send(post))
            except DeliveryError as error:
                if self.last_error is None:
                    logger.warning("Can't deliver to %s, and will try again: %r", self.record.url, str(error))
                self.last_error = str(error)
                if isinstance(error, RejectedError):
                    rejections += 1
                pause = min(pause, self._core.config.indications.retry_interval)
                await asyncio.sleep(pause)
                pause *= 2
            else:
                self.last_error = None
                return True
        return False
