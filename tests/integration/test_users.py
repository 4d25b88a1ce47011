"""Several users on a server that root runs, with real Unix accounts and PAM."""

import grp
import os
import subprocess
from pathlib import Path

import pytest
import pywbem

from jsim_provider.errors import DeniedError, InvalidError, RefusedError
from support import program, until_exists
from support.accounts import unix_account

SECRET = "s3cr3t"


@pytest.fixture(scope="module")
def ada():
    with unix_account("games") as account:
        limits = Path(f"/etc/security/limits.d/{account.name}.conf")
        limits.write_text(f"{account.name} - nofile 321\n")
        yield account
        limits.unlink()


@pytest.fixture(scope="module")
def bob():
    with unix_account() as account:
        yield account


def signed_in(server, account):
    return server.client_as(account.name, account.password)


def test_a_job_runs_with_its_owner_s_identity_and_limits(start_server, ada):
    server = start_server(prefix=[program("prlimit"), "--fsize=999999999:unlimited"])
    client = signed_in(server, ada)
    job = client.submit(["sh", "-c", "id -u; id -G; ulimit -Hn; ulimit -f; pwd; echo $HOME $USER > /dev/stdout"]).id
    assert server.finished(job).owner == ada.name
    groups = f"{grp.getgrnam(ada.name).gr_gid} {grp.getgrnam('games').gr_gid}"
    assert client.output(job).decode().splitlines() == [
        str(ada.uid),
        groups,
        "321",
        "unlimited",
        str(ada.home),
        f"{ada.home} {ada.name}",
    ]


def test_the_server_s_rights_open_no_door(server, ada):
    client, statuses = signed_in(server, ada), []
    for folder in (server.state, server.state / "runners", server.state / "absent"):
        statuses.append(server.finished(client.submit(["true"], working_directory=folder).id).status)
    assert all(status.endswith("Permission denied") for status in statuses)
    assert server.finished(client.submit(["cat", server.folder.credential]).id).exit_code == 1
    assert server.finished(client.submit(["sh", "-c", "kill -0 $PPID"]).id).exit_code == 1
    with pytest.raises(InvalidError, match="not found"):
        client.submit(["no-such-program"])


@pytest.mark.parametrize("role", ["user", "viewer"])
def test_others_can_neither_read_into_a_job_nor_control_it(server, ada, bob, role):
    (folder := ada.home / f"{SECRET}-{role}").mkdir()
    owner = signed_in(server, ada)
    job = owner.submit(["echo", SECRET], environment={"KEY": SECRET}, working_directory=folder, hold=True).id
    failed = owner.submit(["true"], working_directory=folder, hold=True).id
    owner.create_recurring("nightly", ["echo", SECRET], cron="@daily", working_directory=folder)
    folder.rmdir()
    owner.release(failed)
    assert SECRET in server.finished(failed).status
    login = (bob.name, bob.password) if role == "user" else ("screen", server.client.add_account("screen"))
    other, wbem = server.client_as(*login), server.wbem(*login)

    for reader, sees in (
        (server.wbem(), True),
        (wbem, False),
        (server.wbem(ada.name, ada.password), True),
        (wbem, False),
    ):
        paths = reader.EnumerateInstanceNames("CIM_BatchJob")
        (queue,) = reader.EnumerateInstanceNames("CIM_BatchQueue")
        for instances in (
            reader.EnumerateInstances("CIM_BatchJob"),
            reader.EnumerateInstances("CIM_RecurringBatchJob"),
            reader.Associators(queue),
            reader.OpenEnumerateInstances("CIM_Job", MaxObjectCount=10).instances,
            reader.ExecQuery("WQL", "SELECT * FROM CIM_BatchJob"),
            *([reader.GetInstance(path)] for path in paths),
        ):
            assert instances
            assert (SECRET in "".join(each.tocimxmlstr() for each in instances)) is sees
        for name in ("WorkingDirectory", "JobStatus", "ErrorDescription"):
            assert (
                bool(reader.ExecQuery("WQL", f"SELECT JobID FROM JSIM_BatchJob WHERE {name} LIKE '%{SECRET}%'")) is sees
            )

    for forbidden in (
        *(
            lambda verb=verb: verb(job)
            for verb in (other.output, other.hold, other.release, other.cancel, other.delete)
        ),
        lambda: other.move(job, "default"),
        lambda: other.reprioritize(job, 1),
        lambda: other.modify_recurring(f"{ada.name}/nightly", paused=True),
        lambda: other.delete_recurring(f"{ada.name}/nightly"),
        lambda: other.create_queue("mine"),
        lambda: other.modify_queue("default", enabled=False),
        lambda: other.accept_from_service("default", False),
        lambda: other.add_account("friend"),
        lambda: list(other.audit_log()),
        lambda: other.back_up("/tmp/stolen"),
        other.drain,
        other.stop_server,
    ):
        with pytest.raises(DeniedError):
            forbidden()
    assert owner.job(job).state == "held"
    server.client.cancel(job)
    assert server.finished(job).status == "Cancelled by root"


