"""Reading the stored classes and instances as a server starts.

What no longer fits, such as a subclass of a class whose provider was uninstalled, stays in the store and is not served.
"""

import logging
from collections.abc import Iterable

from jsim_provider.cim.broker import Broker
from jsim_provider.cim.declaring import named_classes
from jsim_provider.cim.schema import CimClass, Schema, inheriting
from jsim_provider.cim.static import StaticRow
from jsim_provider.errors import JsimError, NotFoundError
from jsim_provider.repository.storage import Document
from jsim_provider.wire.xml_reading import read_instance

logger = logging.getLogger(__name__)


def add_classes(namespace: str, schema: Schema, stored: Iterable[CimClass]) -> dict[str, CimClass]:
    """Add those that fit to the schema, each after its superclass. Gives them as declared, by lower-case name."""
    fitting = {}
    for declared in stored:
        if declared.name.lower() in schema.classes:
            logger.warning("The stored class %s:%s is hidden by a registered one", namespace, declared.name)
        else:
            fitting[declared.name.lower()] = declared
    _drop_incomplete(namespace, schema, fitting)

    def add(declared: CimClass) -> None:
        parent = (declared.superclass or "").lower()
        if parent and parent not in schema.classes:
            add(fitting[parent])
        if declared.name.lower() not in schema.classes:
            schema.put(inheriting(declared, schema.classes.get(parent)))

    for declared in fitting.values():
        add(declared)
    return fitting


def _drop_incomplete(namespace: str, schema: Schema, classes: dict[str, CimClass]) -> None:
    needs = {name: named_classes(each) | {(each.superclass or name).lower()} for name, each in classes.items()}
    count = None
    while count != len(classes):
        count = len(classes)
        for name in list(classes):
            missing = sorted(each for each in needs[name] if each not in classes and each not in schema.classes)
            if missing:
                dropped = classes.pop(name).name
                logger.warning("The stored class %s:%s is not served: it needs %s", namespace, dropped, missing[0])


def add_instances(broker: Broker, documents: Iterable[Document]) -> None:
    """Give each instance to the static provider of its class."""
    problems = {}
    for document in sorted(documents, key=lambda each: int(each.name)):
        instance = read_instance(document.element())
        try:
            provider = broker.static.get((broker.namespace(document.namespace), instance.class_name.lower()))
            if provider is None:
                raise NotFoundError("The class is gone, or has a provider")
            values = provider.with_defaults(provider.typed(instance.properties))
            provider.check_new(values)
        except JsimError as error:
            problems[document.namespace, instance.class_name] = error
        else:
            provider.hold(StaticRow(int(document.name), values))
    for (namespace, class_name), problem in problems.items():
        logger.warning("Stored instances of %s:%s are not served: %s", namespace, class_name, problem)
