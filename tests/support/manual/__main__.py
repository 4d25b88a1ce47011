"""Follows one page. It must be run under `machine.command`."""

import os
import sys
from contextlib import contextmanager

from support.manual import PAGES, blocks, machine, settings
from support.manual.reader import Reader

name = sys.argv[1]
machine.prepare(*filter(None, [os.environ.get("JSIM_REFERENCE_DIR")]))
reader = Reader("root" if name in settings.FOR_ROOT else "ann")
with contextmanager(settings.BY_PAGE.get(name, settings.plain))(reader):
    reader.follow(block for block in blocks(PAGES[name]) if block.is_step)
assert name in settings.WITH_FAILING_JOBS or not reader.failed_jobs(), reader.failed_jobs()
reader.stop_server()
