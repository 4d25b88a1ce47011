"""All of the CMPI provider that needs no WBEM server's headers, against a real jsim."""

import subprocess
from contextlib import closing

import pytest
import pywbem
import requests
from pywbem_mock import FakedWBEMConnection

from jsim_provider.client.connection import NAMESPACE
from jsim_provider.client.transport import UnreachableError
from jsim_provider.cmpi.gateway import Gateway, Route, status_and_words
from jsim_provider.cmpi.indications import Relay
from jsim_provider.cmpi.modifying import Target, unlisted_changes
from jsim_provider.cmpi.registration import registration_files
from jsim_provider.cmpi.replies import Path, read_series
from jsim_provider.config.cim import CimConfig
from jsim_provider.errors import DeniedError, InvalidError, JsimError, RefusedError
from jsim_provider.wire.gateways import principal_header
from jsim_provider.wire.values import ObjectPath
from support import BIN, eventually
from support.daemons import free_ports
from support.wbem_servers import GATEWAY, log_in_gateway

pytestmark = pytest.mark.xdist_group("cmpi-gateway")

SERVICE = ObjectPath("JSIM_BatchService")


@pytest.fixture(scope="module")
def jsim(start_jsim):
    return start_jsim()


def gateway_to(jsim, folder):
    log_in_gateway(jsim, folder / "login")
    return closing(Gateway(str(folder / "login")))


@pytest.fixture
def gateway(jsim, tmp_path):
    with gateway_to(jsim, tmp_path) as gateway:
        yield gateway


def plain(value):
    """pywbem's value or ours, as the text that travels."""
    if isinstance(value, list):
        return [plain(each) for each in value]
    if isinstance(value, Path):
        return {each.name.decode(): plain(each.value) for each in value.keys}
    if isinstance(value, pywbem.CIMInstanceName):
        return {name: plain(each) for name, each in value.items()}
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, bool):
        return str(value).upper()
    return value if value is None else str(value)


def rows(found):
    """As a server builds them: a copy of the model, with the differences set."""
    return [
        {each.name.decode(): plain(each.value) for each in [*model.properties, *different]}
        for model, differences in found
        for different in differences
    ]


def as_rows(instances):
    return [{name: plain(value) for name, value in [*each.path.items(), *each.items()]} for each in instances]


def path_of(name):
    return ObjectPath(name.classname, dict(name))


@pytest.mark.parametrize("properties", [None, [], ["Owner", "Arguments"]])
def test_listings_are_what_the_same_user_gets_from_jsim(jsim, gateway, people, properties):
    ann = people[1]
    direct = jsim.wbem(ann.name, ann.password)
    jsim.client.submit(["echo", "not for ann"], hold=True, array="1-150")
    for arguments in ([], ["<&>", "é😀", ""], ["a\r\nb", "\x01"]):
        jsim.client_as(ann.name, ann.password).submit(["echo", *arguments], hold=True)
    (queue,) = direct.EnumerateInstanceNames("CIM_BatchQueue")
    owning = "CIM_OwningBatchQueue"
    with gateway.speaking_for(ann.name) as connection:
        jobs = rows(connection.list_instances("JSIM_BatchJob", properties))
        assert jobs == as_rows(direct.EnumerateInstances("JSIM_BatchJob", PropertyList=properties))
        assert "not for ann" not in str(jobs)
        assert rows(connection.list_associators(owning, path_of(queue), Route(), properties)) == jobs
        assert not rows(connection.list_associators(owning, path_of(queue), Route(role="Dependent"), properties))
        links = rows(connection.list_references(owning, path_of(queue), None, properties))
        assert links == as_rows(direct.References(queue, ResultClass=owning, PropertyList=properties))


def test_a_class_is_listed_without_its_subclasses(gateway):
    with gateway.speaking_for("root") as connection:
        points = rows(connection.list_instances("JSIM_BatchSAP", []))
        found = rows(connection.list_matches("JSIM_SoapSAP", "WQL", "SELECT Name FROM CIM_BatchSAP"))
    assert [each["CreationClassName"] for each in points + found] == ["JSIM_BatchSAP", "JSIM_SoapSAP"]


