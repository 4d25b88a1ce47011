"""The service's CIM_BatchSAP. It is made at start-up, so it holds what must run before the first SOAP request."""

import importlib.util
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from jsim_provider.cim.provider import Context, Request
from jsim_provider.client.transport import base_url
from jsim_provider.errors import NotFoundError, UnsupportedError
from jsim_provider.providers.service import AccessPointProvider
from jsim_provider.soap.faults import ElsewhereError
from jsim_provider.soap.job_uris import ForeignUriError, JobUris
from jsim_provider.soap.notifications import Notifier

if TYPE_CHECKING:
    from jsim_provider.soap.answer_signing import AnswerSigner


class SoapAccessPoint(AccessPointProvider):
    """Provides the one JSIM_SoapSAP, and holds what the SOAP operations share. Bad trust files stop the start."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        config = self.engine.config
        if config.signers.ca_file:
            if importlib.util.find_spec("signxml") is None:
                setting = f"{config.signers.section}.ca_file"
                raise UnsupportedError(f"{setting} needs the extra `soap`: pip install 'jsim-provider[soap]'")
            from jsim_provider.server.trust import read_files

            read_files(config.signers)  # so that a mistake in them stops the start
        self.signer: AnswerSigner | None = None
        if config.soap.certificate:
            from jsim_provider.soap import answer_signing

            self.signer = answer_signing.AnswerSigner(config.soap.certificate, config.soap.key)
        self.url = f"{context.services.url}/ws-jdml"
        self.uris = JobUris(self.engine.identities())
        self.notifier = Notifier(self.engine, self.uris)

    def rows(self, request: Request) -> Iterable[str]:
        """There is one access point."""
        return ["ws-jdml"]

    def columns(self) -> Mapping[str, Any]:
        """Those of every access point, and where this one's service and WSDL are."""
        return {
            **super().columns(),
            "Name": "ws-jdml",
            "ElementName": "jsim over SOAP",
            "BatchProtocolInfo": ["WS-JDML"],
            "URL": self.url,
            "WSDL": f"{self.url}?wsdl",
        }

    async def referral(self, error: ForeignUriError) -> NotFoundError:
        """The refusal of another server's URI. It names that server's service, if the configuration has it."""
        name = await self.engine.sites.with_identity(error.identity)
        if name is None:
            return error
        service = f"{base_url(self.engine.config.hosts.servers[name].url)}/ws-jdml"
        return ElsewhereError(f"{error}; {name} answers for it, at {service}", service)
