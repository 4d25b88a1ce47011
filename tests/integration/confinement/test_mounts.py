"""Nothing that a job is given changes the host's mounts, even where all are shared, as systemd has them."""

import subprocess
import sys
from pathlib import Path

import pytest

from support import eventually, program
from support.confinement import criu_config, require_root
from support.counting import assert_completes, crash, start


@pytest.fixture
def on_sharing_host(tmp_path):
    """A command's prefix. The mounts are cut off from this machine's before they are shared."""
    require_root()
    program("nft"), program("slirp4netns")
    (folder := tmp_path / "mounted").mkdir()
    script = f"""mount -t tmpfs outer {folder}; mkdir {folder}/inner; mount -t tmpfs inner {folder}/inner
        mount --make-rshared /; cat /proc/self/mountinfo > {tmp_path}/before; exec "$@" """
    return [program("unshare"), "--mount", "--propagation=private", "sh", "-ec", script, "sh"]


def test_trials_containers_firewalls_and_criu_leave_them(start_server, on_sharing_host, tmp_path):
    def assert_unchanged():
        assert Path(f"/proc/{server.process.pid}/mountinfo").read_text() == (tmp_path / "before").read_text()

    server = start_server(config=criu_config(), prefix=on_sharing_host)
    server.client.capabilities()
    assert_unchanged()
    job = start(server, tmp_path, network="192.0.2.0/24", namespaces=["ipc", "uts"], container_type="cgroup")
    server.client.checkpoint(job)
    crash(server, job)
    eventually(lambda: "Restarted" in server.client.job(job).status)
    assert_unchanged()
    assert_completes(server, job, tmp_path)
    assert_unchanged()


def test_the_firewall_of_a_transfer_leaves_them(on_sharing_host, tmp_path):
    script = """
from jsim_provider.batch.network import parse_rules
from jsim_provider.staging.firewalled import go_behind_firewall
go_behind_firewall(parse_rules(["127.0.0.1 tcp 2811"]))
print(open("/proc/self/mountinfo").read(), end="")
"""
    after = subprocess.check_output([*on_sharing_host, sys.executable, "-c", script], text=True)
    assert after == (tmp_path / "before").read_text()
