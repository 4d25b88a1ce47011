"""Refusals as SOAP faults."""

from jsim_provider.errors import DeniedError, InvalidError, JsimError, NotFoundError, UnsupportedError
from jsim_provider.languages.errors import TermError, UnrecognisedTermError
from jsim_provider.soap.writing import WSSE, envelope, fields, ours
from jsim_provider.store.database import StoreError

_KINDS = {InvalidError: "invalid", NotFoundError: "notFound", DeniedError: "denied", UnsupportedError: "unsupported"}


class FaultError(JsimError):
    """One with a code of SOAP's or of WS-Security's own, such as `wsse:FailedCheck`."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class ElsewhereError(NotFoundError):
    """The job is one that the service at this URL answers for."""

    def __init__(self, message: str, service: str) -> None:
        super().__init__(message)
        self.service = service


def _detail(error: JsimError) -> str:
    if isinstance(error, TermError):
        name = "InvalidJobTerm"
        if isinstance(error, UnrecognisedTermError):
            name = "UnrecognisedJobTerm"
        return ours(name, fields(term=error.term, line=error.line, reason=error.cause))
    service = None
    if isinstance(error, ElsewhereError):
        service = error.service
    return ours("RequestFailed", fields(kind=_kind(error), reason=str(error), service=service))


def _kind(error: JsimError) -> str:
    for error_class, word in _KINDS.items():
        if isinstance(error, error_class):
            return word
    return "refused"


def fault(error: JsimError) -> bytes:
    """The envelope that reports a refusal. Only a store that fails counts as the server's fault."""
    if isinstance(error, FaultError):
        code = error.code
        detail = ""
    else:
        code = "soap:Client"
        if isinstance(error, StoreError):
            code = "soap:Server"
        detail = f"<detail>{_detail(error)}</detail>"
    words = fields(faultcode=code, faultstring=str(error))
    return envelope(f'<soap:Fault xmlns:wsse="{WSSE}">{words}{detail}</soap:Fault>')
