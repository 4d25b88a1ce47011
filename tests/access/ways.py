"""For each operation of the table in docs/reference/permissions.md, every way to ask for it.

A way takes an Actor and someone's Things. One that reads has succeeded if its answer holds the operation's `evidence`,
and any other if it raises nothing.
"""

import json
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from access.actors import denials
from access.things import LIKE_SECRET, SECRET, new_name
from pywbem import CIM_ERR_NOT_FOUND, CIMError, CIMInstance, CIMInstanceName, Uint16, Uint32

from jsim_provider.errors import DeniedError, NotFoundError
from support import ROOT
from support.listeners import create
from support.soap import jdml

TERMINATE = Uint16(4)
SPARE_GATEWAY = "spare-gateway"
DOCUMENT = jdml("true")


class Operation(NamedTuple):
    ways: dict[str, list[Callable]]  # by interface
    evidence: str | None = None
    is_owned: bool = True  # it is about something that has an owner


def operation(evidence=None, is_owned=True, cim=(), **ways):
    """A way through CIM takes a connection in place of the Actor: theirs, a gateway's, and for the first the mock."""
    ways["pywbem"] = [lambda a, t, way=way: way(a.wbem, t) for way in cim]
    ways["gateway"] = [lambda a, t, way=way: way(t.site.through_gateway(a.name), t) for way in cim]
    ways["mock"] = [lambda a, t, way=way: way(a.mock, t) for way in cim[:1]]
    return Operation(ways, evidence, is_owned)


def table():
    """The page's cells, by operation and role."""
    page = (ROOT / "docs/reference/permissions.md").read_text()
    lines = page.partition("| Operation |")[2].partition("\n\n")[0].splitlines()
    roles, _, *rows = ([cell.strip() for cell in line.strip("| ").split("|")] for line in lines)
    return {name: dict(zip(roles, cells, strict=True)) for name, *cells in rows}


def succeeds(way, actor, things, evidence=None):
    try:
        with denials():
            answer = way(actor, things)
    except DeniedError as error:
        refusal = str(error)
    else:
        return evidence is None or evidence in str(answer)
    assert SECRET not in refusal
    return False


def modify(conn, path, **properties):
    instance = CIMInstance(path.classname, properties)
    instance.path = path
    conn.ModifyInstance(instance)


def call(conn, things, method, **parameters):
    return conn.InvokeMethod(method, things.site.service, **parameters)[1]


def of_job(things, instances):
    return [each for each in instances if each["JobID"] == things.job]


def of_recurring(things, instances):
    return [each for each in instances if each["ElementName"] == things.recurring.name.partition("/")[2]]


def pulled(conn, opened, pull="PullInstancesWithPath"):
    instances = list(opened.instances)
    while not opened.eos:
        instances += (opened := getattr(conn, pull)(opened.context, 100)).instances
    return instances


def in_model(path):
    return json.dumps([path.classname, dict(path.keybindings), "root/cimv2"])


def _query(things, select="*", condition="TRUE"):
    return f"SELECT {select} FROM JSIM_BatchJob WHERE JobID = '{things.job}' AND {condition}"


_FEW = {"PropertyList": ["JobID", "Name", "Arguments"]}
_OF_RECURRING = ["ElementName", "Arguments"]
_JOBS = {"ResultClass": "CIM_BatchJob", **_FEW}
READS_OF_A_JOB = [
    lambda c, t: c.GetInstance(t.site.job_path(t.job)).tomof(),
    lambda c, t: of_job(t, c.EnumerateInstances("CIM_BatchJob", **_FEW)),
    lambda c, t: of_job(t, c.Associators(t.site.queue, **_JOBS)),
    lambda c, t: of_job(t, pulled(c, c.OpenEnumerateInstances("CIM_BatchJob", MaxObjectCount=1, **_FEW))),
    lambda c, t: of_job(t, pulled(c, c.OpenAssociatorInstances(t.site.queue, MaxObjectCount=1, **_JOBS))),
    lambda c, t: c.ExecQuery("WQL", _query(t, "Name, Arguments", "Priority >= 0")),
    lambda c, t: pulled(
        c, c.OpenQueryInstances("DMTF:CQL", _query(t, "Name, Arguments", "Priority >= 0")), "PullInstances"
    ),
]


