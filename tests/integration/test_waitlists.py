"""Runners go on to an array's next jobs by themselves, and every request still finds each job as it really is.

The engine's clock stands still here, so all jobs count as short, and a waitlist lasts until something ends it.
"""

import asyncio
import os
import signal
import time
from pathlib import Path

import psutil
import pytest

from jsim_provider.batch.job import State
from jsim_provider.batch.notation import Target
from jsim_provider.batch.spec import Array, JobSpec
from jsim_provider.config import Config
from jsim_provider.config.batch import ResourcesConfig
from jsim_provider.engine import Caller, open_engine
from jsim_provider.errors import RefusedError
from jsim_provider.host.clock import Clock
from jsim_provider.host.unix_users import own_name
from jsim_provider.state_folder import StateFolder
from support import eventually

OWNER = Caller(own_name(), "administrator")
WHOLE = Target(1, whole_array=True)
JOBS = 24
FIRST_STOP, SECOND_STOP = 10, 13


class StillClock(Clock):
    def __init__(self):
        self.time = time.time()

    def now(self):
        return self.time


class Scene:
    """One slot and an array, whose jobs note that they began. Two of them wait until the test lets them go."""

    def __init__(self, engine, folder):
        self.engine, self.folder = engine, folder
        self.waitlisted = engine._core.waitlisting.jobs

    async def begin(self, ending="", **options):
        for index in (FIRST_STOP, SECOND_STOP):
            (self.folder / f"stop{index}").touch()
        script = f"i=$JSIM_ARRAY_INDEX; echo $i $PPID >>ledger; while [ -e stop$i ]; do sleep 0.01; done; {ending}"
        await self.submit(script, array=Array(1, JOBS), **options)
        await self.until(lambda: FIRST_STOP in self.begun() and SECOND_STOP + 3 in self.waitlisted)

    async def submit(self, script, **options):
        command = {"executable": b"/bin/sh", "arguments": (b"-c", script.encode())}
        spec = JobSpec(**command, working_directory=bytes(self.folder), **options)
        return await self.engine.submitter.submit(OWNER, spec, "test")

    async def until(self, condition):
        async with asyncio.timeout(20):
            while not condition():
                await asyncio.sleep(0.005)

    def ledger(self):
        path = self.folder / "ledger"
        path.touch()
        return [tuple(map(int, line.split())) for line in path.read_text().splitlines()]

    def begun(self):
        return [index for index, _ in self.ledger()]

    def run_on_unseen(self):
        """To the second stop, while the engine's loop gets no turn."""
        (self.folder / f"stop{FIRST_STOP}").unlink()
        eventually(lambda: SECOND_STOP in self.begun())

    def let_all_go(self):
        for stop in self.folder.glob("stop*"):
            stop.unlink()

    async def finish(self):
        self.let_all_go()
        assert not (await self.engine.waiting.for_targets([WHOLE], 30)).unfinished

    def job(self, job_id):
        return self.engine.jobs.get(OWNER, job_id)

    def states(self):
        return [self.job(job_id).state for job_id in range(1, JOBS + 1)]


@pytest.fixture
def on_scene(tmp_path, caplog):
    async def run(steps):
        config = Config(resources=ResourcesConfig(slots=1))
        async with open_engine(StateFolder(tmp_path / "state"), config, StillClock()) as engine:
            await engine.start()
            scene = Scene(engine, tmp_path)
            try:
                await steps(scene)
            finally:
                scene.let_all_go()
        assert not caplog.records
        assert not list((tmp_path / "state/runners").glob("*.tickets"))

    return lambda steps: asyncio.run(run(steps))


def all_but(*left_out):
    return [index for index in range(1, JOBS + 1) if index not in left_out]


def test_jobs_run_in_order_and_each_has_its_own_result(on_scene):
    async def steps(scene):
        await scene.begin("echo $i; exit $((i % 3))")
        scene.run_on_unseen()
        assert [scene.job(job_id).state for job_id in (12, 13, 14)] == [State.SUCCEEDED, State.RUNNING, State.PENDING]
        await scene.finish()
        assert scene.begun() == all_but()
        for job_id in all_but():
            assert [outcome.exit_code for outcome in scene.job(job_id).outcomes] == [job_id % 3]
            assert Path(scene.engine.folder.output_file(job_id, 1, "stdout")).read_text() == f"{job_id}\n"
        history = await scene.engine.history.of(scene.job(12))
        assert [entry.state for entry in history] == [State.PENDING, State.RUNNING, State.SUCCEEDED]

    on_scene(steps)


