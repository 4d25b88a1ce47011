"""Set-up code that was written for a plain mock, run after jsim is attached."""

import copy
import pickle

import pytest
import pywbem
from pywbem import CIMClass, CIMInstance, CIMInstanceName, CIMProperty, CIMQualifierDeclaration
from pywbem_mock import FakedWBEMConnection

from jsim_provider.mock import mock_connection

SYSTEM = """
Qualifier Key : boolean = false, Scope(property, reference), Flavor(DisableOverride, ToSubclass);
class CIM_ManagedElement { string Note; };
class CIM_ComputerSystem : CIM_ManagedElement { [Key] string Name; };
instance of CIM_ComputerSystem { Name = "mine"; Note = "planted"; };
"""


@pytest.fixture
def pair():
    with mock_connection(default_namespace="mine") as ours:
        yield FakedWBEMConnection(default_namespace="mine"), ours


def status(call, *arguments):
    try:
        call(*arguments)
    except pywbem.CIMError as error:
        return error.status_code
    return 0


@pytest.mark.parametrize(
    "names", [("interop", "/Interop"), ("root/interop", "interop"), ("interop", "root/interop"), ("root/cimv2",) * 2]
)
def test_a_namespace_that_jsim_brings_can_be_added_once(pair, names):
    for conn in pair:
        assert [status(conn.add_namespace, name) for name in names] == [0, pywbem.CIM_ERR_ALREADY_EXISTS]
        assert names[0] in conn.namespaces
    assert len(pywbem.WBEMServer(pair[1]).profiles) == 3


def test_the_users_declarations_take_the_place_of_ours(pair):
    path = CIMInstanceName("CIM_ComputerSystem", {"Name": "mine"}, namespace="root/cimv2")
    objects = [CIMQualifierDeclaration("Version", "uint8"), CIMClass("CIM_Error", [CIMProperty("Why", "")])]
    seen = []
    for conn in pair:
        conn.add_namespace("root/cimv2")
        conn.compile_mof_string(SYSTEM, "root/cimv2")
        conn.add_cimobjects(objects, "root/cimv2")
        for each in objects:
            with pytest.raises(ValueError, match="already"):
                conn.add_cimobjects(each, "root/cimv2")
        classes = [conn.GetClass(name, "root/cimv2") for name in ("CIM_ComputerSystem", "CIM_Error")]
        seen.append((conn.GetInstance(path), classes, conn.GetQualifier("Version", "root/cimv2")))
    assert seen[0] == seen[1]
    assert len(pair[1].EnumerateInstances("CIM_BatchQueue", "root/cimv2")) == 1


def test_a_bad_declaration_leaves_ours_in_place(jsim_mock):
    before = jsim_mock.GetClass("JSIM_BatchQueue")
    with pytest.raises(pywbem.MOFCompileError):
        jsim_mock.compile_mof_string("class JSIM_BatchQueue : CIM_BatchQueue { uint8 Name; };")
    assert jsim_mock.GetClass("JSIM_BatchQueue") == before


def test_a_path_with_too_few_keys_is_not_found(jsim_mock):
    path = CIMInstanceName("JSIM_BatchJob", {"JobID": "900"}, namespace="root/cimv2")
    job = CIMInstance("JSIM_BatchJob", {"JobID": "900"}, path=path)
    jsim_mock.add_cimobjects(job)
    jsim_mock.DeleteInstance(path)
    calls = (jsim_mock.GetInstance, path), (jsim_mock.DeleteInstance, path), (jsim_mock.ModifyInstance, job)
    assert [status(*each) for each in calls] == [pywbem.CIM_ERR_NOT_FOUND] * 3


def test_a_deep_copy_has_its_own_repository_and_the_same_server(jsim_mock):
    jsim_mock.compile_mof_string('class My_Thing { [Key] string Name; }; instance of My_Thing { Name = "a"; };')
    twin = copy.deepcopy(jsim_mock)
    twin.compile_mof_string('instance of My_Thing { Name = "b"; }; class My_Other { };')
    twin.InvokeMethod("SubmitJob", "JSIM_BatchService", Executable="true", Hold=True)
    both = jsim_mock, twin.copy()
    assert [len(each.EnumerateInstances("My_Thing")) for each in both] == [1, 2]
    assert ["My_Other" in each.EnumerateClassNames() for each in both] == [False, True]
    assert [len(each.EnumerateInstances("CIM_BatchJob")) for each in both] == [1, 1]
    with pytest.raises(TypeError, match="pickle its cimrepository"):
        pickle.dumps(jsim_mock)
