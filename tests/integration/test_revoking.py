"""A right that is taken away is gone on every route, and stays gone."""

import pytest
import requests

from jsim_provider.errors import DeniedError
from support import eventually
from support.accounts import administer, unix_account
from support.console import Visitor


@pytest.fixture
def ada():
    with unix_account() as account:
        yield account


@pytest.mark.parametrize("has_token", [True, False])
def test_a_role_that_was_set_holds_for_the_unix_password(server, ada, has_token):
    if has_token:
        server.client.add_account(ada.name, "user")
    by_password = server.client_as(ada.name, ada.password)
    visitor = Visitor(server, ada.name, ada.password)
    assert visitor.post("/console/submit", command="true").ok

    server.jsim("user", "set", ada.name, "--role", "viewer")

    with pytest.raises(DeniedError, match="read-only"):
        by_password.submit(["true"])
    assert visitor.post("/console/submit", command="true").status_code == 403
    assert len(by_password.jobs()) == 1


@pytest.mark.parametrize("has_token", [True, False])
def test_a_removed_name_is_shut_out_until_it_is_added_again(server, ada, has_token):
    if has_token:
        server.client.add_account(ada.name, "user")
    server.client_as(ada.name, ada.password).create_recurring("often", ["true"], every=1)
    visitor = Visitor(server, ada.name, ada.password)

    server.jsim("user", "rm", ada.name)

    assert visitor.get("/").status_code == 401
    submitted = len(server.client.jobs())
    eventually(lambda: "may no longer submit" in server.jsim("recur", "list", "--json").stdout)
    server.stop()
    server.start()
    with pytest.raises(DeniedError, match="closed"):
        server.client_as(ada.name, ada.password).jobs()
    assert len(server.client.jobs()) == submitted

    server.client.add_account(ada.name, "user")
    assert server.client_as(ada.name, ada.password).submit(["true"]).id


@pytest.mark.parametrize("closing", [("--expiredate", "1"), ("--shell", "/usr/sbin/nologin")])
def test_a_token_ends_with_its_unix_account(server, ada, closing):
    by_token = server.client_as(ada.name, server.client.add_account(ada.name, "user"))
    assert by_token.jobs() == []
    administer("usermod", *closing, ada.name)
    with pytest.raises(DeniedError, match="closed"):
        by_token.jobs()


def test_signing_out_needs_no_key(server):
    visitor = Visitor(server)
    cookies = visitor.http.cookies.copy()
    visitor.key = "lost with the browser's storage"
    assert visitor.post("/console/sign-out").ok
    visitor.http.cookies = cookies
    assert visitor.get("/").status_code == 401
    assert visitor.post("/console/sign-out").ok


def test_signing_in_again_leaves_no_session_behind(server):
    visitor = Visitor(server)
    first_cookies = visitor.http.cookies.copy()
    assert visitor.post("/console/sign-in", name=server.address.user, password=server.address.password).ok
    visitor.http.cookies = first_cookies
    assert visitor.get("/").status_code == 401


def test_a_browser_s_remembered_basic_login_does_not_outlast_signing_out(server):
    with requests.Session() as http:
        http.trust_env = False
        http.auth = (server.address.user, server.address.password)
        assert http.get(server.address.url).ok
        assert http.get(server.address.url, headers={"Sec-Fetch-Site": "none"}).status_code == 401
