"""Jobs that submit jobs, and all that their credential must not open."""

import base64
import http.client
from contextlib import closing
from urllib.parse import urlencode

import pytest
import pywbem
from zeep.wsse import UsernameToken

from jsim_provider.errors import DeniedError
from support import BIN, eventually, program, until_exists
from support.accounts import unix_account
from support.jsdl import shell_job, staged
from support.soap import Soap, fault

SHOW = 'echo "$JSIM_URL $JSIM_USER $JSIM_PASSWORD"'


def parent_job(server, client=None, **options):
    """A running job's ID, and its user name and password."""
    job = (client or server.client).submit(["sh", "-c", f"{SHOW}; sleep 1000"], delegation=True, **options).id
    return job, server.first_output(job).decode().split()[1:]


def test_a_job_runs_children_after_a_restart_of_the_server(server, tmp_path):
    (tmp_path / "data").write_text("staged\n")
    script = f"""
        echo started; {until_exists(tmp_path / "go")}
        {BIN}/jsim run -i data -- /bin/sh -c 'cat data; echo ${{JSIM_PASSWORD-none}} > made'
        {BIN}/jsim fetch 2 made >/dev/null && cat made
    """
    job = server.jsim("submit", "--delegate", "--", "sh", "-ec", script, cwd=tmp_path).stdout.strip()
    server.first_output(job)
    server.kill()
    server.start()
    (tmp_path / "go").touch()
    assert server.finished(job).state == "succeeded", server.client.output(job, "stderr")
    assert server.client.output(job) == b"started\nstaged\nnone\n"
    assert server.client.job("2").owner == server.address.user


def test_the_credential_manages_only_that_job_s_children(shared_server):
    server = shared_server
    parent, login = parent_job(server)
    rival, rival_login = parent_job(server)
    client = server.client_as(*login)
    nephew = server.client_as(*rival_login).submit(["echo", "private"], hold=True).id
    children = client.submit(["echo", "mine"], hold=True, array="1-2")
    assert client.job(children.job_ids[0]).arguments == ["mine"]
    assert "mine" in client.export_jsdl(children.id)
    client.release(children.id)
    client.wait(children.id)
    assert client.output(children.job_ids[1]) == b"mine\n"
    client.delete(children.id)
    for other in (parent, rival, nephew):
        assert not client.job(other).arguments
        for action in (client.cancel, client.hold, client.output, client.delete, client.export_jsdl, client.files):
            with pytest.raises(DeniedError, match="own child jobs"):
                action(other)
    for job in (parent, rival, nephew):
        server.client.cancel(job)


@pytest.mark.parametrize("options", [{"network": ["127.0.0.1"]}, {"queue": "shut"}], ids=["its own", "its queue's"])
def test_a_child_is_no_way_round_its_parent_s_firewall(server, options):
    server.client.create_queue("shut", backend_options=["network_default=127.0.0.1"])
    _, login = parent_job(server, **options)
    client = server.client_as(*login)
    assert "127.0.0.1" in client.export_jsdl(client.submit(["true"], hold=True).id)
    with pytest.raises(DeniedError, match="only Network rules"):
        client.submit(["true"], network=["127.0.0.2"], hold=True)
    with pytest.raises(DeniedError, match="over the network"):
        client.submit_document(shell_job("true", staged("a", source="http://127.0.0.2/a")), hold=True)
    child = server.finished(client.submit_document(shell_job("echo a > a")).id)
    with pytest.raises(DeniedError, match="over the network"):
        client.stage_out(child.id, "a", "http://127.0.0.2/a")


def status(server, login, method, path, body=None, **headers):
    headers["Authorization"] = b"Basic " + base64.b64encode(":".join(login).encode())
    with closing(http.client.HTTPConnection(server.address.url.removeprefix("http://"))) as connection:
        connection.request(method, path, body, headers)
        return connection.getresponse().status


