"""The sockets that the server listens on, and the URLs that lead to them."""

import ipaddress
import socket
import ssl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple
from urllib.parse import urlsplit

from jsim_provider.config.server import ServerConfig
from jsim_provider.errors import RefusedError
from jsim_provider.state_folder import StateFolder

BACKLOG = 1024


class Listening(NamedTuple):
    """The bound sockets, and what a client needs to reach them."""

    sockets: list[socket.socket]
    local_url: str  # for clients on this host
    public_url: str
    tls: ssl.SSLContext | None = None
    ca_file: str | None = None


@contextmanager
def listen(config: ServerConfig, folder: StateFolder) -> Iterator[Listening]:
    """Bind as configured, for the length of the block. Refuses a setup that would send passwords in the clear."""
    with ExitStack() as stack:
        sockets = [stack.enter_context(_bind(config))]
        if config.uses_tls:
            listening = _with_tls(config, folder, sockets[0])
        else:
            if not ipaddress.ip_address(_local_host(sockets[0])).is_loopback:
                # Behind a proxy. Clients on this host send their password in plain HTTP to loopback only.
                sockets.append(stack.enter_context(_bind(ServerConfig(port=0))))
            url = _url("http", _local_host(sockets[-1]), sockets[-1])
            listening = Listening(sockets, url, url)
        yield listening._replace(public_url=(config.public_url or listening.public_url).removesuffix("/"))


def _bind(config: ServerConfig) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(config.host, config.port, type=socket.SOCK_STREAM)[0]
        if not (ipaddress.ip_address(address[0]).is_loopback or config.uses_tls or config.tls_proxies):
            raise RefusedError(
                f"{config.host} is not a loopback address, and plain HTTP would show passwords. "
                "Use --tls, or set server.tls_proxies if a proxy ends TLS."
            )
        return socket.create_server(address, family=family, backlog=BACKLOG, dualstack_ipv6=address[0] == "::")
    except OSError as error:
        raise RefusedError(f"Can't listen on {config.host} port {config.port}: {error.strerror}") from None


def _is_everywhere(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_unspecified


def _local_host(listener: socket.socket) -> str:
    if _is_everywhere(listener):
        return "127.0.0.1"
    return str(listener.getsockname()[0])


def _url(scheme: str, host: str, listener: socket.socket) -> str:
    if ":" in host:
        host = f"[{host}]"
    return f"{scheme}://{host}:{listener.getsockname()[1]}"


def _with_tls(config: ServerConfig, folder: StateFolder, listener: socket.socket) -> Listening:
    from jsim_provider.server.certificates import generated_identity, is_valid_for, site_identity

    local = _local_host(listener)
    if _is_everywhere(listener):
        named = socket.gethostname()
    else:
        named = config.host
    if config.certificate:
        identity = site_identity(config.certificate, config)
    else:
        public = urlsplit(config.public_url or "").hostname
        identity = generated_identity(folder, [local, named, public or named])
    hosts = [local, named]
    if local == "127.0.0.1":
        hosts = [local, "localhost", named]
    urls = [_url("https", host, listener) for host in hosts if is_valid_for(identity.certificate, host)]
    if config.public_url:
        urls.append(config.public_url.removesuffix("/"))
    if not urls:
        raise RefusedError(
            f"{config.certificate} is valid for none of {', '.join(dict.fromkeys(hosts))}; "
            "set server.public_url to a URL with a name that it is valid for"
        )
    return Listening([listener], local_url=urls[0], public_url=urls[-1], tls=identity.context, ca_file=identity.ca_file)
