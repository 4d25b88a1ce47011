"""The command lines of command_lines.sh print the same on jsim as on a real Slurm."""

import re
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

from support.slurm_sides import jsim_as_slurm, real_slurm

pytestmark = pytest.mark.xdist_group("slurm-commands")

_, *PARTS = re.split(r"^## (.*)\n", Path(__file__).with_name("command_lines.sh").read_text(), flags=re.MULTILINE)
CASES = dict(zip(PARTS[::2], PARTS[1::2], strict=True))
ALONE = "sinfo"  # it shows the node's state, which other jobs would change


@pytest.fixture(scope="module")
def printed(request):
    """For each selected case, the futures of what Slurm and jsim print. A case mostly waits, so several run."""
    names = [item.callspec.params["name"] for item in request.session.items if item.module is request.module]
    with real_slurm() as slurm, jsim_as_slurm() as jsim, ThreadPoolExecutor(8) as threads:
        futures = {}
        for name in sorted(names, key=lambda name: name != ALONE):
            futures[name] = [threads.submit(side.run, CASES[name]) for side in (slurm, jsim)]
            if name == ALONE:
                wait(futures[name])
        yield futures


@pytest.mark.parametrize("name", CASES)
def test_jsim_prints_what_slurm_prints(printed, name):
    on_slurm, on_jsim = (future.result() for future in printed[name])
    assert on_slurm
    assert "never:" not in on_slurm
    assert on_jsim == on_slurm
