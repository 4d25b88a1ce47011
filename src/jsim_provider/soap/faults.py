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


def _detail(error: JsimError) -> str:
    if isinstance(error, TermError):
        name = "UnrecognisedJobTerm" if isinstance(error, UnrecognisedTermError) else "InvalidJobTerm"
        return ours(name, fields(term=error.term, line=error.line, reason=error.cause))
    kind = next((word for cause, word in _KINDS.items() if isinstance(error, cause)), "refused")
    return ours("RequestFailed", fields(kind=kind, reason=str(error)))


def fault(error: JsimError) -> bytes:
    if isinstance(error, FaultError):
        code, detail = error.code, ""
    else:
        code = "soap:Server" if isinstance(error, StoreError) else "soap:Client"
        detail = f"<detail>{_detail(error)}</detail>"
    words = fields(faultcode=code, faultstring=str(error))
    return envelope(f'<soap:Fault xmlns:wsse="{WSSE}">{words}{detail}</soap:Fault>')
