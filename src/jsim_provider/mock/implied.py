"""The instances that follow from what a user has put into the mock, as they would from the same things in a server."""

from collections.abc import Iterator
from typing import Any

from pywbem import CIMInstance, CIMInstanceName

from jsim_provider.mock.declarations import ancestry
from jsim_provider.mock.shared_namespace import SharedNamespace

BATCH = "root/cimv2"
INTEROP = "interop"
NAMESPACE_CLASS = "CIM_Namespace"
_JOB_LINK = "CIM_OwningBatchQueue"
# Each association of a queue: the class at its other end, that end's role, and the queue's.
_QUEUE_LINKS = {
    "CIM_QueueForBatchService": ("JSIM_BatchService", "Dependent", "Antecedent"),
    "CIM_HostedJobDestination": ("CIM_ComputerSystem", "Antecedent", "Dependent"),
}
IMPLIED_CLASSES = frozenset(name.lower() for name in (NAMESPACE_CLASS, _JOB_LINK, *_QUEUE_LINKS))


def implied_instances(namespace: SharedNamespace) -> dict[Any, Any]:
    """By path. Where the user has planted such an instance, that one stands."""
    instances: list[Any] = []
    if namespace.name == INTEROP:
        instances += _own_namespaces(namespace)
    if namespace.name == BATCH:
        instances += _job_links(namespace)
        instances += _queue_links(namespace)
    return {each.path: each for each in instances}


def _planted(namespace: SharedNamespace, class_name: str) -> list[Any]:
    """Those of a class and its subclasses."""
    instances = namespace.planted.iter_values(copy=False)
    return [each for each in instances if class_name.lower() in ancestry(namespace.classes, each.classname)]


def _planted_like_ours(namespace: SharedNamespace, name: str) -> list[Any]:
    """Those of our class, or of the draft's. How a user's own subclass of the draft's is linked is their affair."""
    drafts = [each for each in _planted(namespace, f"CIM_{name}") if each.classname.lower() == f"cim_{name.lower()}"]
    return _planted(namespace, f"JSIM_{name}") + drafts


def _value(instance: Any, name: str) -> Any:
    """A planted instance may have its keys only in its path."""
    return instance.get(name) or instance.path.get(name)


def _linked(namespace: SharedNamespace, association: str, role: str) -> set[Any]:
    return {_value(link, role) for link in _planted(namespace, association)}


def _instance(class_name: str, namespace: str, keys: dict[str, Any]) -> Any:
    return CIMInstance(class_name, keys, path=CIMInstanceName(class_name, keys, namespace=namespace))


def _job_links(namespace: SharedNamespace) -> Iterator[Any]:
    jobs = _planted_like_ours(namespace, "BatchJob")
    if not jobs:
        return
    queues = {path["Name"]: path for path in namespace.live.server.EnumerateInstanceNames("JSIM_BatchQueue", BATCH)}
    queues |= {_value(queue, "Name"): queue.path for queue in _planted(namespace, "CIM_BatchQueue")}
    linked = _linked(namespace, _JOB_LINK, "Dependent")
    for job in jobs:
        queue = queues.get(_value(job, "QueueName"))
        if queue is not None and job.path not in linked:
            yield _instance(_JOB_LINK, BATCH, {"Antecedent": queue, "Dependent": job.path})


def _queue_links(namespace: SharedNamespace) -> Iterator[Any]:
    queues = _planted_like_ours(namespace, "BatchQueue")
    if not queues:
        return
    for association, (far_class, far_role, queue_role) in _QUEUE_LINKS.items():
        far_end = namespace.live.server.EnumerateInstanceNames(far_class, BATCH)[0]
        linked = _linked(namespace, association, queue_role)
        for queue in queues:
            if queue.path not in linked:
                yield _instance(association, BATCH, {far_role: far_end, queue_role: queue.path})


def _own_namespaces(interop: SharedNamespace) -> Iterator[Any]:
    planted = {_value(each, "Name") for each in _planted(interop, NAMESPACE_CLASS)}
    names = [name for name in interop.live.mocks_own() if name not in planted]
    if not names:
        return
    model = interop.live.server.EnumerateInstanceNames(NAMESPACE_CLASS, INTEROP)[0]
    for name in names:
        yield _instance(model.classname, INTEROP, {**model.keybindings, "Name": name})
