"""Where and how the server listens."""

import ipaddress
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta

from jsim_provider.config.section import Duration, FilePath, Section


class ServerConfig(Section, frozen=True):
    """`[server]`: the address, TLS and proxies. By default, plain HTTP on loopback."""

    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 5988
    shared: bool | None = None  # with the host's users; None: if root runs it, on a port that was not left to chance
    tls: bool = False
    certificate: FilePath | None = None
    key: FilePath | None = None
    ca_file: FilePath | None = None
    tls_proxies: tuple[str, ...] = ()
    public_url: str | None = None
    client_timeout: Duration = Duration(60)
    max_connections: Annotated[int, Meta(ge=1, le=1_000_000)] = 1024

    def __post_init__(self) -> None:
        self.require_above_zero("client_timeout")
        if (self.key or self.ca_file) and not self.certificate:
            raise ValueError("`key` and `ca_file` go with a `certificate`")
        for proxy in self.tls_proxies:
            try:
                ipaddress.ip_network(proxy)
            except ValueError as error:
                raise ValueError(f"`tls_proxies` takes addresses and networks: {error}") from None
        if self.tls_proxies and not self.public_url:
            raise ValueError("`tls_proxies` needs the `public_url` at which clients reach the proxy")
        if self.public_url:
            url = urlsplit(self.public_url)
            if self.public_url.removesuffix("/") != f"https://{url.netloc}" or not url.hostname or url.port == 0:
                raise ValueError("`public_url` must be like https://host or https://host:port")

    @property
    def uses_tls(self) -> bool:
        """Whether the server itself speaks TLS, which a certificate implies."""
        return self.tls or self.certificate is not None
