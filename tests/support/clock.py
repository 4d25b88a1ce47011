"""A server's clock under libfaketime. The machine's own is left alone."""

from pathlib import Path

import pytest


class Clock:
    def __init__(self, folder, monotonic_too=False):
        library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None) or pytest.skip("no libfaketime")
        self._file = folder / "clock"
        self.set(0)
        faked = [f"LD_PRELOAD={library}", f"FAKETIME_TIMESTAMP_FILE={self._file}", "FAKETIME_NO_CACHE=1"]
        faked.append("FAKETIME_FORCE_MONOTONIC_FIX=0")  # or a server can take 20 s to start
        self.prefix = ["env", *faked, f"FAKETIME_DONT_FAKE_MONOTONIC={int(not monotonic_too)}"]

    def set(self, offset):
        """To so many seconds from the true time."""
        self._offset = offset
        (draft := self._file.with_name("draft")).write_text(f"{offset:+}\n")
        draft.replace(self._file)

    def skip(self, seconds):
        self.set(self._offset + seconds)