def _subscribe(conn, things):
    handler = create(conn, "CIM_ListenerDestinationCIMXML", Name=new_name(), Destination=things.site.sink)
    conn.DeleteInstance(handler)


def _filter(conn, things):
    query = {"Query": "SELECT * FROM CIM_InstCreation", "QueryLanguage": "WQL"}
    conn.DeleteInstance(create(conn, "CIM_IndicationFilter", Name=new_name(), **query))


def _on_account(way, path_of):
    """To others than administrators, another's account does not exist."""

    def attempt(actor, things):
        try:
            return way(actor, path_of(things.site))
        except (NotFoundError, CIMError) as error:
            if isinstance(error, NotFoundError) or error.status_code == CIM_ERR_NOT_FOUND:
                raise DeniedError(str(error)) from None
            raise

    return attempt


_of_viewer = partial(_on_account, path_of=lambda site: site.new_viewer())
_of_user = partial(_on_account, path_of=lambda site: site.spare_user)
_of_gateway = partial(_on_account, path_of=lambda site: CIMInstanceName("JSIM_Account", {"Name": SPARE_GATEWAY}))


def _add_gateway_again(actor, things):
    root = things.site.root.client
    root.remove_account(SPARE_GATEWAY)
    try:
        actor.client.add_account(SPARE_GATEWAY, "viewer")
    except DeniedError:
        root.add_account(SPARE_GATEWAY, "viewer")
        raise


def _sees_account(name, names):
    if name not in str(names):
        raise NotFoundError(name)


def _new_schedule():
    """Writing the value that a property already has takes no right."""
    number = int(new_name().partition("-")[2])
    return f"{number % 60} {number // 60 % 24} 29 2 *"


def _drained(way):
    def attempt(actor, things):
        try:
            way(actor, things)
            assert things.site.root.client.service().draining
        finally:
            things.site.root.client.drain(False)

    return attempt


def _promote(actor, path):
    actor.server.client.set_role(path["Name"], "user")
    actor.client.set_role(path["Name"], "administrator")


def _backup(things):
    return str(things.site.server.state.parent / new_name())


def _held(things):
    return things.site.job_path(things.held())


_CONTROLS = {"hold": (), "release": (), "cancel": (), "move": ("other",), "reprioritize": (1,), "delete": ()}
_COMMANDS = {"reprioritize": "priority", "delete": "rm"}


def _waiting(things, action):
    return things.submit(queue="stopped") if action == "hold" else things.held()


