"""What wide.py times. Each operation takes a new held job.

One that lists gives a function that counts the items, which is called once the clock has stopped.
"""

import itertools
import json
import re
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import pywbem
from browser import Browser
from harness import expect, scratch_folder
from raw_http import INSTANCE, NAME, class_name, value, values
from single_job import OWNING, job_path
from soap_messages import jdml, post, with_token

from jsim_provider.mock import mock_connection
from jsim_provider.soap.writing import ours

JOB, SERVICE = "CIM_BatchJob", "JSIM_BatchService"
DOCUMENT = jdml("true", "sample.dat")


class Subject(NamedTuple):
    id: str
    path: str  # its INSTANCENAME


class Desk(ExitStack):
    """A server, and a client for each of its interfaces."""

    def __init__(self, server, size):
        super().__init__()
        self.server, self.size, self.client = server, size, server.client
        self.raw, self.browser = server.connect(), Browser(server.address)
        self.mock = self.enter_context(mock_connection(server.folder.path))
        self.folder = self.enter_context(scratch_folder())
        self.ran = self.client.submit(["echo", "hello"], inputs={"input": __file__}).id
        self.client.wait(self.ran)
        self.names = map("n{}".format, itertools.count())

    def new_subject(self):
        self.raw.reconnect()
        self.browser.close()
        job = self.client.submit(["true"], hold=True).id
        return Subject(job, job_path(self.raw, job))

    def every_job(self, counter):
        """Operations that submit leave a few more than the store began with."""

        def checked():
            expect("Jobs listed", count := counter(), range(self.size, self.size + 1000))
            return count

        return checked


def _marks(marker, *replies):
    return lambda: sum(reply.body().count(marker) for reply in replies)


def _length(items):
    return list(items).__len__


def _cim_xml(desk):
    raw, jobs = desk.raw, class_name(JOB)
    (service,), (system,) = raw.instance_names(SERVICE), raw.instance_names("CIM_ComputerSystem")
    queue = next(each for each in raw.instance_names("CIM_BatchQueue") if ">default<" in each)

    def ask(name, marker=INSTANCE, **parameters):
        return _marks(marker, raw.exchange(raw.intrinsic(name, **parameters)))

    def pull(opening, marker=INSTANCE, pulling="PullInstancesWithPath", **parameters):
        return _marks(marker, *raw.pull(opening, pulling, **parameters))

    def query(condition):
        return _marks(INSTANCE, raw.exchange(raw.query(f"SELECT * FROM JSIM_BatchJob WHERE {condition}")))

    fql = {"FilterQueryLanguage": value("DMTF:FQL"), "FilterQuery": value("Priority > 32")}
    whole = {
        "EnumerateInstances": partial(ask, "EnumerateInstances"),
        "EnumerateInstances, 3 properties": partial(
            ask, "EnumerateInstances", PropertyList=values("JobID", "Owner", "State")
        ),
        "EnumerateInstanceNames": partial(ask, "EnumerateInstanceNames", NAME),
        "Open and Pull instances": partial(pull, "OpenEnumerateInstances"),
        "Open and Pull paths": partial(pull, "OpenEnumerateInstancePaths", NAME, "PullInstancePaths"),
    }
    found = {name: lambda _, each=each: desk.every_job(each(ClassName=jobs)) for name, each in whole.items()} | {
        "Open, the first 50": lambda _: ask("OpenEnumerateInstances", ClassName=jobs, MaxObjectCount=value(50)),
        "Open and Pull, filtered": lambda _: pull("OpenEnumerateInstances", ClassName=jobs, **fql),
        "Open and Pull a queue's jobs": lambda _: pull(
            "OpenAssociatorInstances", InstanceName=queue, AssocClass=OWNING
        ),
        "GetInstance": lambda job: ask("GetInstance", InstanceName=job.path),
        "GetInstance of a queue": lambda _: ask("GetInstance", InstanceName=queue),
        "GetInstance of the service": lambda _: ask("GetInstance", InstanceName=service),
        "GetProperty": lambda job: ask("GetProperty", InstanceName=job.path, PropertyName=value("Priority")),
        "DeleteInstance": lambda job: ask("DeleteInstance", InstanceName=job.path),
        "GetClass": lambda _: ask("GetClass", ClassName=jobs),
        "ExecQuery by ID": lambda job: query(f"JobID = '{job.id}'"),
        "ExecQuery by name": lambda _: query("Name = 'absent'"),
        "ExecQuery by exit code": lambda _: query("ExitCode = 1"),
        "ExecQuery by owner": lambda _: query("Owner = 'user3'"),
        "ExecQuery for running jobs": lambda _: query("State = 'running'"),
    }
    for name in ("Associators", "AssociatorNames", "References", "ReferenceNames"):
        traverse = partial(ask, name, b"<OBJECTPATH>" if name.endswith("Names") else INSTANCE)
        found[f"{name} of a job"] = lambda job, traverse=traverse: traverse(ObjectName=job.path)
        for what, path in (("a queue", queue), ("the service", service), ("the system", system)):
            found[f"{name} of {what}"] = lambda _, traverse=traverse, path=path: traverse(ObjectName=path)
    classes = desk.mock.EnumerateClasses(DeepInheritance=True, IncludeQualifiers=False)
    for name in sorted(
        {each.classname for each in classes} - {each.superclass for each in classes} - {"JSIM_BatchJob"}
    ):
        found[f"EnumerateInstances of {name}"] = lambda _, name=name: ask(
            "EnumerateInstances", ClassName=class_name(name)
        )
    return found


