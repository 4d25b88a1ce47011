"""A listing that is written from what was rendered ahead has the bytes of one that is encoded afresh."""

import os
import re
import shutil
import socket
from contextlib import suppress
from xml.sax.saxutils import escape

import pytest

import jsim_provider
from jsim_provider.batch.job_table import BLOCK
from support import eventually, program
from support.wire import ask, basic, class_name, intrinsic, value

JOBS = class_name("JSIM_BatchJob")
SECRET = "s3cret %b <&> é \x01"
ELAPSED = re.compile(rb'("ElapsedTime"|"CPUTimeUsed"|"PeakMemory")[^>]*><VALUE>[^<]*')


def answer(server, login, operation, **parameters):
    request = intrinsic(operation, **parameters)
    if login:
        request = request.with_headers(Authorization=basic(*login))
    return ask(server, request).body


def instances(body):
    found = re.findall(rb"<INSTANCE .*?</INSTANCE>", body, re.DOTALL)
    # What a running job has used grows between any two requests.
    return [ELAPSED.sub(b"", each) if b"<VALUE>running<" in each else each for each in found]


def listed(server, login=None):
    """Checked against GetInstance, which loads and encodes its job, and against a listing of names."""
    listing = answer(server, login, "EnumerateInstances", ClassName=JOBS)
    paths = re.findall(r"<INSTANCENAME .*?</INSTANCENAME>", listing.decode())
    names = answer(server, login, "EnumerateInstanceNames", ClassName=JOBS)
    assert re.findall(r"<INSTANCENAME .*?</INSTANCENAME>", names.decode()) == paths
    singly = b"".join(answer(server, login, "GetInstance", InstanceName=path) for path in paths)
    assert instances(listing) == instances(singly)
    return instances(listing)


def selected(server, condition, login=None):
    query = value(escape(f"SELECT * FROM JSIM_BatchJob WHERE {condition}"))
    return instances(answer(server, login, "ExecQuery", QueryLanguage=value("WQL"), Query=query))


def restart(server):
    server.stop()
    server.start()


def kept(server):
    contents = {}
    for path in server.folder.renderings.glob("*"):
        with suppress(FileNotFoundError):  # the server removes a file just before it writes it again
            contents[path.name] = path.read_bytes()
    return contents


def fill(server, tmp_path):
    client = server.client
    client.create_queue("shut", enabled=False)
    script = tmp_path / "script"
    script.write_text(f"#!/bin/sh\n#SBATCH --output={tmp_path}/out-%j\n")
    script.chmod(0o755)
    ended = [server.shell("exit 3"), client.submit([str(script)]).id, client.submit(["echo", SECRET]).id]
    client.wait(*ended)
    running = server.shell("sleep 600")
    server.reaches(running, "running")
    client.submit(["echo", SECRET], name="R&D %s", array=f"1-{2 * BLOCK}", hold=True)
    client.submit(["true"], array="1-40", queue="shut")
    client.submit(["true"], array="1-3", after=[running])
    client.submit(["echo", "long " * 5000], hold=True)
    for cpus in (1, 2, 2, 1):
        client.submit(["sleep", "600"], cpus=cpus, after=[running], priority=10 * cpus)
    client.cancel("20")
    return running


def test_every_kind_of_job_reads_the_same_for_its_owner_and_masked_for_a_viewer(server, tmp_path):
    fill(server, tmp_path)
    viewer = "eve", server.client.add_account("eve")
    restart(server)
    assert len(kept(server)) == 3
    before = kept(server)
    assert sum(b"s3cret" in each for each in listed(server)) == 2 * BLOCK + 1
    assert b"/out-2<" in listed(server)[1]
    masked = listed(server, viewer)
    assert len(masked) == 2 * BLOCK + 52
    assert not any(b"s3cret" in each or b"/out-" in each for each in masked)
    assert kept(server) == before
    assert {path.stat().st_mode & 0o777 for path in server.folder.renderings.iterdir()} == {0o600}


def test_a_query_that_the_indexes_settle_finds_what_testing_each_job_does(server, tmp_path):
    fill(server, tmp_path)
    viewer = "eve", server.client.add_account("eve")
    counts = {
        "QueueName = 'shut'": 40,
        "QueueName = 'SHUT'": 0,
        "State = 'failed' OR State = 'running'": 2,
        "State = 'failed' OR QueueName = 'shut'": 41,
        "(State = 'failed' AND QueueName = 'shut') OR (State = 'pending' AND QueueName = 'default')": 0,
        "State = 'held' AND BatchJobStatus = 3": 0,
        "State = 'blocked' AND BatchJobStatus = 4": 7,
        "State = 'held' AND State = 'failed'": 0,
        f"Owner = '{server.address.user}' AND 6 = BatchJobStatus": 2,
        "Owner = 'absent'": 0,
        "JobID = '007'": 0,
        "QueueName = 'shut' AND ArrayIndex > 30": 10,
    }
    for login in (None, viewer):
        everything = listed(server, login)
        assert selected(server, "Attempts < 99", login) == everything
        for condition, count in counts.items():
            found = selected(server, condition, login)
            assert found == selected(server, f"NOT (NOT ({condition}))", login), condition
            assert len(found) == count, condition
            assert set(found) <= set(everything)
    assert not selected(server, "Executable = 'echo' AND Arguments[0] LIKE 's3cret%'", viewer)


