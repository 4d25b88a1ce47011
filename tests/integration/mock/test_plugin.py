"""The pytest plugin, as a user's test run meets it."""

import os
import subprocess
import sys
import tomllib

from support import ROOT

USERS_TESTS = """
import sys

import pytest


def test_unused_it_imports_nothing():
    loaded = {name for name in sys.modules if name.startswith(("jsim_provider", "pywbem"))}
    assert loaded == {"jsim_provider", "jsim_provider.pytest_plugin"}


@pytest.mark.parametrize("turn", [1, 2])
def test_each_has_a_service_of_its_own(jsim_mock, turn):
    assert jsim_mock.InvokeMethod("SubmitJob", "JSIM_BatchService", Executable="true")[1]["JobID"] == "1"


class TestConfigured:
    @pytest.fixture
    def jsim_config(self):
        from jsim_provider.config import Config, ResourcesConfig

        return Config(resources=ResourcesConfig(slots=1))

    def test_one_slot(self, jsim_simulation):
        conn = jsim_simulation.connection
        conn.InvokeMethod("SubmitJob", "JSIM_BatchService", Executable="render", Array="1-3")
        jsim_simulation.advance(60)
        assert [job["BatchJobStatus"] for job in conn.EnumerateInstances("CIM_BatchJob")] == [5, 7, 3]
"""


def test_the_fixtures(tmp_path):
    (tmp_path / "test_client.py").write_text(USERS_TESTS)
    (plugin,) = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]["pytest11"].values()
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", plugin],
        cwd=tmp_path,
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert "4 passed" in done.stdout, done.stdout + done.stderr
