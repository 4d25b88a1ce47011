"""A short run of the harness that has three servers."""

import json
import os
import subprocess
import sys

from support import ROOT, program
from support.confinement import require_root


def test_crashes_and_partitions_between_sites_lose_no_job_and_run_none_twice(tmp_path):
    require_root()
    for name in ("ip", "nft", "nsenter", "openssl"):
        program(name)
    harness = [sys.executable, "-m", "faults.sites", "--seconds", "8", "--protocol", "ws-jdml", "--folder", tmp_path]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    done = subprocess.run([program("unshare"), "--net", *harness], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads(done.stdout)
    assert report["deeds"]
    assert report["executions"]
