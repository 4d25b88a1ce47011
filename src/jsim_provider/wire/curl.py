"""What all outgoing HTTP shares: libcurl's settings for a URL, and words for what went wrong."""

import os
from collections.abc import Mapping

import pycurl

from jsim_provider.errors import InvalidError
from jsim_provider.formats.printable import printable
from jsim_provider.wire.urls import is_loopback


def check_ca_file(path: str) -> None:
    """Raises InvalidError. libcurl would find out only when it connects, which looks like an outage."""
    import ssl

    try:
        ssl.create_default_context(cafile=path)
    except OSError as error:
        raise InvalidError(f"{path} can't be used: {error.strerror}") from None


def handle_for(url: str, ca_file: str | None) -> pycurl.Curl:
    """A handle that follows no redirect, and trusts only `ca_file` if there is one, or else the system's authorities.

    It uses the proxy that the environment names, but never for loopback: the proxy's loopback is another host's.
    """
    handle = pycurl.Curl()
    handle.setopt(pycurl.URL, url)
    handle.setopt(pycurl.PATH_AS_IS, True)
    handle.setopt(pycurl.HTTP_VERSION, pycurl.CURL_HTTP_VERSION_1_1)
    handle.setopt(pycurl.USERAGENT, "jsim")
    handle.setopt(pycurl.NOSIGNAL, True)
    if is_loopback(url):
        handle.setopt(pycurl.PROXY, "")
    if url.lower().startswith("https:"):
        _set_authorities(handle, ca_file)
    return handle


def _set_authorities(handle: pycurl.Curl, ca_file: str | None) -> None:
    import ssl

    folder = None
    if ca_file is None:
        system = ssl.get_default_verify_paths()  # which SSL_CERT_FILE and SSL_CERT_DIR change
        ca_file = system.cafile
        folder = system.capath
    handle.setopt(pycurl.CAINFO, ca_file and os.fsencode(ca_file))
    handle.setopt(pycurl.CAPATH, folder and os.fsencode(folder))


def header_lines(headers: Mapping[str, str]) -> list[bytes]:
    """For HTTPHEADER. They keep libcurl from guessing the body's type, and from asking leave to send it."""
    fields = {"Content-Type": "", "Expect": "", **headers}
    return [f"{name}: {value}".encode() for name, value in fields.items()]


def failure_in_words(handle: pycurl.Curl, code: int, message: str) -> str:
    """libcurl's message for a failed transfer, or the system's where that says more."""
    number = handle.getinfo(pycurl.OS_ERRNO)
    if code != pycurl.E_COULDNT_CONNECT or not number:
        return message
    if handle.getinfo(pycurl.USED_PROXY):
        return f"the proxy that the environment names can't be reached ({os.strerror(number)})"
    return os.strerror(number)


def redirect_in_words(status: int, location: bytes | None) -> str:
    """What to say of a server that answered with a redirect."""
    target = "an address that it does not name"
    if location:
        target = printable(location[:300].decode(errors="replace"))
    return f"redirects to {target} (HTTP {status})"
