"""Sound requests, each damaged in one or two places, get a refusal that names a cause and never a crash."""

import copy
import random

from lxml import etree

from support.wire import ask, class_name, extrinsic, intrinsic, value

TAGS = ["VALUE", "VALUE.ARRAY", "VALUE.NULL", "VALUE.REFERENCE", "KEYVALUE", "INSTANCE", "CLASSNAME", "INSTANCENAME"]
TEXTS = ["", " ", "0", "-1", "1e999", "9" * 40, "TRUE", "é😀", "CIM_Job", "Name", "99999999999999.000000+000"]


def sound_requests(conn):
    job = conn.InvokeMethod("SubmitJob", "JSIM_BatchService", Executable="true", Hold=True)[1]["Job"]
    link = conn.GetInstance(conn.ReferenceNames(job)[0])
    queue = conn.GetInstance(link["Antecedent"], PropertyList=["Name", "MaxTotalJobs", "OperationalStatus"])
    for path in (job, link.path, queue.path):
        path.namespace = path.host = None
    names = f"<VALUE.ARRAY>{value('Name')}</VALUE.ARRAY>"
    fql = {"FilterQueryLanguage": value("DMTF:FQL"), "FilterQuery": value("Name = 'x'"), "MaxObjectCount": value(99)}
    return [
        intrinsic("GetInstance", InstanceName=link.path.tocimxmlstr(), PropertyList=names),
        intrinsic("ModifyInstance", ModifiedInstance=queue.tocimxmlstr(), PropertyList=names),
        intrinsic("ModifyInstance", ModifiedInstance=link.tocimxmlstr()),
        intrinsic("CreateInstance", NewInstance=queue.tocimxml(ignore_path=True).toxml()),
        intrinsic("SetProperty", InstanceName=job.tocimxmlstr(), PropertyName=value("Priority"), NewValue=value(3)),
        intrinsic("Associators", ObjectName=job.tocimxmlstr(), ResultClass=class_name("CIM_BatchQueue")),
        intrinsic("OpenReferenceInstances", InstanceName=job.tocimxmlstr(), Role=value("Dependent"), **fql),
        intrinsic("EnumerateClassNames", ClassName=class_name("CIM_Job"), DeepInheritance=value("TRUE")),
        extrinsic("ReadAuditLog", "JSIM_BatchService", After=value(1)),
    ]


def damage(chance, root):
    elements = list(root.find(".//SIMPLEREQ").iter())
    element, other = chance.choice(elements[1:] or elements), chance.choice(elements)
    match chance.randrange(5):
        case 0:
            element.tag = chance.choice(TAGS)
        case 1:
            element.text = chance.choice(TEXTS)
        case 2:
            element.set(chance.choice([*element.attrib, "NAME"]), chance.choice(TEXTS))
        case 3:
            element.append(copy.deepcopy(other))
        case 4 if element is not elements[0]:
            element.getparent().remove(element)


def test_damaged_requests_are_refused_cleanly(server):
    chance, requests, outcomes = random.Random(1), sound_requests(server.wbem()), set()
    for _ in range(1500):
        raw = chance.choice(requests)
        root = etree.fromstring(raw.body.encode())
        for _ in range(chance.randint(1, 2)):
            damage(chance, root)
        raw = raw._replace(body=etree.tostring(root, encoding="unicode"))
        answer = ask(server, raw)
        outcomes.add(answer.cim_status if answer.status == 200 else answer.status)
        assert not outcomes & {1, 500}, (raw.body, answer.body)
    assert outcomes >= {0, 4, 6, 400}
