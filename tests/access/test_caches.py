"""Nothing that the server keeps for one caller serves another, or outlasts the right to it."""

import http.client
from base64 import b64encode
from contextlib import closing
from itertools import islice

import pytest
import pywbem
from access.things import LIKE_SECRET, SECRET, Things, new_name
from access.ways import OPERATIONS, succeeds

from jsim_provider.errors import DeniedError
from jsim_provider.wire.frames import Greeting
from support import eventually
from support.accounts import administer, unix_account
from support.listeners import Hook, subscribe
from support.wbem_servers import GATEWAY_CONFIG

pytestmark = pytest.mark.xdist_group("access-caches")

CONFIG = f'{GATEWAY_CONFIG}[indications]\nleast_role = "viewer"'
ENUMERATION = (
    '<?xml version="1.0"?><CIM CIMVERSION="2.0" DTDVERSION="2.0"><MESSAGE ID="1" PROTOCOLVERSION="1.0"><SIMPLEREQ>'
    '<IMETHODCALL NAME="EnumerateInstances"><LOCALNAMESPACEPATH><NAMESPACE NAME="root"/><NAMESPACE NAME="cimv2"/>'
    '</LOCALNAMESPACEPATH><IPARAMVALUE NAME="ClassName"><CLASSNAME NAME="CIM_BatchJob"/></IPARAMVALUE>'
    "</IMETHODCALL></SIMPLEREQ></MESSAGE></CIM>"
)
CIM_HEADERS = {
    "Content-Type": 'application/xml; charset="utf-8"',
    "CIMOperation": "MethodCall",
    "CIMMethod": "EnumerateInstances",
    "CIMObject": "root/cimv2",
}


def ways_to(words):
    ((ways, evidence, _),) = (each for name, each in OPERATIONS.items() if name.startswith(words))
    return [(interface, way, evidence) for interface in ways for way in ways[interface]]


# Without a gateway, to which the user's own password or token is nothing.
PUBLIC = [each for each in ways_to("See queues") + ways_to("Read metrics") if each[0] != "gateway"]
PRIVATE = ways_to("Read a job's arguments") + [each for each in ways_to("Read a job's output") if each[0] != "cli"]


def outcomes(ways, actor, things):
    """Both True and False are in it if the interfaces disagree."""
    return {succeeds(way, actor, things, evidence) for _, way, evidence in ways}


@pytest.fixture(scope="module")
def ada(site, stack):
    return site.admit(stack.enter_context(unix_account()).name, "user")


@pytest.fixture(scope="module")
def adas(site, ada):
    things = Things(site, ada.client)
    assert things.job
    site.server.client.wait(things.submit(array="1-3"))
    return things


@pytest.fixture(scope="module")
def bobs_account():
    with unix_account() as account:
        yield account


@pytest.fixture
def bob(site, bobs_account):
    """An administrator, until the test says otherwise."""
    yield site.admit(bobs_account.name, "administrator")
    if bobs_account.name in [each.name for each in site.root.client.accounts()]:
        site.root.client.remove_account(bobs_account.name)


def test_a_new_role_counts_at_once_on_kept_connections(site, adas, bob):
    for role, sees in (("administrator", True), ("user", False), ("administrator", True), ("viewer", False)):
        site.root.client.set_role(bob.name, role)
        assert outcomes(PRIVATE, bob, adas) == {sees}, role
    assert outcomes(ways_to("Submit jobs"), bob, adas) == {False}


@pytest.mark.parametrize("revocation", ["issue_token", "remove_account"])
def test_a_revoked_token_is_refused_at_once_on_kept_connections(site, adas, bob, revocation):
    assert outcomes(PUBLIC, bob, adas) == {True}
    getattr(site.root.client, revocation)(bob.name)
    assert outcomes(PUBLIC, bob, adas) == {False}


def test_a_new_account_of_the_same_name_does_not_revive_the_old_token(site, adas, bob):
    ways = PUBLIC[:1] + [each for each in PUBLIC if each[0] in ("soap", "console")]
    assert outcomes(ways, bob, adas) == {True}
    site.root.client.remove_account(bob.name)
    site.root.client.add_account(bob.name, "administrator")
    assert outcomes(ways, bob, adas) == {False}


def test_a_job_s_credential_ends_with_the_job_and_with_its_owner_s_right(site, bob):
    def credential():
        parent = Things(site, bob.client).submit("echo $JSIM_PASSWORD; sleep 600", delegation=True)
        job = site.actor(bob.name, site.server.first_output(parent).decode().strip())
        assert job.client.queues()
        return parent, job

    (first, ended), (_, demoted) = credential(), credential()
    site.root.client.cancel(first, kill=True)
    site.server.finished(first)
    with pytest.raises(DeniedError):
        ended.client.queues()
    site.root.client.set_role(bob.name, "viewer")
    with pytest.raises(DeniedError):
        demoted.client.queues()


