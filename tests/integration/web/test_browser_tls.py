"""Signing in and working in real Chromium over TLS: the server's own, and nginx's as the manual sets it up."""

import base64
import hashlib
import re
import socket
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from playwright.sync_api import expect

from jsim_provider.server.certificates import generate
from support import ROOT, eventually, program
from support.browser import field, launch, press
from support.daemons import USER, Daemons, free_ports

NGINX = """
daemon off; master_process off; user {user}; pid {folder}/nginx.pid; error_log stderr;
events {{}}
http {{
    access_log off;
    client_body_temp_path {folder}; proxy_temp_path {folder};
    fastcgi_temp_path {folder}; uwsgi_temp_path {folder}; scgi_temp_path {folder};
    server {{
        listen 127.0.0.1:{port} ssl; ssl_certificate {folder}/c.pem; ssl_certificate_key {folder}/k.pem;
        {location}
    }}
}}
"""


@pytest.fixture
def page_trusting(browser):
    """Gives a page in a Chromium that accepts the key of this one certificate."""
    with ExitStack() as stack:

        def open_page(certificate):
            key = x509.load_pem_x509_certificate(Path(certificate).read_bytes()).public_key()
            digest = hashlib.sha256(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)).digest()
            flag = f"--ignore-certificate-errors-spki-list={base64.b64encode(digest).decode()}"
            return stack.enter_context(closing(launch(browser.browser_type, flag))).new_page()

        yield open_page


def sign_in_work_and_sign_out(page, url, server, tmp_path):
    page.goto(url)
    field(page, "User name").fill(server.address.user)
    field(page, "Token or password").fill("jsim_wrong")
    press(page, "Sign in")
    expect(page.locator("[data-error='']")).not_to_be_empty()
    field(page, "Token or password").fill(server.address.password)
    press(page, "Sign in")
    expect(page.get_by_role("heading", level=1)).to_have_text("Overview")
    assert [(cookie["secure"], cookie["httpOnly"]) for cookie in page.context.cookies()] == [(True, True)]

    (tmp_path / "large").write_bytes(bytes(3 << 20))  # nginx's default refuses over 1 MiB
    page.goto(f"{url}/console/submit")
    field(page, "Command").fill("wc -c < large")
    field(page, "Input files").set_input_files(tmp_path / "large")
    press(page, "Submit")
    expect(page.locator("#output")).to_have_text(str(3 << 20))
    assert page.url == f"{url}/console/jobs/1"
    press(page, "Sign out")
    expect(page.get_by_role("heading", level=1)).to_have_text("Sign in")
    assert not page.context.cookies()


def test_over_the_servers_own_tls(start_server, page_trusting, tmp_path):
    server = start_server(config="[server]\ntls = true")
    page = page_trusting(server.address.ca_file)
    sign_in_work_and_sign_out(page, server.address.url, server, tmp_path)
    page.goto(server.jsim("console").stdout.strip())
    expect(page.get_by_role("heading", level=1)).to_have_text("Overview")


def is_listening(port):
    with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def test_through_nginx(start_server, page_trusting, tmp_path):
    (port,) = free_ports(1)
    url = f"https://127.0.0.1:{port}"
    server = start_server(config=f'[server]\ntls_proxies = ["127.0.0.1"]\npublic_url = "{url}"')
    generate(["127.0.0.1"], tmp_path / "c.pem", tmp_path / "k.pem")
    documented = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/how-to/tls.md").read_text(), re.DOTALL)[1]
    location, replaced = re.subn(r"proxy_pass .*;", f"proxy_pass {server.address.url};", documented)
    assert replaced == 1
    (tmp_path / "nginx.conf").write_text(NGINX.format(user=USER, folder=tmp_path, port=port, location=location))
    daemons = Daemons(tmp_path, None)
    try:
        daemons.start("nginx", program("nginx"), "-e", "stderr", "-c", tmp_path / "nginx.conf")
        eventually(lambda: is_listening(port))
        sign_in_work_and_sign_out(page_trusting(tmp_path / "c.pem"), url, server, tmp_path)
    finally:
        daemons.kill()
