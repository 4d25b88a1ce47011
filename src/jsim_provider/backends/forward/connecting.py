"""Signing in to another server, in the protocol that its settings name."""

from pathlib import Path

from jsim_provider.backends.forward.peer import Peer, UntrustedError
from jsim_provider.config.hosts import OtherServer
from jsim_provider.errors import DeniedError, InvalidError
from jsim_provider.state_folder import Address


def connect(server: OtherServer, owner: str) -> Peer:
    """It reads the password and the CA file anew, and sends nothing yet."""
    # Most servers forward nothing, and need not load these.
    from jsim_provider.backends.forward.cim_peer import CimPeer
    from jsim_provider.backends.forward.soap_peer import SoapPeer

    account = server.accounts[owner]
    try:
        password = Path(account.password_file).read_text("utf-8").strip()
    except (OSError, UnicodeDecodeError):
        raise DeniedError(f"The password_file for {owner} can't be read") from None
    address = Address(server.url, account.user or owner, password, server.ca_file)
    try:
        if server.speaks_soap:
            return SoapPeer(address)
        return CimPeer(address)
    except InvalidError as error:  # such as a missing CA file, which is no fault of a job's
        raise UntrustedError(str(error)) from error
