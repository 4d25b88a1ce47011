"""The LDAP representation, and the directory that is kept in step."""

import re
from urllib.parse import urlsplit

from jsim_provider.config.section import Duration, FilePath, Section

# Under 2.25, where a UUID is an arc that needs no registration (ITU-T X.667).
DEFAULT_ARC = "2.25.293225336763825860117058237264376481009"
_OID = re.compile(r"[0-2](\.(0|[1-9][0-9]*))+")
_RDN = r' *[A-Za-z0-9][-.A-Za-z0-9]*=(\\[ -~]|[^\x00-\x1f\\,;"<>\ud800-\udfff])+'
_DN = re.compile(f"{_RDN}(,{_RDN})*")
_MAX_DN_LENGTH = 1000


class LdapConfig(Section, frozen=True):
    """`[ldap]`: how entries are named. With a `url`, that directory is kept in step with the instances."""

    url: str | None = None
    base: str | None = None
    name: str | None = None
    bind_dn: str | None = None
    password_file: FilePath | None = None
    ca_file: FilePath | None = None
    oid_arc: str = DEFAULT_ARC
    refresh: Duration = Duration(60)
    timeout: Duration = Duration(30)
    retry_interval: Duration = Duration(5)

    def __post_init__(self) -> None:
        self.require_above_zero("refresh", "timeout", "retry_interval")
        if not _OID.fullmatch(self.oid_arc):
            raise ValueError("`oid_arc` must be an OID in dotted numbers, such as 1.3.6.1.4.1.32473.1")
        if self.base is not None and (len(self.base) > _MAX_DN_LENGTH or not _DN.fullmatch(self.base)):
            raise ValueError(f"`base` must be a DN of at most {_MAX_DN_LENGTH} characters, such as dc=example,dc=org")
        if self.name is not None and not re.fullmatch(r"[-.\w]{1,64}", self.name, re.ASCII):
            raise ValueError("`name` must be 1 to 64 ASCII letters, digits, dots, hyphens and underscores")
        if self.url is not None:
            url = urlsplit(self.url)
            has_more = url.path.strip("/") or url.query or "@" in url.netloc
            if url.scheme not in ("ldap", "ldaps") or not url.hostname or url.port == 0 or has_more:
                raise ValueError("`url` must be ldaps://HOST[:PORT], or ldap://HOST[:PORT] for StartTLS")
            missing = [name for name in ("base", "bind_dn", "password_file") if not getattr(self, name)]
            if missing:
                raise ValueError(f"`url` needs `{'`, `'.join(missing)}`")