def test_an_administrator_s_job_gets_nothing_else(server):
    server.client.create_recurring("nightly", ["echo", "private"], cron="0 0 * * *")
    watched = {"Name": "f", "Query": "SELECT * FROM CIM_InstCreation", "QueryLanguage": "WQL"}
    server.wbem().CreateInstance(pywbem.CIMInstance("CIM_IndicationFilter", watched), "interop")
    parent, login = parent_job(server, open_session=True)
    client = server.client_as(*login)
    for action in (
        client.drain,
        client.stop_server,
        lambda: list(client.audit_log()),
        lambda: client.add_account("eve"),
        lambda: client.create_queue("mine"),
        lambda: client.create_recurring("later", ["true"], every=60),
        lambda: client.modify_recurring("nightly", paused=True),
        lambda: client.delete_recurring("nightly"),
    ):
        with pytest.raises(DeniedError):
            action()
    assert client.accounts() == []
    assert "private" not in repr(client.recurring_jobs())
    wbem = server.wbem(*login)
    assert "f" in [each["Name"] for each in server.wbem().EnumerateInstanceNames("CIM_IndicationFilter", "interop")]
    assert "f" not in [each["Name"] for each in wbem.EnumerateInstanceNames("CIM_IndicationFilter", "interop")]
    with pytest.raises(pywbem.CIMError, match="ACCESS_DENIED"):
        wbem.CreateInstance(pywbem.CIMInstance("CIM_IndicationFilter", watched | {"Name": "g"}), "interop")
    assert status(server, login, "POST", f"/terminal/jobs/{parent}/exec") == 403
    assert status(server, login, "GET", "/ldif") == 403
    assert status(server, login, "GET", "/console/jobs") == 403
    for name_and_password, expected in ((server.address[1:3], 200), (login, 403)):
        form = urlencode(dict(zip(("name", "password"), name_and_password, strict=True)))
        assert status(server, login, "POST", "/console/sign-in", form) == expected
    with fault("delegated credential may not", "wsse:FailedAuthentication"):
        Soap(server, UsernameToken(*login)).shell("true")
    inside = {"JSIM_URL": server.address.url, "JSIM_USER": login[0], "JSIM_PASSWORD": login[1]}
    assert "delegated credential may not" in server.jsim("console", env=inside, code=1).stderr
    assert "Failed login" not in server.log.read_text()


def test_the_credential_ends_with_its_attempt(server, tmp_path):
    script = f"{SHOW}; {until_exists(tmp_path / 'go')}; test $JSIM_ATTEMPT = 2 && sleep 1000"
    job = server.shell(script, delegation=True, retries=1, retry_delay=0)
    first = server.client_as(*server.first_output(job).decode().split()[1:])
    assert first.job(job).state == "running"
    (tmp_path / "go").touch()
    second = server.client_as(*eventually(lambda: server.client.output(job, attempt=2)).decode().split()[1:])
    assert second.job(job).attempts == 2
    with pytest.raises(DeniedError, match="401"):
        first.job(job)
    server.client.cancel(job)
    server.finished(job)
    with pytest.raises(DeniedError, match="401"):
        second.job(job)


def test_without_delegation_a_job_gets_no_credential(shared_server):
    url, user, password, _ = shared_server.address
    login = {"JSIM_URL": url, "JSIM_USER": user, "JSIM_PASSWORD": password, "PYWBEMCLI_PASSWORD": password}
    environment = shared_server.jsim("run", "--", "env", env=login).stdout
    assert "JSIM_JOB_ID" in environment
    assert "PASSWORD" not in environment


def test_another_user_s_job_reaches_a_tls_server_while_the_account_lasts(start_server):
    server = start_server(config="[server]\ntls = true")
    with unix_account() as ada:
        client = server.client_as(ada.name, server.client.add_account(ada.name, "user"))
        ask = (
            f'{program("curl")} -sf -X OPTIONS --cacert "$JSIM_CA_FILE" -u "$JSIM_USER:$JSIM_PASSWORD" $JSIM_URL/cimom'
        )
        job = client.submit(["sh", "-c", f"{ask} && {SHOW} || echo failed; sleep 1000"], delegation=True).id
        delegate = server.client_as(*server.first_output(job).decode().split()[1:])
        child = delegate.submit(["id", "-u"]).id
        delegate.wait(child)
        assert int(delegate.output(child)) == ada.uid
        server.client.set_role(ada.name, "viewer")
        with pytest.raises(DeniedError, match="401"):
            delegate.submit(["true"])
        server.client.cancel(job, kill=True)
        server.finished(job)