def test_neighbours_with_other_properties_take_none_of_the_model_s():
    def instance(name):
        return f'<INSTANCE CLASSNAME="A"><PROPERTY NAME="{name}" TYPE="string"><VALUE>v</VALUE></PROPERTY></INSTANCE>'

    assert sorted(rows(read_series([(instance("x") + instance("y")).encode()])), key=str) == [{"x": "v"}, {"y": "v"}]


def test_a_job_runs_as_the_principal(jsim, gateway, people):
    with gateway.speaking_for(people[1].name) as connection:
        returned, outputs = connection.invoke_method(SERVICE, "SubmitJob", {"Executable": "id", "Arguments": ["-un"]})
    job = {each.name: plain(each.value) for each in outputs}[b"Job"]
    assert returned.value == b"0"
    assert jsim.first_output(job["JobID"]).decode().strip() == people[1].name


def test_a_queue_is_created_changed_and_deleted(jsim, gateway):
    defaults = {"Backend": "local"}
    with gateway.speaking_for("root") as connection:
        created = connection.create_instance("JSIM_BatchQueue", {"Name": "q", "MaxRunningJobs": "3", "Caption": None})
        path = ObjectPath("JSIM_BatchQueue", plain(created))
        connection.modify_instance(path, {**defaults, "MaxTotalJobs": "7", "MaxRunningJobs": None}, defaults, None)
        assert (jsim.client.queue("q").max_jobs, jsim.client.queue("q").max_running) == (7, 3)
        connection.modify_instance(path, {**defaults, "MaxRunningJobs": None}, defaults, ["maxrunningjobs"])
        assert (jsim.client.queue("q").max_jobs, jsim.client.queue("q").max_running) == (7, None)
        (whole,) = rows(connection.get_instance(path, None))
        connection.modify_instance(path, whole | {"MaxTotalJobs": None, "WaitingJobs": "9"}, defaults, None)
        assert jsim.client.queue("q").max_jobs is None
        connection.modify_instance(path, whole | {"WaitingJobs": "9"}, defaults, list(whole))
        assert jsim.client.queue("q").max_jobs == 7
        connection.delete(path)
    assert [each.name for each in jsim.client.queues()] == ["default"]


def test_a_default_that_may_have_been_left_out_is_not_guessed_at():
    target = Target({"Runs": "4", "Paused": "TRUE", "Note": "old"}, writable={"Paused", "Note"})
    part = {"Runs": None, "Paused": "FALSE", "Note": "new"}
    with pytest.raises(InvalidError, match="whether Paused was left out"):
        unlisted_changes(target, part, {"Paused": "FALSE"})
    assert unlisted_changes(target, part | {"Runs": "3"}, {"Paused": "FALSE"}) == {"Paused": "FALSE", "Note": "new"}


def status_for(gateway, principal, action):
    with pytest.raises(JsimError) as caught, gateway.speaking_for(principal) as connection:
        action(connection)
    return status_and_words(caught.value)


def queues(connection):
    return rows(connection.list_instances("JSIM_BatchQueue", []))


def test_refusals_keep_their_statuses(gateway, people):
    for status, action in [
        (2, lambda c: c.create_instance("JSIM_BatchQueue", {"Name": "mine"})),
        (4, lambda c: c.invoke_method(SERVICE, "SubmitJob", {"Executable": "true", "Priority": "high"})),
        (5, lambda c: list(c.list_instances("No_Such", None))),
        (6, lambda c: list(c.get_instance(ObjectPath("JSIM_Account", {"Name": "root"}), None))),
        (14, lambda c: list(c.list_matches("JSIM_BatchJob", "SQL", "SELECT * FROM CIM_Job"))),
        (15, lambda c: list(c.list_matches("JSIM_BatchJob", "WQL", "SELECT"))),
        (17, lambda c: c.invoke_method(SERVICE, "Dance", {})),
    ]:
        assert status_for(gateway, people[1].name, action)[0] == status
    assert status_and_words(KeyError("x")) == (1, "jsim's provider failed: KeyError: 'x'")


@pytest.mark.parametrize("principal", ["", "stranger", "daemon", GATEWAY, "$$", "root\r\nX: y", '"root"', "é\udcff"])
def test_nothing_is_served_to_whom_jsim_does_not_admit(gateway, principal):
    assert status_for(gateway, principal, queues)[0] == 2


