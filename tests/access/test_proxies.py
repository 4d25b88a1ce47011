"""Whose word is taken for a client's address, with the proxy on the server's own host."""

import os
import subprocess

from support import program
from support.accounts import unix_account

CLAIMED = "192.0.2.99"


def test_a_local_user_can_claim_no_address(start_server):
    server = start_server(config='[server]\ntls_proxies = ["127.0.0.1"]\npublic_url = "https://batch.test"')

    def logged_source(uid, forwarded_for):
        options = ["-q", "-s", "--noproxy", "*", "-u", "me:jsim_wrong", "-H", f"X-Forwarded-For: {forwarded_for}"]
        subprocess.run(
            [program("curl"), *options, "-o", os.devnull, f"{server.address.url}/cimom"], user=uid, check=True
        )
        return server.log.read_text().rpartition("Failed login as 'me' from ")[2].split()[0]

    with unix_account() as account:
        assert logged_source(0, CLAIMED) == CLAIMED
        assert logged_source(account.uid, CLAIMED) == "127.0.0.1"
    # What the proxy sends when a local user makes that claim to it.
    assert logged_source(0, f"{CLAIMED}, 127.0.0.1") == "127.0.0.1"