@pytest.mark.parametrize("route", ["cimom", "console", "files"])
def test_one_connection_serves_each_request_by_its_own_login(site, ada, adas, bob, route):
    """As a proxy's does."""
    site.root.client.set_role(bob.name, "user")
    request = {
        "cimom": ("POST", "/cimom", ENUMERATION),
        "console": ("GET", f"/console/jobs/{adas.job}", None),
        "files": ("GET", f"/files/jobs/{adas.job}", None),
    }[route]

    def ask(*login):
        headers = {"Authorization": b"Basic " + b64encode(":".join(login).encode())} if login else {}
        connection.request(*request, CIM_HEADERS | headers)
        response = connection.getresponse()
        return response.status == 401, SECRET.encode() in response.read()

    with closing(http.client.HTTPConnection(site.server.address.url.removeprefix("http://"))) as connection:
        for login, is_refused in (
            ((bob.name, bob.password), False),
            ((), True),
            ((ada.name, bob.password), True),
            ((bob.name, ada.password), True),
            ((ada.name, ""), True),
        ):
            assert ask(ada.name, ada.password) == (False, True)
            assert ask(*login) == (is_refused, False), login


def test_a_page_shows_each_user_their_own_secrets_and_no_others(site, ada, adas, bob):
    site.root.client.set_role(bob.name, "user")
    site.server.finished(Things(site, bob.client).submit())
    viewer = site.admit(new_name(), "viewer")
    wanted = {"PropertyList": ["Owner", "Arguments"]}
    query = f"SELECT Owner, Arguments FROM JSIM_BatchJob WHERE Arguments[1] LIKE '{LIKE_SECRET}'"
    for read in (
        lambda wbem: wbem.EnumerateInstances("CIM_BatchJob", **wanted),
        lambda wbem: wbem.Associators(site.queue, ResultClass="CIM_BatchJob", **wanted),
        lambda wbem: list(wbem.IterEnumerateInstances("CIM_BatchJob", MaxObjectCount=3, **wanted)),
        lambda wbem: wbem.ExecQuery("DMTF:CQL", query),
    ):
        for actor, owners in 2 * [
            (site.root, {ada.name, bob.name}),
            (ada, {ada.name}),
            (bob, {bob.name}),
            (viewer, set()),
        ]:
            assert {each["Owner"] for each in read(actor.wbem) if each["Arguments"]} == owners


def test_an_enumeration_context_is_its_opener_s_alone(site, ada, adas, bob):
    opened = ada.wbem.OpenEnumerateInstances("CIM_BatchJob", MaxObjectCount=1)
    parent = adas.submit("echo $JSIM_PASSWORD; sleep 600", delegation=True)
    her_job = site.actor(ada.name, site.server.first_output(parent).decode().strip())
    for other in (bob, site.root, her_job):
        for use in (
            lambda wbem: wbem.PullInstancesWithPath(opened.context, 1),
            lambda wbem: wbem.CloseEnumeration(opened.context),
        ):
            with pytest.raises(pywbem.CIMError, match="INVALID_ENUMERATION_CONTEXT"):
                use(other.wbem)
    assert SECRET in ada.wbem.PullInstancesWithPath(opened.context, 1).instances[0].tomof()


@pytest.mark.parametrize("is_query", [False, True])
def test_an_open_enumeration_does_not_keep_a_lost_role(site, adas, bob, is_query):
    if is_query:
        opened = bob.wbem.OpenQueryInstances("WQL", "SELECT * FROM JSIM_BatchJob", MaxObjectCount=1)
    else:
        opened = bob.wbem.OpenEnumerateInstances("CIM_BatchJob", MaxObjectCount=1)
    assert SECRET in opened.instances[0].tomof()
    site.root.client.set_role(bob.name, "viewer")
    with pytest.raises(pywbem.CIMError, match="INVALID_ENUMERATION_CONTEXT"):
        (bob.wbem.PullInstances if is_query else bob.wbem.PullInstancesWithPath)(opened.context, 2)


def test_a_request_id_and_an_upload_are_their_user_s_alone(site, ada, bob):
    first, second = (each.client.submit(["true"], hold=True, request_id="same").id for each in (ada, bob))
    assert first != second
    ada.http(f"/files/uploads/{(upload := 'a' * 32)}/hers", "PUT", data=SECRET)
    terms = {"Executable": "true", "Hold": True, "Upload": upload, "Inputs": ["hers"]}
    with pytest.raises(pywbem.CIMError):
        bob.wbem.InvokeMethod("SubmitJob", site.service, **terms)
    bob.http(f"/files/uploads/{upload}", "DELETE")
    assert ada.wbem.InvokeMethod("SubmitJob", site.service, **terms)[0] == 0