def test_a_client_with_no_name_is_the_anonymous_viewer_and_never_more(start_jsim, tmp_path):
    jsim = start_jsim('anonymous_viewer = "nobody"')
    with gateway_to(jsim, tmp_path) as gateway:
        assert "must name an account" in status_for(gateway, "", queues)[1]
        jsim.client.add_account("nobody", "viewer")
        with gateway.speaking_for("") as connection:
            assert len(queues(connection)) == 1
        jsim.client.set_role("nobody", "user")
        assert status_for(gateway, "", queues)[0] == 2


def test_a_gateway_is_a_viewer_and_speaks_for_others_only_in_cim_xml(jsim, gateway):
    with pytest.raises(JsimError, match="can only be viewer"):
        jsim.client.set_role(GATEWAY, "administrator")
    login = (GATEWAY, jsim.client.issue_token(GATEWAY))
    with requests.Session() as session:
        session.trust_env = False
        assert session.get(f"{jsim.address.url}/metrics", auth=login).ok
        assert (
            session.get(f"{jsim.address.url}/metrics", auth=login, headers=principal_header("root")).status_code == 403
        )


def test_the_server_s_account_is_no_gateway(tmp_path):
    (tmp_path / "jsim.toml").write_text('[users]\ngateways = ["root"]')
    done = subprocess.run(
        [BIN / "jsim", "serve", "--port", "0", "--state-dir", tmp_path], capture_output=True, text=True
    )
    assert "give the gateway an account of its own" in done.stderr


def test_it_says_when_jsim_is_down_and_follows_a_restart_and_a_new_token(jsim, gateway, tmp_path):
    jsim.stop()
    status, words = status_for(gateway, "root", queues)
    jsim.start()
    assert (status, words[:12]) == (1, "jsim is down")
    for _ in range(2):
        with gateway.speaking_for("root") as connection:
            assert queues(connection)
        log_in_gateway(jsim, tmp_path / "login")
    assert "jsim login" in status_for(Gateway(str(tmp_path / "none")), "root", queues)[1]


def deliveries(jsim):
    return jsim.wbem().EnumerateInstances("JSIM_DeliveryStatus", namespace="interop")


def job_ids(indications):
    sources = [
        {each.name: each.value for each in indication.properties}[b"SourceInstance"] for indication in indications
    ]
    return {each.value.decode() for source in sources for each in source.properties if each.name == b"JobID"}


@pytest.fixture
def relay(gateway):
    with closing(Relay(gateway, "root/site")) as relay:
        yield relay


def test_indications_hold_what_a_viewer_sees_and_outlast_a_restart(jsim, relay, people):
    heard = []
    relay.admit("filter", people[0].name)
    relay.deliver_with(heard.append)
    first = jsim.client.submit(["echo", "private"], hold=True).id
    jsim.kill()
    second = jsim.start().client.submit(["true"], hold=True).id
    eventually(lambda: job_ids(heard) == {first, second})
    assert "private" not in str(heard)
    assert "/root/site:JSIM_BatchJob." in str(heard)
    assert NAMESPACE not in str(heard)
    relay.dismiss("filter")
    assert (deliveries(jsim), relay.is_active) == ([], False)


def test_nothing_is_relayed_while_a_subscriber_is_refused(jsim, relay, people):
    heard = []
    for principal in (people[1].name, "stranger", ""):
        with pytest.raises(DeniedError):
            relay.admit("refused", principal)
    jsim.stop()
    with pytest.raises(UnreachableError):
        relay.admit("nameless", "")
    relay.admit("allowed", "root")
    relay.admit("unchecked", people[1].name)
    relay.deliver_with(heard.append)
    jsim.start()
    eventually(lambda: deliveries(jsim))
    job = jsim.client.submit(["true"], hold=True).id
    eventually(lambda: f"{people[1].name} may not subscribe" in str(deliveries(jsim)[0]["LastError"]))
    assert heard == []
    relay.dismiss("unchecked")
    eventually(lambda: job_ids(heard) == {job})


def test_an_indication_that_the_server_can_t_make_is_dropped_and_one_that_it_can_t_take_is_kept(jsim, relay):
    heard, faults = [], [RefusedError("not yet"), *[InvalidError("no such class")] * 3]

    def deliver(indication):
        if faults:
            raise faults.pop(0)
        heard.append(indication)

    relay.admit("filter", "root")
    relay.deliver_with(deliver)
    jobs = [jsim.client.submit(["true"], hold=True).id for _ in range(2)]
    eventually(lambda: jobs[1] in job_ids(heard))
    assert deliveries(jsim)[0]["Dropped"] == 1


