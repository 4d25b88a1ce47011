"""The SOAP service: whose certificates it trusts, and who they are."""

from jsim_provider.config.section import FilePath, Section


class SoapConfig(Section, frozen=True):
    """`[soap]`: what signed messages are checked against. Without it, only passwords are accepted."""

    ca_file: FilePath | None = None
    grid_mapfile: FilePath | None = None
    crl_file: FilePath | None = None
    allow_sha1: bool = False

    def __post_init__(self) -> None:
        if any((self.ca_file, self.grid_mapfile, self.crl_file)) and not (self.ca_file and self.grid_mapfile):
            raise ValueError("signed messages need both `ca_file` and `grid_mapfile`")
