"""The main job from an installation outside the checkout."""

import os
import site
import subprocess
import sys
import venv

import pytest

from support import BIN, ROOT, program


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_and_the_mock_run_from_an_installation(tmp_path, source):
    def run(*command, **options):
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True, **options).stdout

    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", ROOT)
        (requirement,) = (tmp_path / "dist").glob("*.whl")
    elif program("git") and (ROOT / ".git").exists():
        requirement = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this is not a git checkout")
    installed = tmp_path / "venv"
    venv.create(installed)
    run(sys.executable, "-m", "pip", "--python", installed / "bin/python", "install", "--no-deps", requirement)
    # The libraries are borrowed, to save time. A path in a .pth file does not bring in the editable checkout.
    (packages,) = installed.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(site.getsitepackages()[0])
    (installed / "bin/pywbemcli").write_text((BIN / "pywbemcli").read_text().replace(str(BIN), str(installed / "bin")))
    (installed / "bin/pywbemcli").chmod(0o755)
    assert str(installed) in run(installed / "bin/python", "-c", "import jsim_provider; print(jsim_provider.__file__)")

    env = os.environ | {"HOME": str(tmp_path), "JSIM_STATE_DIR": str(tmp_path / "state")}
    shown = run(installed / "bin/python", ROOT / "examples/demo.py", env=env)
    for seen in ("(Running)", "(Pending)", "(Blocked)", "(Complete)", "QueuePosition", "\nhello from a real process"):
        assert seen in shown
    mock = packages / "jsim_provider/data/mock_env/jsim_mock.py"
    assert '"default"' in run(
        installed / "bin/pywbemcli", "-m", mock, "instance", "enumerate", "CIM_BatchQueue", env=env
    )


def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / "jsim.service"
    unit.write_text((ROOT / "examples/jsim.service").read_text().replace("/opt/jsim/bin", str(BIN)))
    verdict = subprocess.run([program("systemd-analyze"), "verify", "--man=no", unit], capture_output=True, text=True)
    assert (verdict.returncode, "jsim.service" in verdict.stderr) == (0, False), verdict.stderr