def destinations(jsim):
    return jsim.wbem().EnumerateInstances("CIM_ListenerDestinationCIMXML", namespace="interop")


def test_only_jsim_can_post_to_the_relay_and_a_new_relay_replaces_a_dead_one(jsim, gateway, relay):
    (port,) = free_ports(1)
    with gateway.speaking_for(None, "interop") as connection:
        left = {"Name": f"cmpi {GATEWAY} root/site {port}", "Destination": f"http://127.0.0.1:{port}/dead"}
        connection.create("CIM_ListenerDestinationCIMXML", left)
    relay.admit("filter", "root")
    relay.deliver_with(print)
    (destination,) = destinations(jsim)
    with requests.Session() as session:
        session.trust_env = False
        assert session.post(destination["Destination"][:-1], data="<CIM/>").status_code == 404


def test_two_servers_with_one_gateway_both_hear(jsim, gateway, relay):
    heard, other_heard = [], []
    with closing(Relay(gateway, "root/site")) as other:
        for each, ears in ((relay, heard), (other, other_heard)):
            each.admit("filter", "root")
            each.deliver_with(ears.append)
        first = jsim.client.submit(["true"], hold=True).id
        eventually(lambda: job_ids(heard) == job_ids(other_heard) == {first})
    second = jsim.client.submit(["true"], hold=True).id
    eventually(lambda: job_ids(heard) == {first, second})


def test_a_subscription_that_jsim_has_lost_is_made_again(jsim, relay):
    heard = []
    relay.admit("filter", "root")
    relay.deliver_with(heard.append)
    wbem = jsim.wbem()
    (subscription,) = wbem.EnumerateInstanceNames("CIM_IndicationSubscription", namespace="interop")
    wbem.DeleteInstance(subscription)
    eventually(lambda: wbem.EnumerateInstanceNames("CIM_IndicationSubscription", namespace="interop"))
    job = jsim.client.submit(["true"], hold=True).id
    eventually(lambda: job_ids(heard) == {job})


def test_a_fault_of_the_gateway_s_login_is_not_put_down_to_the_user(jsim, gateway, tmp_path):
    jsim.client.issue_token(GATEWAY)
    assert status_for(gateway, "root", queues) == (
        1,
        f"jsim refuses the token of its provider's account, {GATEWAY}; save a new one",
    )
    (tmp_path / "login/login.json").write_text("{")
    status, words = status_for(gateway, "root", queues)
    assert (status, words[:39]) == (1, "The login of jsim's provider is damaged")


def test_the_registrations_name_each_class_that_jsim_serves(jsim):
    files = registration_files(CimConfig(), "root/site")
    repository = FakedWBEMConnection()
    repository.compile_mof_string(files["pegasus-classes.mof"])
    direct = jsim.wbem()
    served = {each.classname for root in direct.EnumerateClassNames() for each in direct.EnumerateInstanceNames(root)}
    assert "CIM_ElementConformsToProfile" in served  # it leads to interop
    for name in served - {"CIM_ElementConformsToProfile"}:
        assert repository.GetClass(name)
        assert f'ClassName = "{name}";' in files["pegasus-registration.mof"]
        assert f"[{name}]" in files["jsim-sfcb.reg"]
        assert f"class {name} " in files["jsim-sfcb.mof"] or f": {name} {{}};" in files["jsim-sfcb.mof"]
    assert "ElementConformsToProfile" not in files["jsim-sfcb.reg"]


def test_a_build_that_can_t_work_says_why(jsim, tmp_path):
    def complaint(*options, **variables):
        arguments = ["cmpi", "build", "--headers", tmp_path, "--output", tmp_path / "built", *options]
        environment = jsim.environment | variables
        done = subprocess.run([BIN / "jsim", *arguments], capture_output=True, text=True, env=environment)
        assert done.returncode
        return done.stderr

    assert "has no cmpift.h" in complaint()
    assert "not the name of a namespace" in complaint("--namespace", 'a"b')
    (tmp_path / "cmpift.h").touch()
    assert "there is no no-such-cc" in complaint(CC="no-such-cc")
    assert "false could not compile" in complaint(CC="false")
    assert list((tmp_path / "built").iterdir()) == []
