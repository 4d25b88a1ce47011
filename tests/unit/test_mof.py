"""Our base classes against DMTF's, and the draft's classes against the draft."""

import os
import zipfile
from pathlib import Path

import pytest
import pywbem
import pywbem_mock

MOF = Path(__file__).parents[2] / "mof"
NAMESPACE = "root/cimv2"

# These only document a class, so our base words them differently or leaves them out.
PROSE_QUALIFIERS = {
    "classconstraint",
    "description",
    "mappingstrings",
    "modelcorrespondence",
    "umlpackagepath",
    "version",
}

DRAFT_CLASSES = {
    "CIM_BatchQueue": (
        "CIM_JobDestination",
        {
            "QueueEnabled": "boolean",
            "QueueAccepting": "boolean",
            "NumberOnQueue": "uint32",
            "QueueStatus": "uint16",
            "QueueStatusInfo": "string",
            "DefaultJobPriority": "uint32",
            "JobPriorityHigh": "uint32",
            "JobPriorityLow": "uint32",
            "MaxJobWallTime": "uint32",
            "MaxJobCPUTime": "uint32",
            "MaxTotalJobs": "uint32",
            "MaxRunningJobs": "uint32",
            "RunningJobs": "uint32",
            "WaitingJobs": "uint32",
        },
    ),
    "CIM_BatchJob": (
        "CIM_Job",
        {
            "SystemCreationClassName": "string",
            "SystemName": "string",
            "QueueCreationClassName": "string",
            "QueueName": "string",
            "JobStatus": "string",
            "JobID": "string",
            "SchedulingInformation": "string",
            "MaxCPUTime": "uint32",
            "CPUTimeUsed": "uint32",
            "BatchJobStatus": "uint16",
            "TimeCompleted": "datetime",
            "JobOrigination": "string",
        },
    ),
    "CIM_BatchSAP": (
        "CIM_ServiceAccessPoint",
        {"BatchProtocol": "uint16[]", "BatchProtocolInfo": "string[]"},
    ),
    "CIM_BatchService": ("CIM_Service", {}),
    "CIM_RecurringBatchJob": ("CIM_ScheduledJob", {}),
    "CIM_BatchServicingQueue": (
        "CIM_Dependency",
        {"Antecedent": "CIM_OperatingSystem", "Dependent": "CIM_BatchQueue"},
    ),
    "CIM_OSServicingJob": (
        "CIM_Dependency",
        {"Antecedent": "CIM_OperatingSystem", "Dependent": "CIM_BatchJob"},
    ),
    "CIM_QueueForBatchService": (
        "CIM_Dependency",
        {
            "Antecedent": "CIM_BatchQueue",
            "Dependent": "CIM_BatchService",
            "QueueAcceptingFromService": "boolean",
        },
    ),
    "CIM_QueueForwardsToBatchSAP": (
        "CIM_Dependency",
        {"Antecedent": "CIM_BatchSAP", "Dependent": "CIM_BatchQueue"},
    ),
    "CIM_OwningBatchQueue": (
        "CIM_JobDestinationJobs",
        {"Antecedent": "CIM_BatchQueue", "Dependent": "CIM_BatchJob", "QueuePosition": "uint32"},
    ),
    "CIM_BatchSchedulingData": (
        "CIM_ElementSettingData",
        {"ManagedElement": "CIM_BatchJob", "SettingData": "CIM_RecurringBatchJob"},
    ),
}

HOSTED_KEYS = {"SystemCreationClassName", "SystemName", "CreationClassName", "Name"}
DEPENDENCY_KEYS = {"Antecedent", "Dependent"}
DRAFT_KEYS = {
    "CIM_BatchQueue": HOSTED_KEYS,
    "CIM_BatchJob": {"SystemCreationClassName", "SystemName", "QueueCreationClassName", "QueueName", "JobID"},
    "CIM_BatchSAP": HOSTED_KEYS,
    "CIM_BatchService": HOSTED_KEYS,
    "CIM_RecurringBatchJob": {"InstanceID"},
    "CIM_BatchServicingQueue": DEPENDENCY_KEYS,
    "CIM_OSServicingJob": DEPENDENCY_KEYS,
    "CIM_QueueForBatchService": DEPENDENCY_KEYS,
    "CIM_QueueForwardsToBatchSAP": DEPENDENCY_KEYS,
    "CIM_OwningBatchQueue": DEPENDENCY_KEYS,
    "CIM_BatchSchedulingData": {"ManagedElement", "SettingData"},
}

