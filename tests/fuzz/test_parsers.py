"""No input makes a parser crash or hang. For a long run: JSIM_FUZZ_SECONDS=60 pytest -s tests/fuzz"""

import signal

import pytest
from fuzz.mutation import cases
from fuzz.targets import TARGETS

from jsim_provider.errors import JsimError

pytestmark = pytest.mark.timeout(0)
HANG_SECONDS = 5  # of CPU time, so that a busy machine makes no hang


@pytest.fixture(autouse=True)
def _hangs_fail():
    previous = signal.signal(signal.SIGPROF, lambda *_: pytest.fail("The parser hangs"))
    yield
    signal.setitimer(signal.ITIMER_PROF, 0)
    signal.signal(signal.SIGPROF, previous)


@pytest.mark.parametrize("name", TARGETS)
def test_damaged_input_is_read_or_refused(name):
    run, samples, mutate = TARGETS[name]
    for sample in samples:
        run(sample)
    refused = 0
    for chance in cases(400):
        data = mutate(chance, chance.choice(samples), samples)
        signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
        try:
            run(data)
        except JsimError:
            refused += 1
        except BaseException as error:
            error.add_note(f"The input: {data!r}")
            raise
    assert refused
