"""Whose certificates the server trusts, and which users they are."""

from typing import ClassVar

from jsim_provider.config.section import FilePath, Section


class CertificatesConfig(Section, frozen=True):
    """`[certificates]`: what clients' certificates are checked against. Without it, none signs in."""

    section: ClassVar[str] = "certificates"

    ca_file: FilePath | None = None
    grid_mapfile: FilePath | None = None
    crl_file: FilePath | None = None

    def __post_init__(self) -> None:
        if any((self.ca_file, self.grid_mapfile, self.crl_file)) and not (self.ca_file and self.grid_mapfile):
            raise ValueError("signing in with a certificate needs both `ca_file` and `grid_mapfile`")
