"""The intrinsic operations of DSP0200, 5.4.2, that answer in one reply."""

from jsim_provider.cim import writing
from jsim_provider.cim.provider import Reference
from jsim_provider.cim.querying import run_query
from jsim_provider.cim.schema import CimClass, Member
from jsim_provider.cim.traversal import traverse, traverse_classes
from jsim_provider.cimxml.classes import class_xml, declaration_xml
from jsim_provider.cimxml.instances import Form, Shape, encoder, member_xml
from jsim_provider.cimxml.invocation import Invocation, Reply, enclosed, operation, returning
from jsim_provider.errors import InvalidError, NotFoundError
from jsim_provider.wire.status import CimError, Status
from jsim_provider.wire.values import Instance, ObjectPath, coerce_exactly
from jsim_provider.wire.xml_writing import name_xml, path_xml

_CLASS_VIEW = "LocalOnly IncludeQualifiers IncludeClassOrigin"
FAR_END = "AssocClass ResultClass Role ResultRole"

# Classes and qualifiers


@operation("GetClass", "ClassName", f"{_CLASS_VIEW} PropertyList")
async def _get_class(call: Invocation) -> Reply:
    return returning(class_xml(call.cim_class(Status.NOT_FOUND), call.class_view()))


@operation("EnumerateClasses", "", f"ClassName DeepInheritance {_CLASS_VIEW}")
@operation("EnumerateClassNames", "", "ClassName DeepInheritance")
async def _enumerate_classes(call: Invocation) -> Reply:
    parent = None
    if call.get("classname"):
        parent = call.cim_class()
    # A list, for the schema may change while the reply is sent.
    classes = list(call.schema.subclasses(parent, call.get("deepinheritance", False)))
    view = call.class_view()
    if call.name == "enumerateclassnames":
        return returning("".join(name_xml(ObjectPath(each.name)) for each in classes))
    return enclosed(class_xml(each, view).encode() for each in classes)


@operation("GetQualifier", "QualifierName")
async def _get_qualifier(call: Invocation) -> Reply:
    name = call.arguments["qualifiername"]
    if name.lower() not in call.schema.qualifiers:
        raise NotFoundError(f"There is no qualifier {name[:256]}")
    return returning(declaration_xml(call.schema.qualifiers[name.lower()]))


@operation("EnumerateQualifiers")
async def _enumerate_qualifiers(call: Invocation) -> Reply:
    return returning("".join(map(declaration_xml, call.schema.qualifiers.values())))


# Instances


@operation("GetInstance", "InstanceName", f"{_CLASS_VIEW} PropertyList")
async def _get_instance(call: Invocation) -> Reply:
    provider, row = call.instance()
    return returning(encoder(provider, call.shape(Form.INSTANCE))(row))


@operation("EnumerateInstances", "ClassName", f"DeepInheritance {_CLASS_VIEW} PropertyList")
@operation("EnumerateInstanceNames", "ClassName")
async def _enumerate_instances(call: Invocation) -> Reply:
    cim_class = call.cim_class()
    form = Form.NAMED_INSTANCE
    if call.name == "enumerateinstancenames":
        form = Form.NAME
    return call.listing(call.broker.scans(call.request, call.namespace, cim_class), call.shape(form, cim_class))


@operation("CreateInstance", "NewInstance")
async def _create_instance(call: Invocation) -> Reply:
    provider, row = await writing.create_instance(call.broker, call.request, call.namespace, call.get("newinstance"))
    return returning(encoder(provider, Shape(Form.NAME))(row))


@operation("ModifyInstance", "ModifiedInstance", "IncludeQualifiers PropertyList")
async def _modify_instance(call: Invocation) -> Reply:
    instance: Instance = call.arguments["modifiedinstance"]
    if instance.path is None:
        raise InvalidError("ModifiedInstance must come with its path")
    await writing.modify_instance(
        call.broker, call.request, call.instance(instance.path), instance=instance, property_list=call.property_list()
    )
    return ""


@operation("DeleteInstance", "InstanceName")
async def _delete_instance(call: Invocation) -> Reply:
    provider, row = call.instance()
    await provider.delete(call.request, row)
    return ""


def _named_property(call: Invocation) -> tuple[Reference, Member]:
    target = call.instance()
    name = call.arguments["propertyname"]
    cim_class = target.provider.cim_class
    if name.lower() not in cim_class.properties:
        raise CimError(Status.NO_SUCH_PROPERTY, f"{cim_class.name} has no property {name[:256]}")
    return target, cim_class.properties[name.lower()]


@operation("GetProperty", "InstanceName PropertyName")
async def _get_property(call: Invocation) -> Reply:
    target, member = _named_property(call)
    return returning(member_xml(target.provider.read(target.row, member.name), member))


@operation("SetProperty", "InstanceName PropertyName", "NewValue")
async def _set_property(call: Invocation) -> Reply:
    target, member = _named_property(call)
    value = call.get("newvalue")
    try:
        coerce_exactly(member.name, value, member.type, member.is_array)
    except InvalidError as error:
        raise CimError(Status.TYPE_MISMATCH, str(error)) from None
    instance = Instance(target.provider.cim_class.name, {member.name: value})
    await writing.modify_instance(call.broker, call.request, target, instance=instance, property_list=[member.name])
    return ""


# Associations and queries


@operation("Associators", "ObjectName", f"{FAR_END} IncludeQualifiers IncludeClassOrigin PropertyList")
@operation("AssociatorNames", "ObjectName", FAR_END)
@operation("References", "ObjectName", "ResultClass Role IncludeQualifiers IncludeClassOrigin PropertyList")
@operation("ReferenceNames", "ObjectName", "ResultClass Role")
async def _traverse(call: Invocation) -> Reply:
    source: ObjectPath = call.arguments["objectname"]
    to_far_end = call.name.startswith("associator")
    names_only = call.name.endswith("names")
    route = call.route(to_far_end)
    if source.keys is None:
        return _associated_classes(call, traverse_classes(call.schema, source, route, to_far_end), names_only)
    scans = traverse(call.broker, call.request, call.namespace, source=source, route=route, to_far_end=to_far_end)
    if names_only:
        return call.listing(scans, call.shape(Form.OBJECT_PATH))
    return call.listing(scans, call.shape(Form.OBJECT_WITH_PATH))


def _associated_classes(call: Invocation, classes: list[CimClass], names_only: bool) -> Reply:
    view = call.class_view(local_only=False, qualifiers=False)
    found = []
    for each in classes:
        path = path_xml(ObjectPath(each.name, namespace=call.namespace), call.host)
        if names_only:
            found.append(f"<OBJECTPATH>{path}</OBJECTPATH>")
        else:
            found.append(f"<VALUE.OBJECTWITHPATH>{path}{class_xml(each, view)}</VALUE.OBJECTWITHPATH>")
    return returning("".join(found))


@operation("ExecQuery", "QueryLanguage Query")
async def _exec_query(call: Invocation) -> Reply:
    language = call.arguments["querylanguage"]
    text = call.arguments["query"]
    _, properties, scans = run_query(call.broker, call.request, call.namespace, language=language, text=text)
    return call.listing(scans, Shape(Form.OBJECT_WITH_PATH, properties, host=call.host))
