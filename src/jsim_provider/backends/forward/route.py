"""Where a queue forwards to, and the refusal of routes that come back to a server."""

import asyncio
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

from jsim_provider.backends.forward.peer import Peer, UntrustedError
from jsim_provider.backends.remote import OutOfReachError, queue_options, server_identity
from jsim_provider.batch.queue import DEFAULT_QUEUE, Queue
from jsim_provider.batch.spec import JobSpec
from jsim_provider.config import Config
from jsim_provider.config.hosts import OtherServer
from jsim_provider.errors import InvalidError, JsimError, RefusedError
from jsim_provider.state_folder import StateFolder

FORWARD = "forward"
MAX_HOPS = 8
VIA = "Forwarded by jsim server "  # begins an annotation for each server that the job has passed


class Target(NamedTuple):
    """Where a queue's jobs go: a section of `hosts.servers`, and a queue of that server."""

    server: str
    queue: str

    def settings(self, config: Config) -> OtherServer:
        """The server's section of the configuration. Raises InvalidError if there is none."""
        if self.server not in config.hosts.servers:
            raise InvalidError(
                f"There is no server {self.server[:80]!r} to forward to; "
                "give server=NAME for a section [hosts.servers.NAME] of the configuration"
            )
        return config.hosts.servers[self.server]


def target_of(queue: Queue) -> Target:
    """From a forwarding queue's options. With no queue named, it is the other server's default one."""
    options = queue_options(queue, ["server", "queue"])
    return Target(options.get("server", ""), options.get("queue") or DEFAULT_QUEUE)


def servers_passed(spec: JobSpec) -> list[str]:
    """The identities of the servers that have forwarded this job."""
    return [each.removeprefix(VIA) for each in spec.annotations if each.startswith(VIA)]


def forwarding_options(server: str, queue: str | None) -> tuple[str, ...]:
    """The options of a queue that forwards there, as `target_of` reads them."""
    return f"server={server}", f"queue={queue or DEFAULT_QUEUE}"


async def check_route(config: Config, folder: StateFolder, queue: Queue | None, via: Sequence[str]) -> None:
    """Follows the queue's route as far as servers answer. Each job is checked again as it is handed over."""
    identity = server_identity(folder)
    if identity in via:
        raise RefusedError("Forwarding would make a loop, by leading back to a server that the job has passed")
    if len(via) > MAX_HOPS:
        raise RefusedError(f"A job may be forwarded at most {MAX_HOPS} times")
    if queue is None or queue.backend != FORWARD:
        return
    target = target_of(queue)
    server = target.settings(config)
    if not server.accounts:
        raise InvalidError(f"Nobody has an account on {target.server} (hosts.servers.{target.server}.accounts)")

    def ask() -> None:
        with closing(Peer(server, next(iter(server.accounts)))) as peer:
            peer.check_route(target.queue, [*via, identity])

    try:
        await asyncio.to_thread(ask)
    except JsimError as error:
        if isinstance(error, UntrustedError) or not isinstance(error, OutOfReachError):
            raise RefusedError(f"{target.server}: {error}") from error
