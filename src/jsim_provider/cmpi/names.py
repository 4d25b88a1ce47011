"""The names under which a WBEM server knows the library and its providers."""

LIBRARY = "jsim_cmpi"
INDICATION_PROVIDER = "jsim_indications"
_PREFIX = "jsim_"


def provider_of_class(class_name: str) -> str:
    """Each class has its own, for servers differ in which class they name when they ask for a superclass."""
    return _PREFIX + class_name


def class_of_provider(provider: str) -> str:
    """The inverse of `provider_of_class`."""
    return provider.removeprefix(_PREFIX)
