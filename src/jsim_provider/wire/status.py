"""CIM status codes (DSP0200, 5.4), and the one mapping between them and our refusals."""

from enum import IntEnum

from jsim_provider import errors


class Status(IntEnum):
    """The CODE of an ERROR element. Each name is DSP0200's, without its CIM_ERR_ prefix."""

    FAILED = 1
    ACCESS_DENIED = 2
    INVALID_NAMESPACE = 3
    INVALID_PARAMETER = 4
    INVALID_CLASS = 5
    NOT_FOUND = 6
    NOT_SUPPORTED = 7
    CLASS_HAS_CHILDREN = 8
    CLASS_HAS_INSTANCES = 9
    INVALID_SUPERCLASS = 10
    ALREADY_EXISTS = 11
    NO_SUCH_PROPERTY = 12
    TYPE_MISMATCH = 13
    QUERY_LANGUAGE_NOT_SUPPORTED = 14
    INVALID_QUERY = 15
    METHOD_NOT_AVAILABLE = 16
    METHOD_NOT_FOUND = 17
    NAMESPACE_NOT_EMPTY = 20
    INVALID_ENUMERATION_CONTEXT = 21
    INVALID_OPERATION_TIMEOUT = 22
    CONTINUATION_ON_ERROR_NOT_SUPPORTED = 26
    SERVER_LIMITS_EXCEEDED = 27


class CimError(errors.JsimError):
    """A refusal whose status only CIM has a word for."""

    def __init__(self, status: Status, description: str) -> None:
        super().__init__(description)
        self.status = status


_STATUSES: dict[type[errors.JsimError], Status] = {
    errors.InvalidError: Status.INVALID_PARAMETER,
    errors.NotFoundError: Status.NOT_FOUND,
    errors.AlreadyExistsError: Status.ALREADY_EXISTS,
    errors.DeniedError: Status.ACCESS_DENIED,
    errors.UnsupportedError: Status.NOT_SUPPORTED,
    errors.RefusedError: Status.FAILED,
}


def status_of(error: errors.JsimError) -> Status:
    """The status that a server answers a refusal with: FAILED where no other fits."""
    if isinstance(error, CimError):
        return error.status
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return status
    return Status.FAILED


def error_for(status: int, description: str) -> errors.JsimError:
    """The exception that a client raises for a status: the inverse of `status_of`."""
    for kind, known in _STATUSES.items():
        if known == status:
            return kind(description)
    if status in list(Status):
        return CimError(Status(status), description)
    return errors.JsimError(description)
