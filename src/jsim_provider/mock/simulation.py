"""The real engine and providers, with simulated jobs and time."""

import asyncio
import math
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace
from pywbem_mock import FakedWBEMConnection

from jsim_provider.config import Config
from jsim_provider.config.batch import ResourcesConfig
from jsim_provider.config.section import Duration, Size
from jsim_provider.errors import InvalidError
from jsim_provider.mock.behaviour import Behaviour, Script, Span, seconds_in
from jsim_provider.mock.connection import attach_scratch
from jsim_provider.mock.simulated_clock import SimulatedClock

if TYPE_CHECKING:
    from jsim_provider.engine import Engine

# So that a test gives the same result on any host and any day.
_START = datetime(2030, 1, 7, tzinfo=UTC)  # a Monday
_RESOURCES = ResourcesConfig(slots=4, memory=Size(16 << 30))


class Simulation:
    """A mock whose jobs start no process, and whose time passes only in `advance`. `simulate()` makes one."""

    def __init__(self, connection: FakedWBEMConnection, clock: SimulatedClock) -> None:
        self.connection = connection
        self._clock = clock
        self._script = Script()

    def _take_over(self, engine: "Engine") -> None:
        from jsim_provider.mock.simulated_backend import SimulatedBackend

        self._engine = engine
        self._loop = asyncio.get_running_loop()
        engine.backends.substitute(partial(SimulatedBackend, clock=self._clock, script=self._script))

    @property
    def now(self) -> datetime:
        """The simulated time, in UTC."""
        return datetime.fromtimestamp(self._clock.now(), UTC)

    def behave(self, pattern: str, *attempts: Behaviour, **behaviour: Any) -> None:
        """Say what the jobs do that start from now on and whose name or executable fits `pattern`, with * and ?.

        Give the fields of one Behaviour, or a Behaviour for each attempt. A later call overrules an earlier one.
        """
        if attempts and behaviour:
            raise InvalidError("Give either a Behaviour for each attempt, or the fields of one")
        if not all(isinstance(each, Behaviour) for each in attempts):
            raise InvalidError("An attempt must be a Behaviour; give a run time as run_time=")
        self._run_until(self._clock.now())  # so that which jobs have started does not depend on a race
        self._script.add(pattern, attempts or (Behaviour(**behaviour),))

    def advance(self, span: Span) -> None:
        """Let time pass: seconds, a timedelta or text such as "1h". On return all that was due has happened."""
        seconds = seconds_in(span)
        if seconds == math.inf:
            raise InvalidError("Time can't advance for ever")
        self._run_until(self._clock.now() + seconds)

    def advance_to(self, moment: datetime) -> None:
        """As `advance`, up to a time with a zone."""
        until = _timestamp(moment)
        if until < self._clock.now():
            raise InvalidError(f"Time can't go back from {self.now} to {moment}")
        self._run_until(until)

    def _run_until(self, until: float) -> None:
        if self._loop.is_closed():
            raise InvalidError("The simulation has ended")
        asyncio.run_coroutine_threadsafe(self._pass_time(until), self._loop).result()

    async def _pass_time(self, until: float) -> None:
        await self._engine.settled()
        while self._clock.now() < until:
            self._clock.step(until)
            await self._engine.settled()


def _timestamp(moment: datetime) -> float:
    if moment.tzinfo is None:
        raise InvalidError(f"{moment} needs a time zone, such as tzinfo=UTC")
    return moment.timestamp()


@contextmanager
def simulate(config: Config | None = None, *, start: datetime = _START, **options: Any) -> Iterator[Simulation]:
    """A simulation, on a temporary state folder. `options` go to FakedWBEMConnection.

    Without `config` it has 4 slots and 16 GiB. Its time zone is UTC unless `config` names one.
    It refuses jobs that ask for mail, or for a command at their end.
    """
    from jsim_provider.server.serving import Embedding  # the whole server, which a mock of a running one never needs

    config = config or Config(resources=_RESOURCES)
    jobs = replace(config.jobs, time_zone=config.jobs.time_zone or "UTC", sendmail="", on_end_time=Duration(0))
    config = replace(config, jobs=jobs)
    clock = SimulatedClock(_timestamp(start))
    simulation = Simulation(FakedWBEMConnection(**options), clock)
    with attach_scratch(simulation.connection, config, Embedding(clock=clock, prepare=simulation._take_over)):
        yield simulation