def test_roles_and_tokens(start_server, ada, bob):
    server = start_server(config=f'[users]\nadministrators = ["{ada.name}"]\nviewers = ["{bob.name}"]')
    administrator = signed_in(server, ada)
    administrator.create_queue("hers")
    with pytest.raises(DeniedError, match="read-only"):
        signed_in(server, bob).submit(["true"])
    with pytest.raises(DeniedError, match="Only root"):
        administrator.add_account(bob.name, "user")
    with pytest.raises(DeniedError, match="no Unix account"):
        server.client.add_account("nobody-here", "user")

    by_token = server.client_as(bob.name, server.client.add_account(bob.name, "user"))
    assert server.finished(by_token.submit(["true"]).id).owner == bob.name
    by_token.create_recurring("his", ["true"], cron="@daily")
    with pytest.raises(DeniedError, match="nobody else may change"):
        administrator.modify_recurring(f"{bob.name}/his", ["id"])
    renewed = server.client_as(bob.name, server.client.issue_token(bob.name))
    with pytest.raises(DeniedError, match="wrong"):
        by_token.jobs()
    server.client.set_role(bob.name, "viewer")
    with pytest.raises(DeniedError, match="read-only"):
        renewed.submit(["true"])
    server.client.remove_account(bob.name)
    with pytest.raises(DeniedError, match="wrong"):
        renewed.jobs()
    assert (ada.name, "create", "queue 'hers'") in [entry[1:] for entry in server.client.audit_log()]


def test_failed_logins_do_not_lock_out_the_rightful_user(server, ada):
    for guess in ("wrong", "", "jsim_1", "jsim_2", "jsim_3"):
        with pytest.raises(DeniedError, match="wrong"):
            server.client_as(ada.name, guess).jobs()
    assert signed_in(server, ada).jobs() == server.client.jobs() == []
    assert server.log.read_text().count(f"Failed login as '{ada.name}'") == 5


def test_an_expired_account_is_refused(server):
    with unix_account() as account:
        subprocess.run([program("chage"), "--expiredate", "1", account.name], check=True)
        with pytest.raises(DeniedError):
            signed_in(server, account).jobs()


def test_users_take_turns_within_a_priority(start_server, ada, bob):
    server = start_server(slots=1)
    blocker = server.shell(until_exists(server.state / "go"))
    for account in (ada, bob):
        signed_in(server, account).submit(["true"], array="1-3")
    (queue,) = server.wbem().EnumerateInstanceNames("CIM_BatchQueue")
    links = sorted(server.wbem().References(queue, "CIM_OwningBatchQueue"), key=lambda link: link["QueuePosition"])
    (server.state / "go").touch()
    server.client.wait(*server.client.unfinished_ids())
    started = sorted(server.client.jobs(), key=lambda job: job.started_at)
    assert [job.owner for job in started] == ["root", *[ada.name, bob.name] * 3]
    assert [link["Dependent"]["JobID"] for link in links] == [blocker, *(job.id for job in started[1:])]


def test_an_unprivileged_server_lets_others_only_look(start_server, tmp_path, ada, bob):
    (tmp_path / "state").mkdir()
    os.chown(tmp_path / "state", ada.uid, -1)
    # The capability only lets the account read a checkout and a Python that lie under root's home.
    may_read = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    server = start_server(prefix=[program("setpriv"), f"--reuid={ada.uid}", "--regid=100", "--clear-groups", *may_read])
    assert server.address.user == ada.name
    assert server.finished(server.shell("id -u", working_directory="/")).owner == ada.name
    with pytest.raises(RefusedError, match="only be given the role viewer"):
        server.client.add_account(bob.name, "user")
    with pytest.raises(pywbem.AuthError):
        server.wbem(bob.name, bob.password).EnumerateInstances("CIM_BatchJob")
    viewer = server.client_as(bob.name, server.client.add_account(bob.name))
    assert [job.arguments for job in viewer.jobs()] == [None]
    with pytest.raises(DeniedError, match="read-only"):
        viewer.submit(["true"])