def _mock(desk):
    mock = desk.mock
    keys = mock.ExecQuery("WQL", "SELECT * FROM JSIM_BatchJob WHERE JobID = '1'")[0].path.keybindings
    queue = next(each for each in mock.EnumerateInstanceNames("CIM_BatchQueue") if each["Name"] == "default")

    def path(job):
        return pywbem.CIMInstanceName(
            "JSIM_BatchJob", {**keys, "JobID": job.id, "QueueName": "default"}, namespace="root/cimv2"
        )

    def modify(job):
        changed = pywbem.CIMInstance("JSIM_BatchJob", {"Priority": pywbem.Uint32(7)}, path=path(job))
        mock.ModifyInstance(changed, PropertyList=["Priority"])

    return {
        "EnumerateInstances": lambda _: desk.every_job(_length(mock.EnumerateInstances(JOB))),
        "EnumerateInstanceNames": lambda _: desk.every_job(_length(mock.EnumerateInstanceNames(JOB))),
        "AssociatorNames of a queue": lambda _: _length(mock.AssociatorNames(queue, "CIM_OwningBatchQueue")),
        "GetInstance": lambda job: mock.GetInstance(path(job)),
        "Associators of a job": lambda job: mock.Associators(path(job)),
        "ModifyInstance": modify,
        "KillJob": lambda job: mock.InvokeMethod("KillJob", path(job), DeleteOnKill=False),
        "RequestStateChange": lambda job: mock.InvokeMethod(
            "RequestStateChange", path(job), RequestedState=pywbem.Uint16(4)
        ),
        "MoveToQueue": lambda job: mock.InvokeMethod("MoveToQueue", path(job), QueueName="gpu"),
        "SubmitJob": lambda _: mock.InvokeMethod("SubmitJob", SERVICE, Executable="true", Hold=True),
    }


def _python(desk):
    client = desk.client

    def queue_cycle(_):
        client.create_queue(name := next(desk.names))
        client.delete_queue(name)

    def recurring_cycle(_):
        client.create_recurring(name := next(desk.names), ["true"], cron="0 0 1 1 *")
        client.delete_recurring(name)

    def account_cycle(_):
        client.add_account(name := next(desk.names))
        client.remove_account(name)

    def back_up(_):
        client.back_up(desk.folder / next(desk.names))
        return lambda: desk.size

    def array_cycle(_):
        array = client.submit(["true"], array=f"1-{desk.size}", hold=True).id
        client.reprioritize(array, 7)
        client.cancel(array)
        client.delete(array)
        return lambda: desk.size

    priorities = itertools.cycle([40, 50])
    return {
        "jobs": lambda _: desk.every_job(_length(client.jobs())),
        "jobs, 2 fields": lambda _: desk.every_job(_length(client.jobs(fields=["id", "state"]))),
        "jobs of a queue": lambda _: _length(client.jobs(queue="gpu")),
        "jobs that failed": lambda _: _length(client.jobs(states=["failed"])),
        "unfinished_ids": lambda _: _length(client.unfinished_ids()),
        "job": lambda job: client.job(job.id),
        "submit": lambda _: client.submit(["true"], hold=True),
        "submit after a job": lambda job: client.submit(["true"], after=[job.id]),
        "submit_document": lambda _: client.submit_document(DOCUMENT, hold=True),
        "release and wait": lambda job: (client.release(job.id), client.wait(job.id)),
        "cancel": lambda job: client.cancel(job.id),
        "move": lambda job: client.move(job.id, "gpu"),
        "reprioritize": lambda job: client.reprioritize(job.id, 7),
        "delete": lambda job: client.delete(job.id),
        "output": lambda _: client.output(desk.ran),
        "files": lambda _: client.files(desk.ran),
        "export_jsdl": lambda job: client.export_jsdl(job.id),
        "queues": lambda _: client.queues(),
        "service": lambda _: client.service(),
        "modify_queue": lambda _: client.modify_queue("gpu", default_priority=next(priorities)),
        "create and delete a queue": queue_cycle,
        "create and delete a recurring job": recurring_cycle,
        "add and remove an account": account_cycle,
        "drain and undrain": lambda _: (client.drain(), client.drain(False)),
        "audit_log, first entry": lambda _: next(client.audit_log()),
        "back_up": back_up,
        "submit, reprioritize, cancel and delete an array of that size": array_cycle,
    }