def test_subscribers_hear_only_what_they_may_see_and_only_while_they_may(site, ada, adas, bob):
    viewer, query = site.admit(new_name(), "viewer"), "SELECT * FROM CIM_InstCreation"
    probing = f"{query} WHERE SourceInstance.Arguments[1] LIKE '{LIKE_SECRET}' OR SourceInstance.Name = 'last'"
    with closing(Hook()) as hers, closing(Hook()) as his, closing(Hook()) as theirs, closing(Hook()) as probe:
        for actor, hook, wanted in (
            (ada, hers, query),
            (bob, his, query),
            (viewer, theirs, query),
            (viewer, probe, probing),
        ):
            subscribe(actor.wbem, hook.url, wanted, name=new_name(), language="DMTF:CQL")
        assert len(viewer.wbem.EnumerateInstanceNames("CIM_ListenerDestination", "interop")) == 2
        adas.held()
        eventually(lambda: hers.bodies and his.bodies and theirs.bodies)
        assert [SECRET.encode() in hook.bodies[0] for hook in (hers, his, theirs)] == [True, True, False]

        site.root.client.set_role(bob.name, "user")
        assert not bob.wbem.EnumerateInstanceNames("CIM_ListenerDestination", "interop")
        ada.client.submit(["true"], name="last", hold=True)
        eventually(lambda: len(hers.bodies) == 2 and probe.bodies)
        assert len(his.bodies) == 1
        assert b">last<" in probe.bodies[0].replace(b"&gt;", b">").replace(b"&lt;", b"<")


def test_nothing_private_goes_in_plain_http_to_what_may_be_another_host(site, adas):
    with closing(Hook()) as hook:
        url = hook.url.replace("127.0.0.1", "127.1")  # loopback to the resolver, and just a name to the server
        (subscription,) = subscribe(site.root.wbem, url, "SELECT * FROM CIM_InstCreation", name=new_name())
        adas.held()
        assert SECRET.encode() not in eventually(lambda: hook.bodies)[0]
        site.root.wbem.DeleteInstance(subscription)


def test_a_terminal_s_line_takes_input_from_its_user_alone(site, ada, adas, bob):
    path, greeting = f"/terminal/jobs/{adas.running}/attach", '["terminal"]'
    with ada.session.post(ada.address.url + path, greeting, stream=True) as line:
        lines = f"/terminal/lines/{line.headers['jsim-line'].split(chr(34))[1]}"
        assert ada.session.post(ada.address.url + lines).status_code == 200
        assert bob.session.post(bob.address.url + lines).status_code == 404


@pytest.mark.parametrize(
    "change",
    [
        ("usermod", "--password", "changed"),
        ("usermod", "--lock"),
        ("usermod", "--expiredate", "1"),
        ("usermod", "--shell", "/bin/false"),
    ],
    ids=["password", "lock", "expiry", "no shell"],
)
def test_a_change_to_a_unix_account_counts_at_once(site, adas, change):
    ways = {interface: (interface, *rest) for interface, *rest in PUBLIC}.values()
    with unix_account() as account:
        actor = site.actor(account.name, account.password)
        assert outcomes(ways, actor, adas) == {True}
        administer(*change, account.name)
        assert outcomes(ways, actor, adas) == {False}


def test_a_terminal_ends_with_its_user_s_token(site, bob):
    job = Things(site, bob.client).submit("sleep 60", open_session=True)
    greeting = Greeting("terminal", command=("sh", "-c", "while :; do echo tick; sleep 0.05; done"))
    with bob.session.post(f"{bob.address.url}/terminal/jobs/{job}/exec", json=greeting, stream=True) as line:
        pieces = line.iter_content(None)
        assert any(b"tick" in piece for piece in pieces)
        site.root.client.issue_token(bob.name)
        assert len(list(islice(pieces, 200))) < 200
    site.root.client.cancel(job, kill=True)


def test_a_recurring_job_stops_with_its_owner_s_right_to_submit(site, bob):
    bob.client.create_recurring("often", ["true"], every=1)
    site.root.client.set_role(bob.name, "viewer")
    eventually(lambda: "may no longer submit" in str(site.root.client.recurring_jobs()))
    site.root.client.delete_recurring(f"{bob.name}/often")


def test_only_its_owner_chooses_where_a_job_s_file_is_written(site, ada, adas):
    with pytest.raises(DeniedError, match="its owner"):
        site.root.client.stage_out(adas.job, "input", "file:///dev/shm/never")
