"""A store that can't be written for a while."""

import time
from collections import Counter
from pathlib import Path

import pytest
from faults.audit import gauge_faults

from jsim_provider.errors import JsimError
from support import eventually, until_exists
from support.disks import fill


@pytest.fixture
def filler(small_disk):
    return small_disk / "filler"


def wrong_gauges(server):
    return list(gauge_faults(server, {job.id: job for job in server.client.jobs()}))


def test_a_full_disk_refuses_new_jobs_and_loses_nothing(filler, server, tmp_path):
    job = server.shell(f"echo early; {until_exists(tmp_path / 'go')}; seq 5000; exit 3")
    server.first_output(job)
    fill(filler)
    with pytest.raises(JsimError, match=r"disk is full.*not accepted"):
        server.shell(f"touch {tmp_path}/refused-job-ran", request_id="retried")
    (tmp_path / "go").touch()
    time.sleep(0.5)  # for the job to meet the full disk
    filler.unlink()
    assert server.finished(job).exit_code == 3
    assert server.client.output(job).split()[1:] == [b"%d" % number for number in range(1, 5001)]
    assert [each.id for each in server.client.jobs()] == [job]
    assert server.finished(server.shell("true", request_id="retried")).state == "succeeded"
    assert not (tmp_path / "refused-job-ran").exists()
    assert wrong_gauges(server) == []


def test_a_full_disk_and_a_kill_amid_a_stream_of_short_jobs_repeat_none(filler, start_server, tmp_path):
    server, ledger = start_server(slots=8), tmp_path / "ledger"
    ledger.touch()
    array = server.shell(f"echo $JSIM_ARRAY_INDEX >> {ledger}; exit $((JSIM_ARRAY_INDEX % 3))", array="1-400")
    eventually(lambda: len(ledger.read_text().split()) > 50)
    fill(filler)
    eventually(lambda: "trying again" in server.log.read_text() or len(ledger.read_text().split()) == 400)
    server.kill()
    filler.unlink()
    server.start().client.wait(array)
    assert Counter(map(int, ledger.read_text().split())) == dict.fromkeys(range(1, 401), 1)
    assert [job.exit_code for job in server.client.jobs()] == [index % 3 for index in range(1, 401)]


def test_a_job_that_expires_on_a_full_disk_goes_later_with_its_output(filler, start_server):
    server = start_server(config='[retention]\nmax_age = "1s"')
    output = str(server.output_path(server.finished(server.shell("echo words")).id))
    fill(filler)
    eventually(lambda: "could not be deleted" in server.log.read_text() or not Path(output).exists())
    filler.unlink()
    eventually(lambda: not server.client.jobs())
    eventually(lambda: not Path(output).exists())
