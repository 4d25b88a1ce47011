"""The operations of DSP0200, 5.4.2, that change classes and qualifier declarations."""

from jsim_provider.cim.schema import CimClass
from jsim_provider.cimxml.declarations import read_class, read_declaration
from jsim_provider.cimxml.invocation import Invocation, Reply, operation
from jsim_provider.errors import InvalidError
from jsim_provider.wire.xml_reading import Element


def _element(call: Invocation, parameter: str, tag: str) -> Element:
    element = call.arguments[parameter.lower()]
    if getattr(element, "tag", None) != tag:
        raise InvalidError(f"{parameter} must be a {tag} element")
    return element


def _class(call: Invocation, parameter: str) -> CimClass:
    return read_class(_element(call, parameter, "CLASS"), call.schema.qualifiers)


@operation("CreateClass", "NewClass")
async def _create_class(call: Invocation) -> Reply:
    await call.broker.editor.create_class(call.request, call.namespace, _class(call, "NewClass"))
    return ""


@operation("ModifyClass", "ModifiedClass")
async def _modify_class(call: Invocation) -> Reply:
    await call.broker.editor.modify_class(call.request, call.namespace, _class(call, "ModifiedClass"))
    return ""


@operation("DeleteClass", "ClassName")
async def _delete_class(call: Invocation) -> Reply:
    await call.broker.editor.delete_class(call.request, call.namespace, call.arguments["classname"].class_name)
    return ""


@operation("SetQualifier", "QualifierDeclaration")
async def _set_qualifier(call: Invocation) -> Reply:
    declaration = read_declaration(_element(call, "QualifierDeclaration", "QUALIFIER.DECLARATION"))
    await call.broker.editor.set_qualifier(call.request, call.namespace, declaration)
    return ""


@operation("DeleteQualifier", "QualifierName")
async def _delete_qualifier(call: Invocation) -> Reply:
    await call.broker.editor.delete_qualifier(call.request, call.namespace, call.arguments["qualifiername"])
    return ""
