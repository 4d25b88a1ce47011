"""How a server shows a client on its host that it knows the password, before the client sends it."""

import hmac
from pathlib import Path

PATH = "/healthz"
CHALLENGE_HEADER = b"jsim-challenge"
PROOF_HEADER = b"jsim-proof"


def boot_id() -> bytes:
    """Differs from host to host, and after each restart of one."""
    return Path("/proc/sys/kernel/random/boot_id").read_bytes()


def proof_of(password: str, challenge: bytes, endpoint: tuple[str, int]) -> bytes:
    """The answer to a challenge. It holds for one host and port, so a stranger can't pass on the true server's."""
    address = endpoint[0].removeprefix("::ffff:")  # as a socket for both IP versions has it
    message = b"jsim server proof\n%b%b %d\n%b" % (boot_id(), address.encode(), endpoint[1], challenge)
    return hmac.digest(password.encode(errors="surrogatepass"), message, "sha256").hex().encode()
