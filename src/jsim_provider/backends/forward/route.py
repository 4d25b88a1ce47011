"""Where a queue forwards to, and the refusal of routes that come back to a server."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import NamedTuple

from jsim_provider.backends.forward.connecting import connect
from jsim_provider.backends.forward.peer import UntrustedError
from jsim_provider.backends.remote import OutOfReachError, queue_options, server_identity
from jsim_provider.batch.job import Job, RemoteStatus
from jsim_provider.batch.queue import DEFAULT_QUEUE, FORWARD, Queue
from jsim_provider.batch.spec import JobSpec
from jsim_provider.config import Config
from jsim_provider.config.hosts import OtherServer
from jsim_provider.errors import InvalidError, JsimError, RefusedError
from jsim_provider.state_folder import StateFolder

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


def targets_of(queue: Queue) -> tuple[Target, ...]:
    """From a forwarding queue's options. Each `server=` may be followed by a `queue=`, or means the default one."""
    queue_options(queue, ["server", "queue"])
    servers: list[str] = []
    queues: dict[int, str] = {}  # by the place of their server
    for option in queue.backend_options:
        name, _, value = option.partition("=")
        place = max(len(servers) - 1, 0)
        if name == "server" and value in servers:
            raise InvalidError(f"The server {value[:80]!r} is named twice; a queue forwards to one queue of each")
        if name == "server":
            servers.append(value)
        elif place in queues:
            raise InvalidError("Give each queue= after the server= that it belongs to")
        else:
            queues[place] = value
    return tuple(Target(server, queues.get(place) or DEFAULT_QUEUE) for place, server in enumerate(servers or [""]))


def site_of(job: Job, queue: Queue) -> Target:
    """Where a started job of a forwarding queue was sent. Until that is first reported, it stands as the job's host."""
    targets = {target.server: target for target in targets_of(queue)}
    where = job.where or RemoteStatus()
    name = where.site
    if name is None and where.foreign_id is None:
        name = where.host
    # The store of an older jsim names none, for its queues had only one.
    return targets.get(name or "", next(iter(targets.values())))


def servers_passed(spec: JobSpec) -> list[str]:
    """The identities of the servers that have forwarded this job."""
    return [each.removeprefix(VIA) for each in spec.annotations if each.startswith(VIA)]


def forwarding_options(targets: Iterable[Target]) -> tuple[str, ...]:
    """The options of a queue that forwards to these, as `targets_of` reads them."""
    options = []
    for target in targets:
        options += [f"server={target.server}", f"queue={target.queue}"]
    return tuple(options)


def routes_of(queue: Queue) -> tuple[Target, ...]:
    """As `targets_of`, for any queue."""
    if queue.backend != FORWARD:
        return ()
    return targets_of(queue)


def check_passage(folder: StateFolder, via: Sequence[str]) -> None:
    """Refuse a job that has passed these servers, if this one is among them or they are too many."""
    if server_identity(folder) in via:
        raise RefusedError("Forwarding would make a loop, by leading back to a server that the job has passed")
    if len(via) > MAX_HOPS:
        raise RefusedError(f"A job may be forwarded at most {MAX_HOPS} times")


async def check_routes(config: Config, folder: StateFolder, targets: Iterable[Target], via: Sequence[str]) -> None:
    """Follows each route as far as servers answer. Each job is checked again as it is handed over."""
    check_passage(folder, via)
    identity = server_identity(folder)
    await asyncio.gather(*(_check_route(config, target, [*via, identity]) for target in targets))


async def _check_route(config: Config, target: Target, via: Sequence[str]) -> None:
    server = target.settings(config)
    if not server.accounts:
        raise InvalidError(f"Nobody has an account on {target.server} (hosts.servers.{target.server}.accounts)")

    def ask() -> None:
        with closing(connect(server, next(iter(server.accounts)))) as peer:
            peer.check_route(target.queue, via)

    try:
        await asyncio.to_thread(ask)
    except JsimError as error:
        if isinstance(error, UntrustedError) or not isinstance(error, OutOfReachError):
            raise RefusedError(f"{target.server}: {error}") from error
