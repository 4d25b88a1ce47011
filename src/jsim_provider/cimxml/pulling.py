"""The Open and Pull operations of DSP0200, 5.4.2.24."""

import asyncio
from collections.abc import Generator

from jsim_provider.cim.provider import Scan
from jsim_provider.cim.querying import filter_scans, run_filter, run_query
from jsim_provider.cim.traversal import traverse
from jsim_provider.cimxml.classes import ClassView, class_xml
from jsim_provider.cimxml.cursor import Cursor
from jsim_provider.cimxml.instances import Form, Shape
from jsim_provider.cimxml.invocation import Invocation, Reply, enclosed, operation, returning
from jsim_provider.cimxml.operations import FAR_END
from jsim_provider.errors import InvalidError
from jsim_provider.wire.status import CimError, Status
from jsim_provider.wire.xml_writing import value_xml

_OPEN = "FilterQueryLanguage FilterQuery OperationTimeout ContinueOnError MaxObjectCount"


def _filter_of(call: Invocation) -> tuple[str, str]:
    """The language and the text. Both are empty if there is no filter."""
    language = call.get("filterquerylanguage", "")
    text = call.get("filterquery", "")
    if bool(language) != bool(text):
        raise InvalidError("FilterQuery and FilterQueryLanguage must be given together")
    return language, text


def _opened_form(call: Invocation) -> Form:
    if call.name.endswith("paths"):
        return Form.PATH
    return Form.INSTANCE_WITH_PATH


@operation("OpenEnumerateInstances", "ClassName", f"DeepInheritance IncludeClassOrigin PropertyList {_OPEN}")
@operation("OpenEnumerateInstancePaths", "ClassName", _OPEN)
async def _open_enumeration(call: Invocation) -> Reply:
    cim_class = call.cim_class()
    language, text = _filter_of(call)
    if text:
        scans = run_filter(call.broker, call.request, call.namespace, cim_class, language=language, text=text)
    else:
        scans = call.broker.scans(call.request, call.namespace, cim_class)
    return _open(call, scans, call.shape(_opened_form(call), cim_class))


@operation("OpenAssociatorInstances", "InstanceName", f"{FAR_END} IncludeClassOrigin PropertyList {_OPEN}")
@operation("OpenAssociatorInstancePaths", "InstanceName", f"{FAR_END} {_OPEN}")
@operation("OpenReferenceInstances", "InstanceName", f"ResultClass Role IncludeClassOrigin PropertyList {_OPEN}")
@operation("OpenReferenceInstancePaths", "InstanceName", f"ResultClass Role {_OPEN}")
async def _open_traversal(call: Invocation) -> Reply:
    to_far_end = "associator" in call.name
    source = call.arguments["instancename"]
    route = call.route(to_far_end)
    scans = traverse(call.broker, call.request, call.namespace, source=source, route=route, to_far_end=to_far_end)
    language, text = _filter_of(call)
    if text:
        scans = filter_scans(call.schema, scans, language=language, text=text)
    return _open(call, scans, call.shape(_opened_form(call)))


@operation(
    "OpenQueryInstances",
    "FilterQuery FilterQueryLanguage",
    "ReturnQueryResultClass OperationTimeout ContinueOnError MaxObjectCount",
)
async def _open_query(call: Invocation) -> Reply:
    language = call.arguments["filterquerylanguage"]
    text = call.arguments["filterquery"]
    cim_class, properties, scans = run_query(call.broker, call.request, call.namespace, language=language, text=text)
    result_class = ""
    if call.get("returnqueryresultclass"):
        view = ClassView(local_only=False, qualifiers=False, properties=properties)
        result_class = f'<PARAMVALUE NAME="QueryResultClass">{class_xml(cim_class, view)}</PARAMVALUE>'
    return _open(call, scans, Shape(Form.INSTANCE, properties), result_class)


_PULLS = {
    Form.INSTANCE_WITH_PATH: "PullInstancesWithPath",
    Form.PATH: "PullInstancePaths",
    Form.INSTANCE: "PullInstances",
}


def _open(call: Invocation, scans: list[Scan], shape: Shape, outputs: str = "") -> Reply:
    if call.get("continueonerror"):
        raise CimError(Status.CONTINUATION_ON_ERROR_NOT_SUPPORTED, "ContinueOnError is not supported")
    context = call.enumerations.open(
        user=call.request.caller,
        cursor=Cursor(scans, shape, call.cache),
        namespace=call.namespace,
        pull_operation=_PULLS[shape.form],
        timeout=call.get("operationtimeout"),
    )
    return _page(call, context, outputs)


def _page(call: Invocation, context: str, outputs: str = "") -> Generator[bytes, None, None]:
    enumeration = call.enumerations.find(call.request.caller, call.namespace, context)
    stays_open = False
    try:
        with enumeration.in_use():
            yield from enclosed(enumeration.cursor.read(call.get("maxobjectcount", 0)))
        stays_open = not enumeration.cursor.exhausted
    finally:
        # After an error or a lost connection, going on would skip what the client never got.
        if not stays_open:
            call.enumerations.close(call.request.caller, context)
    next_context = ""
    if stays_open:
        next_context = context
    yield (
        f'<PARAMVALUE NAME="EndOfSequence" PARAMTYPE="boolean">{value_xml(not stays_open, "boolean")}</PARAMVALUE>'
        f'<PARAMVALUE NAME="EnumerationContext" PARAMTYPE="string"><VALUE>{next_context}</VALUE></PARAMVALUE>'
        f"{outputs}"
    ).encode()


@operation("PullInstancesWithPath", "EnumerationContext MaxObjectCount")
@operation("PullInstancePaths", "EnumerationContext MaxObjectCount")
@operation("PullInstances", "EnumerationContext MaxObjectCount")
async def _pull(call: Invocation) -> Reply:
    context = call.arguments["enumerationcontext"]
    expected = call.enumerations.find(call.request.caller, call.namespace, context).pull_operation
    if expected.lower() != call.name:
        raise CimError(Status.FAILED, f"This enumeration is read with {expected}")
    return _page(call, context)


@operation("CloseEnumeration", "EnumerationContext")
async def _close_enumeration(call: Invocation) -> Reply:
    call.enumerations.find(call.request.caller, call.namespace, call.arguments["enumerationcontext"])
    call.enumerations.close(call.request.caller, call.arguments["enumerationcontext"])
    return ""


@operation("EnumerationCount", "EnumerationContext")
async def _enumeration_count(call: Invocation) -> Reply:
    enumeration = call.enumerations.find(call.request.caller, call.namespace, call.arguments["enumerationcontext"])
    remaining = 0
    with enumeration.in_use():
        for count in enumeration.cursor.count_remaining():
            remaining += count
            await asyncio.sleep(0)
    return returning(value_xml(remaining, "uint64"))