@pytest.mark.skipif(os.geteuid(), reason="only root can take another user's jobs")
def test_a_user_sees_only_their_own_commands_among_those_of_others(server):
    login = "nobody", server.client.add_account("nobody", "user")
    for number in range(20):
        server.client.submit(["echo", f"theirs-{number}"], hold=True)
        server.client_as(*login).submit(["echo", f"mine-{number}"], hold=True, working_directory="/")
    restart(server)
    text = b"".join(listed(server, login))
    assert (text.count(b"mine-"), text.count(b"theirs-")) == (20, 0)


def test_why_jobs_wait_is_never_taken_from_the_disk(server, tmp_path):
    running = fill(server, tmp_path)
    restart(server)
    client = server.client

    def saying(words):
        return sum(words in each for each in listed(server))

    assert saying(b"disabled") == 40
    client.drain()
    client.modify_queue("shut", enabled=True)
    assert (saying(b"disabled"), saying(b"draining")) == (0, 40)
    client.cancel(running, kill=True)
    client.wait(running)
    restart(server)
    assert saying(b"draining") == 40


def test_the_job_that_slots_are_kept_for_has_a_reason_of_its_own(server):
    server.reaches(server.shell("sleep 600"), "running")
    wide = server.shell("true", cpus=2)
    server.client.submit(["true"], array="1-40")
    restart(server)
    assert sum(f"job {wide}".encode() in each for each in listed(server)) == 40


def test_changes_that_a_killed_server_never_rendered_are_shown(server):
    server.client.submit(["true"], array="1-100", hold=True, priority=10)
    restart(server)
    outdated = kept(server)
    server.client.reprioritize("5", 77)
    server.client.delete("6")
    server.shell("true", hold=True, name="newcomer")
    server.kill()
    (server.folder.renderings / "0").write_bytes(outdated["0"])
    server.start()
    listing = listed(server)
    assert len(listing) == 100
    assert [number for number, each in enumerate(listing, 1) if b"<VALUE>77<" in each and b"Job:77<" not in each] == [5]
    assert b"newcomer" in listing[-1]
    eventually(lambda: kept(server).get("0") not in (None, outdated["0"]))


@pytest.mark.parametrize(
    "damage",
    [lambda content: b"", lambda content: content[:-9], lambda content: content.replace(b"held", b"HELD")],
    ids=["empty", "cut short", "altered"],
)
def test_a_damaged_file_is_made_again(server, damage):
    server.client.submit(["true"], array="1-100", hold=True)
    restart(server)
    whole = kept(server)
    (server.folder.renderings / "0").write_bytes(damage(whole["0"]))
    assert len(listed(server)) == 100
    eventually(lambda: kept(server) == whole)


def test_listings_go_on_where_nothing_can_be_written(server):
    server.folder.renderings.write_text("in the way")
    server.client.submit(["true"], array="1-100", hold=True)
    restart(server)
    assert len(listed(server)) == 100


def test_nothing_of_a_deleted_job_stays_on_the_disk(server):
    array = server.client.submit(["echo", SECRET], array=f"1-{BLOCK}", hold=True).id
    server.shell("true", hold=True)
    eventually(lambda: b"s3cret" in kept(server).get("0", b""))
    server.client.delete(array)
    restart(server)
    assert list(kept(server)) == ["1"]
    assert b"s3cret" not in kept(server)["1"]


def test_another_version_of_the_program_uses_nothing_that_this_one_rendered(server, tmp_path):
    server.client.submit(["true"], array="1-100", hold=True)
    server.stop()
    upgraded = tmp_path / "upgraded/src/jsim_provider"
    shutil.copytree(jsim_provider.__path__[0], upgraded)
    for name in ("mof", "providers"):
        (upgraded.parents[1] / name).symlink_to(f"{jsim_provider.__path__[0]}/../../{name}")
    columns = upgraded / "providers/job_columns.py"
    columns.write_text(columns.read_text().replace("jsim:Job:", "jsim:Task:"))
    server.environment["PYTHONPATH"] = str(upgraded.parent)
    server.start()
    assert all(b"jsim:Task:" in each for each in listed(server))


@pytest.mark.skipif(os.geteuid(), reason="only root can rename a host")
def test_a_renamed_host_shows_its_new_name_and_the_one_that_each_job_ran_under(server):
    server.client.wait(server.client.submit(["true"], array="1-40").id)
    server.prefix = [program("unshare"), "--uts", "sh", "-c", 'echo renamed >/proc/sys/kernel/hostname; exec "$@"', "-"]
    restart(server)
    for each in listed(server):
        assert b'"SystemName" TYPE="string"><VALUE>renamed<' in each
        assert f'"ExecutionHost" TYPE="string"><VALUE>{socket.gethostname()}<'.encode() in each


def test_links_of_queues_read_as_each_does_by_itself(server, tmp_path):
    fill(server, tmp_path)
    login = ("guest", server.client.add_account("guest"))
    links = class_name("CIM_OwningBatchQueue")
    listing = answer(server, login, "EnumerateInstances", ClassName=links)
    name = rb'<INSTANCENAME CLASSNAME="CIM_OwningBatchQueue">.*?</VALUE.REFERENCE></KEYBINDING></INSTANCENAME>'
    paths = re.findall(name, listing)
    assert len(paths) == len(server.client.jobs())
    assert re.findall(name, answer(server, login, "EnumerateInstanceNames", ClassName=links)) == paths
    singly = b"".join(answer(server, login, "GetInstance", InstanceName=path.decode()) for path in paths)
    assert instances(listing) == instances(singly)
    assert b'"QueuePosition" TYPE="uint32"><VALUE>40<' in listing
