"""Steps that a user takes in the console, for tests that drive Chromium."""

from contextlib import contextmanager

from playwright.sync_api import expect

from support import program

OFFLINE = ("gpu", "quic", "background-networking", "component-update", "sync")

expect.set_options(timeout=30_000)


def launch(chromium, *flags):
    """The system's Chromium."""
    quiet = ["--no-first-run", *(f"--disable-{each}" for each in OFFLINE)]
    return chromium.launch(executable_path=program("chromium"), args=[*quiet, *flags])


def sign_in(page, name, password):
    """By a link, as `jsim console` gives one."""
    answer = page.request.post("/console/link", form={"name": name, "password": password})
    page.goto(answer.json()["path"])
    expect(page).to_have_url("/")


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def press(scope, name):
    button(scope, name).click()


def field(page, label):
    return page.get_by_label(label, exact=True)


def link(scope, name):
    return scope.get_by_role("link", name=name, exact=True)


def follow(page, name):
    with page.expect_navigation():
        link(page, name).click()


def tick(page, *jobs):
    for job in jobs:
        field(page, f"Choose job {job}").check()


def fact(page, label):
    """The value beside this label in a list of details."""
    return page.locator(f"dt:text-is('{label}') + dd")


def expect_notice(page, text):
    expect(page.locator("#notice")).to_have_text(text)


def expect_refusal(page, text):
    """The message that is about the whole form."""
    expect(page.locator("[data-error='']")).to_contain_text(text)


@contextmanager
def losing_the_answer(page, address):
    """The server gets the next request to this address and acts on it, but the page hears nothing."""

    def lose(route):
        route.fetch()
        route.abort()

    page.route(address, lose, times=1)
    yield
    expect_refusal(page, "may or may not have been done")
