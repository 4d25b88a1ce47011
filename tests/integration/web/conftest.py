from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import sync_playwright

from support.accounts import unix_account
from support.browser import launch, sign_in


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright, closing(launch(playwright.chromium)) as chromium:
        yield chromium


@pytest.fixture
def questions():
    """What the page has asked the user to confirm. The answer is always yes."""
    return []


@pytest.fixture
def open_console(browser, questions):
    """Gives a signed-in page of a server. Fails if a script does, if a user's runs, or if anything is from outside."""
    faults = []

    def answer(dialog):
        if dialog.type == "confirm":
            questions.append(dialog.message)
        else:
            faults.append(dialog.message)
        dialog.accept()

    with ExitStack() as stack:

        def open_page(server, login=None):
            context = stack.enter_context(closing(browser.new_context(base_url=server.address.url)))
            page = context.new_page()
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
            page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url))
            page.on("dialog", answer)
            sign_in(page, *(login or (server.address.user, server.address.password)))
            return page

        yield open_page
    assert not faults


@pytest.fixture
def new_user():
    """Gives the name and token of a new user of a server. Ask for this before the server, whose jobs must end first."""
    with ExitStack() as stack:

        def add(server, role="user"):
            name = stack.enter_context(unix_account()).name
            return name, server.client.add_account(name, role)

        yield add


@pytest.fixture
def page(open_console, shared_server):
    return open_console(shared_server)
