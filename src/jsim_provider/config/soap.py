"""The SOAP service: whose signatures it trusts, and what it signs its answers with."""

from typing import ClassVar

from jsim_provider.config.certificates import CertificatesConfig
from jsim_provider.config.section import FilePath


class SoapConfig(CertificatesConfig, frozen=True):
    """`[soap]`. If it names authorities, signed messages are checked against its files, not `[certificates]`."""

    section: ClassVar[str] = "soap"

    allow_sha1: bool = False
    certificate: FilePath | None = None
    key: FilePath | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.key and not self.certificate:
            raise ValueError("`key` goes with a `certificate`")