OPERATIONS = {
    "See queues, and each job's name, program, owner, state, times and resources": operation(
        "public-name",
        cim=[*READS_OF_A_JOB, lambda c, t: c.GetInstance(t.site.queue) and "public-name"],
        client=[lambda a, t: a.client.job(t.job), lambda a, t: a.client.queues() and "public-name"],
        cli=[lambda a, t: a.cli("jobs", t.job), lambda a, t: a.cli("queue", "list") and "public-name"],
        soap=[
            lambda a, t: a.soap.monitoring.getJobStatus(t.job),
            lambda a, t: a.soap.monitoring.describeQueues("default") and "public-name",
        ],
        console=[
            lambda a, t: a.page(f"jobs/{t.job}"),
            lambda a, t: a.page("jobs", search="ublic-na"),
            lambda a, t: a.http(f"/console/jobs/{t.job}"),
            lambda a, t: a.page("queues") and "public-name",
        ],
    ),
    "Read metrics and LDIF": operation(
        "default",
        is_owned=False,
        exports=[lambda a, t: a.http("/metrics"), lambda a, t: a.http("/ldif"), lambda a, t: a.cli("export", "ldif")],
    ),
    "Read a job's arguments, environment and directory": operation(
        SECRET,
        cim=[
            *READS_OF_A_JOB,
            lambda c, t: c.ExecQuery("DMTF:CQL", _query(t, "JobID", f"Arguments[1] LIKE '{LIKE_SECRET}'")) and SECRET,
            lambda c, t: call(c, t, "ExportJSDL", JobID=t.job),
        ],
        client=[lambda a, t: a.client.job(t.job), lambda a, t: a.client.export_jsdl(t.job)],
        cli=[lambda a, t: a.cli("show", t.job), lambda a, t: a.cli("jsdl", t.job)],
        console=[
            lambda a, t: a.page(f"jobs/{t.job}"),
            lambda a, t: a.page(f"jobs/{t.job}/jsdl"),
            lambda a, t: a.page("model/instance", path=in_model(t.site.job_path(t.job))),
        ],
    ),
    "Read a job's output": operation(
        SECRET,
        cim=[
            lambda c, t: c.InvokeMethod("ReadOutput", t.site.job_path(t.job)),
            lambda c, t: call(c, t, "ReadOutput", JobID=t.job),
        ],
        client=[lambda a, t: a.client.output(t.job), lambda a, t: next(a.client.short_outputs([t.job]))],
        cli=[lambda a, t: a.command("logs", t.job)],
        soap=[lambda a, t: a.soap.monitoring.getOutput(t.job).data],
        console=[lambda a, t: a.page(f"jobs/{t.job}/output"), lambda a, t: a.page(f"jobs/{t.job}/output/download")],
    ),
    "List and fetch a job's files": operation(
        SECRET,
        files=[
            lambda a, t: a.http(f"/files/jobs/{t.job}"),
            lambda a, t: a.http(f"/files/jobs/{t.job}/{SECRET}.txt"),
            lambda a, t: a.http(f"/files/jobs/{t.job}?archive=true"),
        ],
        client=[lambda a, t: a.client.files(t.job)],
        cli=[lambda a, t: a.cli("fetch", "-l", t.job)],
        soap=[
            lambda a, t: a.soap.monitoring.listOutput(t.job),
            lambda a, t: a.soap.monitoring.getOutput(t.job, f"{SECRET}.txt").data,
        ],
        console=[
            lambda a, t: a.page(f"jobs/{t.job}/file", name=f"{SECRET}.txt"),
            lambda a, t: a.page(f"jobs/{t.job}/files"),
        ],
    ),
    "Submit jobs and upload their input": operation(
        is_owned=False,
        cim=[
            lambda c, t: call(c, t, "SubmitJob", Executable="true", Hold=True),
            lambda c, t: call(c, t, "SubmitDocument", Document=DOCUMENT, Hold=True),
            lambda c, t: c.CreateInstance(CIMInstance("JSIM_BatchJob", {"Executable": "true", "QueueName": "stopped"})),
        ],
        files=[lambda a, t: a.http(f"/files/uploads/{'0' * 32}/{new_name()}", "PUT", data=b"x")],
        client=[lambda a, t: a.client.submit(["true"], hold=True)],
        cli=[lambda a, t: a.cli("submit", "--hold", "--clean-env", "--cwd", "/", "--", "true")],
        soap=[lambda a, t: a.soap.shell("true", hold=True)],
        console=[
            lambda a, t: a.form("submit", command="true", hold="on"),
            lambda a, t: a.form("submit/file", document=DOCUMENT, hold="on"),
            lambda a, t: a.form(f"uploads?upload={'1' * 32}&name={new_name()}", x="y"),
        ],
    ),
    "Hold, release, cancel, move, reprioritize and delete a job": operation(
        cim=[
            lambda c, t: c.InvokeMethod("RequestStateChange", _held(t), RequestedState=TERMINATE),
            lambda c, t: c.InvokeMethod("KillJob", _held(t), DeleteOnKill=True),
            lambda c, t: c.InvokeMethod("MoveToQueue", _held(t), QueueName="other"),
            lambda c, t: modify(c, _held(t), Priority=Uint32(1)),
            lambda c, t: c.DeleteInstance(_held(t)),
        ],
        client=[lambda a, t, do=do: getattr(a.client, do)(_waiting(t, do), *_CONTROLS[do]) for do in _CONTROLS],
        cli=[lambda a, t, do=do: a.cli(_COMMANDS.get(do, do), _waiting(t, do), *_CONTROLS[do]) for do in _CONTROLS],
        soap=[
            lambda a, t: a.soap.monitoring.suspendJob(_waiting(t, "hold")),
            lambda a, t: a.soap.monitoring.resumeJob(t.held()),
            lambda a, t: a.soap.monitoring.cancelJob(t.held()),
        ],
        console=[
            lambda a, t, do=do: a.form("jobs", job=_waiting(t, do), action=do, queue="other", priority="1")
            for do in _CONTROLS
        ],
    ),
    "Run a job again, or change its terms": operation(
        cim=[
            lambda c, t: c.InvokeMethod("RerunJobs", "JSIM_BatchService", JobID=t.held()),
            lambda c, t: c.InvokeMethod("ModifyJobs", "JSIM_BatchService", JobID=t.held(), Retries=Uint32(1)),
        ],
        client=[lambda a, t: a.client.rerun(t.held()), lambda a, t: a.client.modify(t.held(), retries=1)],
        cli=[lambda a, t: a.cli("rerun", t.held()), lambda a, t: a.cli("modify", t.held(), "--retries", "1")],
        console=[
            lambda a, t: a.form("jobs", job=t.held(), action="rerun"),
            lambda a, t: a.form(f"jobs/rerun?job={t.held()}"),
            lambda a, t: a.form(f"jobs/terms?job={t.held()}", retries="1"),
            lambda a, t: a.page("jobs/terms", job=t.held()),
        ],
    ),
    "Attach to a job, or run a command in it": operation(
        terminal=[lambda a, t: a.enter(t.running, "attach"), lambda a, t: a.enter(t.running, "exec", "true")],
        cli=[lambda a, t: a.command("exec", t.running, "--", "true")],
    ),
    "Create a recurring job": operation(
        is_owned=False,
        cim=[
            lambda c, t: c.CreateInstance(
                CIMInstance("JSIM_RecurringBatchJob", {"Executable": "true", "CronExpression": "@yearly"})
            )
        ],
        client=[lambda a, t: a.client.create_recurring(new_name(), ["true"], cron="@yearly")],
        cli=[lambda a, t: a.cli("recur", "add", new_name(), "--cron", "@yearly", "--cwd", "/", "--", "true")],
        console=[lambda a, t: a.form("recurring/new", name=new_name(), schedule="@yearly", command="true")],
    ),
    "Read what a recurring job runs": operation(
        SECRET,
        cim=[
            lambda c, t: c.GetInstance(t.recurring.path)["Arguments"],
            lambda c, t: of_recurring(t, c.EnumerateInstances("CIM_RecurringBatchJob", PropertyList=_OF_RECURRING)),
        ],
        client=[
            lambda a, t: [each for each in a.client.recurring_jobs() if t.recurring.name.endswith(f"/{each.name}")]
        ],
        cli=[lambda a, t: a.cli("recur", "show", t.recurring.name)],
        console=[lambda a, t: a.page("model/instance", path=in_model(t.recurring.path))],
    ),
    "Pause, reschedule and delete a recurring job": operation(
        cim=[
            lambda c, t: modify(c, t.recurring.path, CronExpression=_new_schedule()),
            lambda c, t: c.DeleteInstance(t.new_recurring().path),
        ],
        client=[
            lambda a, t: a.client.modify_recurring(t.recurring.name, cron=_new_schedule()),
            lambda a, t: a.client.delete_recurring(t.new_recurring().name),
        ],
        cli=[
            lambda a, t: a.cli("recur", "pause", t.new_recurring().name),
            lambda a, t: a.cli("recur", "rm", t.new_recurring().name),
        ],
        console=[
            lambda a, t: a.form(t.recurring.page, paused="on"),
            lambda a, t: a.form(f"{t.new_recurring().page}/delete"),
        ],
    ),
    "Change what a recurring job runs": operation(
        cim=[lambda c, t: modify(c, t.recurring.path, Arguments=[SECRET, new_name()])],
        client=[lambda a, t: a.client.modify_recurring(t.recurring.name, ["echo", SECRET, new_name()])],
        cli=[lambda a, t: a.cli("recur", "set", t.recurring.name, "--", "echo", SECRET, new_name())],
        console=[lambda a, t: a.form(t.recurring.page, command=f"echo {SECRET} {new_name()}")],
    ),
    "Subscribe to indications and notifications, by default": operation(
        is_owned=False,
        cim=[_subscribe, _filter],
        soap=[lambda a, t: a.soap.monitoring.unsubscribe(a.soap.monitoring.subscribe(sink=t.site.sink))],
    ),
    "Create, change and delete queues": operation(
        is_owned=False,
        cim=[
            lambda c, t: c.CreateInstance(CIMInstance("CIM_BatchQueue", {"Name": new_name()})),
            lambda c, t: modify(c, t.site.queue, Description=new_name()),
            lambda c, t: c.DeleteInstance(t.site.new_queue()),
        ],
        client=[
            lambda a, t: a.client.create_queue(new_name()),
            lambda a, t: a.client.modify_queue("default", description=new_name()),
            lambda a, t: a.client.accept_from_service(t.site.new_queue()["Name"], False),
            lambda a, t: a.client.delete_queue(t.site.new_queue()["Name"]),
        ],
        cli=[
            lambda a, t: a.cli("queue", "create", new_name()),
            lambda a, t: a.cli("queue", "set", "default", "--description", new_name()),
            lambda a, t: a.cli("queue", "rm", t.site.new_queue()["Name"]),
        ],
        console=[
            lambda a, t: a.form("queues/new", name=new_name()),
            lambda a, t: a.form("queues/edit?name=default", description=new_name()),
            lambda a, t: a.form(f"queues/delete?name={t.site.new_queue()['Name']}"),
        ],
    ),
    "Drain and stop the server": operation(
        is_owned=False,
        cim=[_drained(lambda c, t: modify(c, t.site.service, Draining=True)), lambda c, t: call(c, t, "StartService")],
        client=[_drained(lambda a, t: a.client.drain())],
        cli=[_drained(lambda a, t: a.cli("drain"))],
        console=[_drained(lambda a, t: a.form("drain", draining="on"))],
    ),
    "Read the audit log": operation(
        "account '",
        is_owned=False,
        cim=[lambda c, t: call(c, t, "ReadAuditLog", MaxEntries=Uint32(10))["Targets"]],
        client=[lambda a, t: list(a.client.audit_log())],
        cli=[lambda a, t: a.cli("audit")],
    ),
    "See others' accounts, and manage viewers": operation(
        is_owned=False,
        cim=[
            lambda c, t: call(c, t, "AddAccount", Name=new_name()),
            _of_viewer(lambda c, path: _sees_account(path["Name"], c.EnumerateInstanceNames("JSIM_Account"))),
            _of_viewer(lambda c, path: c.InvokeMethod("IssueToken", path)),
            _of_viewer(lambda c, path: c.DeleteInstance(path)),
        ],
        client=[
            lambda a, t: a.client.add_account(new_name()),
            _of_viewer(lambda a, path: _sees_account(path["Name"], a.client.accounts())),
            _of_viewer(lambda a, path: a.client.issue_token(path["Name"])),
            _of_viewer(lambda a, path: a.client.remove_account(path["Name"])),
        ],
        cli=[
            lambda a, t: a.cli("user", "add", new_name()),
            _of_viewer(lambda a, path: _sees_account(path["Name"], a.cli("user", "list"))),
            _of_viewer(lambda a, path: a.cli("user", "token", path["Name"])),
            _of_viewer(lambda a, path: a.cli("user", "rm", path["Name"])),
        ],
        console=[
            _of_viewer(
                lambda a, path: _sees_account(
                    path["Name"], a.page("model/class", namespace="root/cimv2", name="JSIM_Account")
                )
            )
        ],
    ),
    "Issue a token that can submit": operation(
        is_owned=False,
        cim=[_of_user(lambda c, path: c.InvokeMethod("IssueToken", path))],
        client=[
            lambda a, t: a.client.add_account("daemon", "user") and t.site.root.client.remove_account("daemon"),
            _of_user(_promote),
            _of_user(lambda a, path: a.client.issue_token(path["Name"])),
        ],
        cli=[_of_user(lambda a, path: a.cli("user", "token", path["Name"]))],
    ),
    "Issue a gateway's token": operation(
        is_owned=False,
        cim=[_of_gateway(lambda c, path: c.InvokeMethod("IssueToken", path))],
        client=[_of_gateway(lambda a, path: a.client.issue_token(path["Name"])), _add_gateway_again],
    ),
    "Speak for another user": operation(
        SECRET,
        is_owned=False,
        header=[lambda a, t: a.speaking_for(t.owner).GetInstance(t.site.job_path(t.job)).tomof()],
    ),
    "Back up": operation(
        is_owned=False,
        cim=[lambda c, t: call(c, t, "Backup", Path=_backup(t))],
        client=[lambda a, t: a.client.back_up(_backup(t))],
        cli=[lambda a, t: a.cli("backup", _backup(t))],
    ),
}
STOPS = [
    lambda a, t: call(a.wbem, t, "StopService"),
    lambda a, t: call(a.mock, t, "StopService"),
    lambda a, t: a.client.stop_server(),
    lambda a, t: a.cli("stop"),
]
