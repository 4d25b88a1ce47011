"""Refusals. The message names the cause; each interface maps the class to its own status."""


class JsimError(Exception):
    """A request that could not be carried out."""


class InvalidError(JsimError):
    """The request is wrong in itself."""


class NotFoundError(JsimError):
    """The request names something that does not exist."""


class AlreadyExistsError(JsimError):
    """The request would create something a second time."""


class DeniedError(JsimError):
    """The caller may not do this."""


class RefusedError(JsimError):
    """The request is sound, but the present state or a limit forbids it."""


class UnsupportedError(JsimError):
    """The request needs something that this server does not offer."""
