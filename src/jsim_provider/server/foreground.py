"""The server as a process of its own: logging, signals and the event loop."""

import asyncio
import gc
import logging
import signal
import sys

import uvloop

from jsim_provider.config import Config
from jsim_provider.engine import Engine
from jsim_provider.server.serving import serve
from jsim_provider.state_folder import Address, StateFolder

logger = logging.getLogger(__name__)

_LARGE_BLOCK_BYTES = 2 << 20
_YOUNG_OBJECTS = 5000  # between collections; a dozen requests under way have more than the usual 700
# A commit needs the interpreter's lock a dozen times, and would wait the usual 5 ms for each while the loop is busy.
_SWITCH_SECONDS = 0.0002


def serve_in_foreground(folder: StateFolder, config: Config) -> None:
    """Serve until SIGINT, SIGTERM or a client's request to stop. Prints the address once requests are answered."""

    def on_ready(engine: Engine, address: Address) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, engine.maintenance.stop_requested.set)
        gc.freeze()  # the schema and the modules need no more collecting
        gc.set_threshold(_YOUNG_OBJECTS)
        gc.enable()
        reason = engine.maintenance.drain_reason
        if reason:
            logger.warning("The server is draining, because %s. `jsim drain --off` lets them start.", reason)
        elif engine.maintenance.draining:
            logger.warning("The server is draining, so no job starts; `jsim drain --off` ends that")
        print(f"jsim is serving at {address.url}, with its state in {folder.path}", flush=True)

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    # Once it has freed a block so large, glibc keeps smaller ones for reuse. Otherwise each piece of a long reply
    # would be mapped afresh, and the page faults would take as long as all the rest.
    bytes(_LARGE_BLOCK_BYTES)
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.disable()  # or it would go through the restored jobs again and again as they pile up
    uvloop.run(serve(folder, config, on_ready))
