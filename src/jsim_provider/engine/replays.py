"""The signed messages that have been accepted, for as long as they could be again. A restart forgets none."""

import hashlib
import time

from jsim_provider.engine.core import Core

_PRUNE_SECONDS = 60
_KEPT_SECONDS = 600  # past their expiry, in case the clock is set back


class Replays:
    """Keeps a digest of each nonce and each signed message in the store, until it has expired."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._unsaved: set[bytes] = set()
        self._pruned_at = 0.0

    async def admit_once(self, identity: bytes, expires_at: float) -> bool:
        """False if the identity has been seen before. Otherwise True, once it is on disk."""
        journal = self._core.journal
        digest = hashlib.sha256(identity).digest()
        if digest in self._unsaved or self._core.store.value("seen_message", digest):
            return False
        journal.require_writable()
        now = time.time()
        if abs(now - self._pruned_at) > _PRUNE_SECONDS:
            self._pruned_at = now
            journal.write("forget_seen_messages", now - _KEPT_SECONDS)
        self._unsaved.add(digest)
        journal.write("put_seen_message", digest, expires_at)
        journal.after_commit(lambda: self._unsaved.discard(digest))
        await self._core.saved()
        return True
