"""The configuration file. Each setting is a field of a section, under the same name."""

import tomllib
from pathlib import Path
from typing import Any

import msgspec
from msgspec import field, inspect

from jsim_provider.config.batch import JobsConfig, ResourcesConfig, RetentionConfig, UsersConfig
from jsim_provider.config.certificates import CertificatesConfig
from jsim_provider.config.cim import CimConfig
from jsim_provider.config.clusters import ClustersConfig
from jsim_provider.config.confinement import ConfinementConfig
from jsim_provider.config.hosts import HostsConfig
from jsim_provider.config.indications import IndicationsConfig
from jsim_provider.config.ldap import LdapConfig
from jsim_provider.config.limits import LimitsConfig
from jsim_provider.config.paths import with_absolute_paths
from jsim_provider.config.section import Duration, Section, Size
from jsim_provider.config.server import ServerConfig
from jsim_provider.config.site import SiteConfig
from jsim_provider.config.soap import SoapConfig
from jsim_provider.config.staging import StagingConfig
from jsim_provider.errors import InvalidError
from jsim_provider.formats.units import parse_duration, parse_size
from jsim_provider.state_folder import StateFolder


class Config(Section, frozen=True):
    """All of a server's settings. Every section has defaults, so `Config()` is that of an empty file."""

    server: ServerConfig = field(default_factory=ServerConfig)
    resources: ResourcesConfig = field(default_factory=ResourcesConfig)
    jobs: JobsConfig = field(default_factory=JobsConfig)
    retention: RetentionConfig = field(default_factory=RetentionConfig)
    limits: LimitsConfig = field(default_factory=LimitsConfig)
    users: UsersConfig = field(default_factory=UsersConfig)
    cim: CimConfig = field(default_factory=CimConfig)
    indications: IndicationsConfig = field(default_factory=IndicationsConfig)
    site: SiteConfig = field(default_factory=SiteConfig)
    staging: StagingConfig = field(default_factory=StagingConfig)
    hosts: HostsConfig = field(default_factory=HostsConfig)
    confinement: ConfinementConfig = field(default_factory=ConfinementConfig)
    ldap: LdapConfig = field(default_factory=LdapConfig)
    soap: SoapConfig = field(default_factory=SoapConfig)
    clusters: ClustersConfig = field(default_factory=ClustersConfig)
    certificates: CertificatesConfig = field(default_factory=CertificatesConfig)

    @property
    def takes_tls_certificates(self) -> bool:
        """Not behind a proxy, whose own certificate would then stand for all its clients."""
        return bool(self.certificates.ca_file) and self.server.uses_tls and not self.server.tls_proxies

    @property
    def signers(self) -> CertificatesConfig:
        """What signed SOAP messages are checked against."""
        if self.soap.ca_file:
            return self.soap
        return self.certificates


def load_config(path: Path) -> Config:
    """The settings in a TOML file, with absolute paths. Raises InvalidError, which names the file and the setting."""
    return read_config(path)[0]


def read_config(path: Path) -> tuple[Config, bytes]:
    """The configuration in a file, and the file's content."""
    try:
        content = path.read_bytes()
        written = tomllib.loads(content.decode("utf-8-sig"))
        settings = with_absolute_paths(written, inspect.type_info(Config), str(path.parent.resolve()))
        return msgspec.convert(settings, Config, dec_hook=_parse_setting), content
    except OSError as error:
        raise InvalidError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InvalidError(f"{path}: a TOML file must be saved as UTF-8") from None
    except RecursionError:
        raise InvalidError(f"{path}: a value is nested too deeply") from None
    except (ValueError, msgspec.ValidationError) as error:
        raise InvalidError(f"{path}: {str(error).replace('`$.', '`')}") from None


def _parse_setting(kind: type, value: Any) -> Any:
    try:
        if kind is Duration:
            return Duration(parse_duration(str(value)))
        return Size(parse_size(str(value)))
    except InvalidError as error:
        raise ValueError(error) from None  # msgspec adds the key


def folder_config(folder: StateFolder) -> Config:
    """The state folder's own file, which need not exist."""
    if folder.config.exists():
        return load_config(folder.config)
    return Config()
