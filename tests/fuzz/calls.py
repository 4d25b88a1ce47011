"""Sound requests for each HTTP interface. None can start a job, or have the server connect to anything."""

from datetime import UTC, datetime, timedelta
from xml.sax.saxutils import escape

import pywbem
from lxml import etree

from support.soap import jdml
from support.wire import class_name, extrinsic, intrinsic, value

LATER = datetime(2090, 1, 1, tzinfo=UTC)


def text_value(text):
    return value(escape(text))


def array(*texts):
    return f"<VALUE.ARRAY>{''.join(map(text_value, texts))}</VALUE.ARRAY>"


def creation(name, **properties):
    return intrinsic("CreateInstance", NewInstance=pywbem.CIMInstance(name, properties).tocimxmlstr())


def _in_interop(raw):
    moved = raw.edited('<NAMESPACE NAME="root"/><NAMESPACE NAME="cimv2"/>', '<NAMESPACE NAME="interop"/>')
    return moved.with_headers(CIMObject="interop")


def _on_instance(path, method, **parameters):
    raw = extrinsic(method, path.classname, **parameters).edited(class_name(path.classname), path.tocimxmlstr())
    return raw.edited("LOCALCLASSPATH", "LOCALINSTANCEPATH")


def cim_requests(wbem):
    queue = wbem.GetInstance(
        wbem.CreateInstance(pywbem.CIMInstance("JSIM_BatchQueue", {"Name": "spare"})),
        PropertyList=["Name", "MaxTotalJobs", "MaxJobWallTime", "JobPriorityHigh", "OperationalStatus"],
    )
    job = wbem.InvokeMethod("SubmitJob", "JSIM_BatchService", Executable="true", QueueName="spare")[1]["Job"]
    link = wbem.GetInstance(wbem.ReferenceNames(job)[0])
    for path in (job, link.path, queue.path):
        path.namespace = path.host = None
    timing = pywbem.CIMInstance(job.classname, {"Priority": pywbem.Uint32(3), "UntilTime": LATER})
    timing.path = job
    fql = {"FilterQueryLanguage": value("DMTF:FQL"), "FilterQuery": value("Name = 'x'"), "MaxObjectCount": value(99)}
    run = {"RunMonth": pywbem.Uint8(1), "RunDay": pywbem.Sint8(-1), "RunDayOfWeek": pywbem.Sint8(2)}
    recurring = {"Executable": "true", "Paused": True, "UntilTime": LATER, "JobRunTimes": pywbem.Uint32(3)}
    numbers = dict.fromkeys(["Priority", "MaxWallTime", "MaxCPUTime", "CPUs", "Retries", "RetryDelay"], value(1))
    return [
        intrinsic("GetInstance", InstanceName=link.path.tocimxmlstr(), PropertyList=array("Name")),
        intrinsic("ModifyInstance", ModifiedInstance=queue.tocimxmlstr(), PropertyList=array("MaxTotalJobs")),
        intrinsic("ModifyInstance", ModifiedInstance=link.tocimxmlstr()),
        intrinsic("ModifyInstance", ModifiedInstance=timing.tocimxmlstr()),
        intrinsic("CreateInstance", NewInstance=queue.tocimxml(ignore_path=True).toxml()),
        intrinsic("SetProperty", InstanceName=job.tocimxmlstr(), PropertyName=value("Priority"), NewValue=value(3)),
        intrinsic("GetProperty", InstanceName=job.tocimxmlstr(), PropertyName=value("Priority")),
        intrinsic("Associators", ObjectName=job.tocimxmlstr(), ResultClass=class_name("CIM_BatchQueue")),
        intrinsic("ReferenceNames", ObjectName=class_name("CIM_BatchJob"), Role=value("Dependent")),
        intrinsic("OpenReferenceInstances", InstanceName=job.tocimxmlstr(), Role=value("Dependent"), **fql),
        intrinsic("PullInstancePaths", EnumerationContext=value("0a1"), MaxObjectCount=value(1)),
        intrinsic("EnumerateClassNames", ClassName=class_name("CIM_Job"), DeepInheritance=value("TRUE")),
        intrinsic("GetClass", ClassName=class_name("CIM_Job"), PropertyList=array("Name")),
        creation("JSIM_RecurringBatchJob", CronExpression="*/5 1-3 * * mon", TimeZone="Europe/Paris", **recurring),
        creation("JSIM_RecurringBatchJob", Interval=timedelta(days=1), FirstRunTime=LATER - timedelta(9), **recurring),
        creation("JSIM_RecurringBatchJob", RunStartInterval=timedelta(hours=1), **run, **recurring),
        _in_interop(creation("CIM_IndicationFilter", Query="SELECT * FROM CIM_InstCreation", QueryLanguage="WQL")),
        extrinsic("ReadAuditLog", "JSIM_BatchService", After=value(1)),
        extrinsic(
            "SubmitJob",
            "JSIM_BatchService",
            Executable=value("true"),
            Arguments=array("a"),
            Environment=array("A=b"),
            Windows=array("mon-fri 20:00-06:00"),
            TimeZone=value("Europe/Paris"),
            After=array("1:any"),
            ScheduledStartTime=value(pywbem.CIMDateTime(LATER)),
            **numbers,
        ),
        _on_instance(job, "ReadOutput", Offset=value(0), MaxBytes=value(10), Stream=value("stderr")),
        _on_instance(job, "MoveToQueue", QueueName=value("spare")),
    ]


