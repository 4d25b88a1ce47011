from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import sync_playwright

from support import program
from support.browser import sign_in

OFFLINE = ("gpu", "quic", "background-networking", "component-update", "sync")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{each}" for each in OFFLINE)]
        with closing(playwright.chromium.launch(executable_path=program("chromium"), args=flags)) as chromium:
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

        def open_page(server):
            context = stack.enter_context(closing(browser.new_context(base_url=server.address.url)))
            page = context.new_page()
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
            page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url))
            page.on("dialog", answer)
            sign_in(page, server.address.user, server.address.password)
            return page

        yield open_page
    assert not faults


@pytest.fixture
def page(open_console, shared_server):
    return open_console(shared_server)
