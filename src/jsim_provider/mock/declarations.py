"""A server's classes and qualifiers, in the form that pywbem's mock keeps them in."""

from typing import Any, NamedTuple

_SCOPES = ("CLASS", "ASSOCIATION", "INDICATION", "PROPERTY", "REFERENCE", "METHOD", "PARAMETER")


class Declarations(NamedTuple):
    """Those of one namespace, by lower-case name. Mocks may share them, so nobody changes them in place."""

    qualifiers: dict[str, Any]
    classes: dict[str, Any]

    def __deepcopy__(self, memo: dict[int, Any]) -> "Declarations":
        return self


def read_declarations(server: Any, namespace: str) -> Declarations:
    """Ask a WBEMConnection for them, with inheritance worked out."""
    qualifiers = server.EnumerateQualifiers(namespace)
    for qualifier in qualifiers:
        qualifier.scopes = _every_scope(qualifier.scopes)
    classes = server.EnumerateClasses(
        namespace, DeepInheritance=True, LocalOnly=False, IncludeQualifiers=True, IncludeClassOrigin=True
    )
    for cim_class in classes:
        cim_class.path = None
    return Declarations(
        qualifiers={each.name.lower(): each for each in qualifiers},
        classes={each.classname.lower(): each for each in classes},
    )


def _every_scope(scopes: Any) -> dict[str, bool]:
    """CIM-XML names only the scopes that apply, and has no ANY. The mock looks up each, as MOF gives them."""
    applying = {scope: bool(scopes.get(scope)) for scope in _SCOPES}
    if all(applying.values()):
        return dict.fromkeys(_SCOPES, False) | {"ANY": True}
    return applying | {"ANY": False}


def ancestry(class_store: Any, class_name: str) -> set[str]:
    """The lower-case names of a class and its superclasses. Empty if the store lacks the class."""
    names = set()
    while class_name and class_store.object_exists(class_name):
        names.add(class_name.lower())
        class_name = class_store.get(class_name, copy=False).superclass
    return names


def has_keys_of(cim_class: Any, instance_or_path: Any) -> bool:
    """Whether it names every key of the class."""
    return all(name in instance_or_path for name, each in cim_class.properties.items() if "Key" in each.qualifiers)