def test_a_cancelled_job_never_starts_and_one_that_has_started_is_stopped(on_scene):
    async def steps(scene):
        await scene.begin()
        await scene.engine.control.cancel(OWNER, Target(11))
        await scene.until(lambda: 15 in scene.waitlisted)
        scene.run_on_unseen()
        await scene.engine.control.cancel(OWNER, Target(SECOND_STOP))
        await scene.until(lambda: scene.job(SECOND_STOP).state is State.CANCELLED)
        await scene.finish()
        assert scene.begun() == all_but(11)
        assert [outcome.signal for outcome in scene.job(SECOND_STOP).outcomes] == [signal.SIGTERM]
        assert scene.states().count(State.SUCCEEDED) == JOBS - 2

    on_scene(steps)


def test_a_hold_keeps_exactly_the_jobs_that_have_not_started(on_scene):
    async def steps(scene):
        await scene.begin()
        scene.run_on_unseen()
        with pytest.raises(RefusedError, match="is running"):
            await scene.engine.control.hold(OWNER, Target(SECOND_STOP))
        assert (await scene.engine.control.hold(OWNER, WHOLE)).acted_on == JOBS - SECOND_STOP
        scene.let_all_go()
        await scene.until(lambda: scene.job(SECOND_STOP).state is State.SUCCEEDED)
        await scene.engine.settled()
        assert scene.states() == [State.SUCCEEDED] * SECOND_STOP + [State.HELD] * (JOBS - SECOND_STOP)
        assert scene.begun()[-1] == SECOND_STOP

    on_scene(steps)


def test_a_job_does_not_start_while_a_request_is_being_checked(on_scene, monkeypatch):
    async def steps(scene):
        find = scene.engine.control._find

        async def find_and_dawdle(*arguments):
            found = await find(*arguments)
            scene.let_all_go()
            time.sleep(0.2)
            return found

        await scene.begin()
        monkeypatch.setattr(scene.engine.control, "_find", find_and_dawdle)
        assert (await scene.engine.control.hold(OWNER, Target(11))).acted_on == 1

    on_scene(steps)


def test_a_job_that_has_started_unseen_is_not_withdrawn(on_scene):
    async def steps(scene):
        await scene.begin()
        scene.run_on_unseen()
        assert not await scene.engine.hand_overs.withdraw(OWNER, Target(SECOND_STOP))
        await scene.finish()
        assert set(scene.states()) == {State.SUCCEEDED}

    on_scene(steps)


def test_a_more_urgent_job_goes_before_the_waitlisted_ones(on_scene):
    async def steps(scene):
        await scene.begin()
        await scene.submit("echo 0 0 >>ledger", priority=1)
        await asyncio.sleep(0.05)
        await scene.finish()
        assert scene.begun() == [*range(1, FIRST_STOP + 1), 0, *range(FIRST_STOP + 1, JOBS + 1)]

    on_scene(steps)


def test_nothing_starts_once_the_server_drains(on_scene):
    async def steps(scene):
        await scene.begin()
        await scene.engine.maintenance.set_draining(OWNER, True)
        scene.let_all_go()
        await scene.until(lambda: scene.job(FIRST_STOP).state is State.SUCCEEDED)
        await scene.engine.settled()
        assert scene.states()[FIRST_STOP:] == [State.PENDING] * (JOBS - FIRST_STOP)
        assert scene.begun()[-1] == FIRST_STOP

    on_scene(steps)


def test_no_job_stays_waitlisted_behind_a_long_one(on_scene):
    async def steps(scene):
        await scene.begin()
        scene.engine.clock.time += 1
        await scene.until(lambda: not scene.waitlisted)
        await scene.finish()
        assert scene.begun() == all_but()

    on_scene(steps)


def test_the_server_hears_of_much_output_before_the_next_job_starts(on_scene):
    async def steps(scene):
        await scene.begin("[ $i != 11 ] || head -c 20000 /dev/zero")
        scene.let_all_go()
        eventually(lambda: 11 in scene.begun())
        runner = psutil.Process(scene.ledger()[-1][1])
        eventually(lambda: not runner.children())
        time.sleep(0.1)
        assert scene.begun()[-1] == 11
        await scene.finish()
        assert scene.begun() == all_but()

    on_scene(steps)


def test_a_runner_that_dies_loses_only_the_job_that_it_had_got_to(on_scene):
    async def steps(scene):
        await scene.begin()
        scene.run_on_unseen()
        os.kill(scene.ledger()[-1][1], signal.SIGKILL)
        await scene.until(lambda: scene.job(SECOND_STOP).state is State.FAILED)
        await scene.finish()
        assert scene.begun() == all_but()
        assert scene.states().count(State.SUCCEEDED) == JOBS - 1

    on_scene(steps)


def test_a_program_that_cannot_start_fails_only_its_own_job(start_server, tmp_path):
    server, lines = start_server(slots=2), ["/bin/true"] * 400
    broken = range(100, 400, 50)
    for index in broken:
        lines[index] = str(tmp_path / "missing")
    server.jsim("submit", "--each-line", "-", "--", "{}", input="\n".join(lines))
    server.client.wait("A1")
    assert [index for index, job in enumerate(server.client.jobs()) if job.state != "succeeded"] == list(broken)