DRAFT_VALUE_MAPS = {
    "CIM_BatchQueue.QueueStatus": {0: "Other", 1: "Unknown", 2: "No Additional Status", 3: "QueueFull"},
    "CIM_BatchJob.BatchJobStatus": {
        1: "Other",
        2: "Unknown",
        3: "Pending",
        4: "Blocked",
        5: "Complete",
        6: "Completed With Error",
        7: "Running",
    },
    "CIM_BatchSAP.BatchProtocol": {0: "Unknown", 1: "Other", 2: "Local"},
}

DRAFT_QUALIFIERS = [
    ("CIM_BatchQueue.MaxJobWallTime", "Units", "Seconds"),
    ("CIM_BatchQueue.MaxJobCPUTime", "Units", "MilliSeconds"),
    ("CIM_BatchJob.MaxCPUTime", "Units", "MilliSeconds"),
    ("CIM_BatchJob.CPUTimeUsed", "Units", "MilliSeconds"),
    ("CIM_BatchJob.SystemCreationClassName", "Propagated", "CIM_BatchQueue.SystemCreationClassName"),
    ("CIM_BatchJob.SystemName", "Propagated", "CIM_BatchQueue.SystemName"),
    ("CIM_BatchJob.QueueCreationClassName", "Propagated", "CIM_BatchQueue.CreationClassName"),
    ("CIM_BatchJob.QueueName", "Propagated", "CIM_BatchQueue.Name"),
    ("CIM_OwningBatchQueue.Antecedent", "Min", 1),
    ("CIM_OwningBatchQueue.Antecedent", "Max", 1),
    ("CIM_OwningBatchQueue.Dependent", "Weak", True),
]


def declared_in(*files):
    """The classes and qualifier types as written, with nothing inherited."""
    repository = pywbem.MOFWBEMConnection()
    compiler = pywbem.MOFCompiler(repository, log_func=None)
    for file in files:
        compiler.compile_file(str(file), NAMESPACE)
    return repository


def qualifier_values(element):
    return {
        name.lower(): qualifier.value
        for name, qualifier in element.qualifiers.items()
        if name.lower() not in PROSE_QUALIFIERS
    }


def type_name(element):
    return (element.reference_class or element.type) + ("[]" if element.is_array else "")


def signatures(cim_class):
    found = {"class": (cim_class.superclass, qualifier_values(cim_class))}
    for prop in cim_class.properties.values():
        found[prop.name] = (type_name(prop), prop.value, qualifier_values(prop))
    for method in cim_class.methods.values():
        parameters = [(p.name, type_name(p), qualifier_values(p)) for p in method.parameters.values()]
        found[f"{method.name}()"] = (method.return_type, qualifier_values(method), parameters)
    return found


def descriptions(cim_class):
    methods = list(cim_class.methods.values())
    parameters = [parameter for method in methods for parameter in method.parameters.values()]
    elements = [cim_class, *cim_class.properties.values(), *methods, *parameters]
    return [element.qualifiers["Description"].value for element in elements]


@pytest.fixture(scope="module")
def ours():
    return declared_in(MOF / "qualifiers.mof", MOF / "base.mof")


@pytest.fixture(scope="module")
def draft():
    repository = declared_in(MOF / "qualifiers.mof", MOF / "base.mof", MOF / "draft.mof")
    return repository.classes[NAMESPACE]


