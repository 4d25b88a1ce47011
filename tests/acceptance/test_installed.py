"""The main job from each kind of installation, outside the checkout."""

import os
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from support import BIN, ROOT, program
from support.manual import PAGES, blocks

SEEN_IN_THE_DEMO = ("(Running)", "(Pending)", "(Blocked)", "(Complete)", "QueuePosition", "\nhello from a real process")


@pytest.fixture
def run(tmp_path):
    def run(*command, cwd=tmp_path, **variables):
        env = os.environ | {"JSIM_STATE_DIR": str(tmp_path / "state")} | variables
        return subprocess.run(command, cwd=cwd, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout

    return run


def repository():
    if not (program("git") and (ROOT / ".git").exists()):
        pytest.skip("this is not a git checkout")
    return f"file://localhost{ROOT}"


@pytest.mark.timeout(400)
def test_the_readme_installs_from_a_clone_with_only_the_declared_dependencies(tmp_path, run):
    run("git", "clone", "--quiet", repository(), clone := tmp_path / "clone")
    script = "".join(block.text for block in blocks(PAGES["README"]) if block.mark == "installs")
    path = f"{Path(sys.base_prefix, 'bin')}:/usr/bin:/bin"
    # To pip, 0 turns compiling off.
    shown = run("bash", "-ec", f"{script}jsim validate examples/jdml/hello.xml", cwd=clone, PATH=path, PIP_COMPILE="0")
    assert all(seen in shown for seen in SEEN_IN_THE_DEMO), shown


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installation_runs_a_job_and_its_mock_shows_it(tmp_path, run, source):
    if source == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path / "dist", ROOT)
        (requirement,) = (tmp_path / "dist").glob("*.whl")
    else:
        requirement = f"jsim-provider @ git+{repository()}"
    installed = tmp_path / "venv"
    venv.create(installed)
    # The libraries are borrowed, to save time. A path in a .pth file does not bring in the editable checkout.
    (packages,) = installed.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(site.getsitepackages()[0])
    python = installed / "bin/python"
    run(python, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--ignore-installed", requirement)
    assert str(installed) in run(python, "-c", "import jsim_provider; print(jsim_provider.__file__)")

    try:
        assert run(installed / "bin/jsim", "run", "--name", "greeting", "--", "echo", "hello") == "hello\n"
        mock = packages / "jsim_provider/data/mock_env/jsim_mock.py"
        listing = "-m", mock, "instance", "enumerate", "CIM_BatchJob"
        assert '"greeting"' in run(python, BIN / "pywbemcli", *listing, HOME=str(tmp_path))
    finally:
        run(installed / "bin/jsim", "stop")


def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / "jsim.service"
    unit.write_text((ROOT / "examples/jsim.service").read_text().replace("/opt/jsim/bin", str(BIN)))
    verdict = subprocess.run([program("systemd-analyze"), "verify", "--man=no", unit], capture_output=True, text=True)
    assert (verdict.returncode, "jsim.service" in verdict.stderr) == (0, False), verdict.stderr