def soap_envelopes(soap, job):
    files = [{"name": "a", "content": b"first", "executable": True}, {"name": "b/c", "content": b"second"}]
    messages = [
        soap.message("submitJob", documentText=jdml("true"), hold=True, queue="default", inputFile=files),
        soap.message("submitJob", document={"_value_1": etree.fromstring(jdml("true"))}, requestID="once"),
        soap.message("getJobTerms", language="JDML"),
        soap.message("getOutput", jobURI=job, stream="stdout", attempt=1, offset=0, length=10),
        soap.message("getOutput", jobURI=job, fileName="a/b"),
        soap.message("describeQueues", queue="default"),
        soap.message("unsubscribe", subscriptionID="0a1"),
        *(soap.message(name, jobURI=job) for name in ("getJobStatus", "suspendJob", "listOutput")),
    ]
    return [etree.tostring(each) for each in messages]


_JOB_FORM = {
    **{"command": "true", "queue": "default", "priority": "1", "cpus": "1", "memory_bytes": "1M", "retries": "1"},  # noqa: PIE800
    **{"wall_seconds": "1h", "cpu_milliseconds": "1m", "environment": "A=b", "working_directory": "/"},  # noqa: PIE800
}
_QUEUE_PATH = '["JSIM_BatchQueue",{"InstanceID":"JSIM:default"},"root/cimv2"]'
# Method, path, and the fields of the query or the form.
CONSOLE_REQUESTS = [
    ("GET", "/console/jobs", {"state": "pending", "queue": "default", "sort": "name", "at": "a", "after": "1"}),
    ("GET", "/console/jobs/1", {"stream": "stderr", "attempt": "1"}),
    ("GET", "/console/jobs/1/output/download", {"stream": "stderr", "attempt": "1"}),
    ("GET", "/console/jobs/1/file", {"name": "a/b"}),
    ("GET", "/console/model/class", {"namespace": "root/cimv2", "name": "CIM_BatchQueue", "start": "[0, 1]"}),
    ("GET", "/console/model/instance", {"path": _QUEUE_PATH}),
    ("GET", "/console/model/associators", {"path": _QUEUE_PATH, "association": "CIM_Dependency", "role": "Dependent"}),
    ("GET", "/files/jobs/1/a/b", {"executable": "true"}),
    ("POST", "/console/submit", {**_JOB_FORM, "name": "a", "after": "1:any", "start_at": "2090-01-01T18:00"}),
    (
        "POST",
        "/console/recurring/new",
        {**_JOB_FORM, "name": "a", "schedule": "every 15m", "until": "2090-01-01T18:00", "max_runs": "3"},
    ),
]