@pytest.fixture(scope="module")
def official_files(ours, tmp_path_factory):
    """DMTF's qualifiers, then its file for each class of our base, in an order that compiles."""
    reference = os.environ.get("JSIM_REFERENCE_DIR")
    if not reference:
        pytest.skip("JSIM_REFERENCE_DIR is not set, so DMTF's schema is not at hand")
    folder = tmp_path_factory.mktemp("dmtf")
    with zipfile.ZipFile(Path(reference, "dmtf", "cim_schema_2.49.0Final-MOFs.zip")) as archive:
        members = {Path(member).stem: member for member in archive.namelist()}
        wanted = ["qualifiers", "qualifiers_optional", *ours.classes[NAMESPACE]]
        return [archive.extract(members[name], folder) for name in wanted]


@pytest.fixture(scope="module")
def official(official_files):
    return declared_in(*official_files)


@pytest.fixture(scope="module", params=["our base", "official schema"])
def server(request):
    """A mock with the draft compiled in. Unlike the bare compiler, it resolves inheritance."""
    if request.param == "our base":
        base = [MOF / "qualifiers.mof", MOF / "base.mof"]
    else:
        base = request.getfixturevalue("official_files")
    connection = pywbem_mock.FakedWBEMConnection(default_namespace=NAMESPACE)
    includes = "".join(f'#pragma include ("{file}")\n' for file in [*base, MOF / "draft.mof"])
    connection.compile_mof_string(includes)
    return connection


def test_base_classes_have_the_official_signatures(ours, official):
    for name, cim_class in ours.classes[NAMESPACE].items():
        assert signatures(cim_class) == signatures(official.classes[NAMESPACE][name]), name


def test_qualifiers_are_declared_as_in_the_official_schema(ours, official):
    assert ours.qualifiers[NAMESPACE] == official.qualifiers[NAMESPACE]


def test_base_includes_every_topic_file():
    includes = (MOF / "base.mof").read_text()
    assert [file.name for file in (MOF / "base").iterdir() if f'"base/{file.name}"' not in includes] == []


def test_every_element_has_a_description(draft):
    for name, cim_class in draft.items():
        assert all(text.strip() for text in descriptions(cim_class)), name


def test_draft_declares_its_eleven_classes_and_the_missing_base(ours, draft):
    assert set(draft) - set(ours.classes[NAMESPACE]) == {*DRAFT_CLASSES, "CIM_ScheduledJob"}


@pytest.mark.parametrize("name", DRAFT_CLASSES)
def test_draft_class_has_its_superclass_and_properties(draft, name):
    properties = {prop.name: type_name(prop) for prop in draft[name].properties.values()}
    assert (draft[name].superclass, properties) == DRAFT_CLASSES[name]


@pytest.mark.parametrize("name", DRAFT_CLASSES)
def test_draft_class_has_its_keys(server, name):
    resolved = server.GetClass(name, LocalOnly=False, IncludeQualifiers=True)
    assert {prop.name for prop in resolved.properties.values() if "Key" in prop.qualifiers} == DRAFT_KEYS[name]


@pytest.mark.parametrize("path", DRAFT_VALUE_MAPS)
def test_draft_property_has_its_value_map(server, path):
    mapping = pywbem.ValueMapping.for_property(server, NAMESPACE, *path.split("."))
    assert dict(mapping.items()) == DRAFT_VALUE_MAPS[path]


@pytest.mark.parametrize(("path", "qualifier", "value"), DRAFT_QUALIFIERS)
def test_draft_property_has_its_qualifier(draft, path, qualifier, value):
    class_name, property_name = path.split(".")
    assert draft[class_name].properties[property_name].qualifiers[qualifier].value == value


def test_scheduled_job_has_the_scheduling_properties_of_a_job(draft):
    names = "RunMonth RunDay RunDayOfWeek RunStartInterval LocalOrUtcTime UntilTime JobRunTimes"
    job = signatures(draft["CIM_Job"])
    assert signatures(draft["CIM_ScheduledJob"]) == {
        "class": ("CIM_JobSettingData", {"abstract": True, "experimental": True}),
        **{name: job[name] for name in names.split()},
    }


def test_our_subclasses_compile(server):
    if not (MOF / "jsim.mof").exists():
        pytest.skip("there is no mof/jsim.mof")
    server.compile_mof_file(str(MOF / "jsim.mof"))
    assert "JSIM_BatchJob" in server.EnumerateClassNames(ClassName="CIM_BatchJob")