def _commands(desk):
    jsim = desk.server.jsim

    def listed(*options):
        printed = jsim("jobs", *options)
        return lambda: len(json.loads(printed) if "--json" in options else re.findall(rb"(?m)^ *\d+\b", printed))

    found = {
        verb: lambda job, verb=verb: jsim(verb, job.id) for verb in ("show", "why", "jsdl", "release", "cancel", "rm")
    }
    return found | {
        "jobs": lambda _: desk.every_job(listed()),
        "jobs --json": lambda _: desk.every_job(listed("--json")),
        "jobs --unfinished": lambda _: listed("--unfinished"),
        "submit": lambda _: jsim("submit", "--hold", "--", "true"),
        "run": lambda _: jsim("run", "--", "true"),
        "move": lambda job: jsim("move", job.id, "gpu"),
        "logs": lambda _: jsim("logs", desk.ran),
        "wait": lambda _: jsim("wait", desk.ran),
        "queue list": lambda _: jsim("queue", "list"),
        "status": lambda _: jsim("status"),
    }


def _soap(desk):
    def call(name, content=""):
        return desk.raw.ask(post(with_token(desk.server, ours(name, content))))

    about_a_job = ("getJobStatus", "cancelJob", "suspendJob", "resumeJob")
    found = {name: lambda job, name=name: call(name, f"<jobURI>{job.id}</jobURI>") for name in about_a_job}
    for name in ("getOutput", "listOutput"):
        found[name] = lambda _, name=name: call(name, f"<jobURI>{desk.ran}</jobURI>")
    for name in ("getJobTerms", "describeQueues", "listSubscriptions"):
        found[name] = lambda _, name=name: call(name)
    return found | {"submitJob": lambda _: call("submitJob", f"<document>{DOCUMENT}</document><hold>true</hold>")}


def _console(desk):
    browser = desk.browser
    lists = (
        "",
        "?sort=name",
        "?sort=changed",
        "?sort=owner&state=failed",
        "?search=render",
        "?search=absent&sort=name",
    )
    pages = (
        *(f"jobs{each}" for each in lists),
        *("queues", "recurring", "submit", "model", f"jobs/{desk.ran}/output"),
        *(f"model/class?namespace=root/cimv2&name={name}" for name in ("JSIM_BatchJob", "CIM_OwningBatchQueue")),
    )
    found = {page.replace(desk.ran, "ID"): lambda _, page=page: browser.get(f"/console/{page}") for page in pages}
    for action in ("cancel", "move", "delete"):
        found[action] = lambda job, action=action: browser.post("/console/jobs", job=job.id, action=action, queue="gpu")
    return found | {
        "overview": lambda _: browser.get("/"),
        "jobs/ID": lambda job: browser.get(f"/console/jobs/{job.id}"),
    }


def _exports(desk):
    jsim, login = desk.server.jsim, desk.raw.authorization

    def ldif(_):
        printed = jsim("export", "ldif")
        return desk.every_job(lambda: printed.count(b"\nobjectClass: JSIM-BatchJob\n"))

    found = {name: lambda _, name=name: jsim("export", name) for name in ("mof", "cimxml", "ldap-schema")}
    metrics = f"GET /metrics HTTP/1.1\r\nHost: {desk.raw.host}\r\n{login}\r\n".encode()
    return found | {"ldif": ldif, "metrics": lambda _: desk.raw.ask(metrics)}


def operations(desk):
    """The Python client's come last, since its array leaves a gap in the IDs and free pages in the store."""
    interfaces = {
        "CIM-XML": _cim_xml,
        "mock": _mock,
        "CLI": _commands,
        "SOAP": _soap,
        "console": _console,
        "export": _exports,
        "client": _python,
    }
    return {f"{title}: {name}": each for title, make in interfaces.items() for name, each in make(desk).items()}
