"""The service's CIM_BatchSAP. It is made at start-up, so it holds what must run before the first SOAP request."""

import importlib.util
from collections.abc import Iterable, Mapping
from typing import Any

from jsim_provider.cim.provider import Context, Request
from jsim_provider.errors import UnsupportedError
from jsim_provider.providers.service import AccessPointProvider
from jsim_provider.soap.job_uris import JobUris
from jsim_provider.soap.notifications import Notifier


class SoapAccessPoint(AccessPointProvider):
    """Provides the one JSIM_SoapSAP, and holds what the SOAP operations share. Bad trust files stop the start."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        config = self.engine.config.soap
        if config.ca_file:
            if importlib.util.find_spec("signxml") is None:
                raise UnsupportedError("soap.ca_file needs the extra `soap`: pip install 'jsim-provider[soap]'")
            from jsim_provider.soap.trust import read_files

            read_files(config)  # so that a mistake in them stops the start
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
