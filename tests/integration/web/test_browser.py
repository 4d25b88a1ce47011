"""The console in real Chromium."""

import re
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from playwright.sync_api import expect

from support import ROOT, until_exists
from support.browser import press

HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)</script>"


def tab_to(page, text):
    for _ in range(40):
        page.keyboard.press("Tab")
        if page.evaluate("(document.activeElement.labels?.[0] ?? document.activeElement).textContent") == text:
            return
    pytest.fail(f"the keyboard does not reach {text}")


def test_a_job_is_submitted_watched_and_cancelled_by_keyboard_alone(page, tmp_path):
    tab_to(page, "Submit a job")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    tab_to(page, "Job file")
    tab_to(page, "Command")
    page.keyboard.insert_text(f"echo first; {until_exists(tmp_path / 'go')}; echo '{HOSTILE}'; sleep 100")
    tab_to(page, "Memory")
    page.keyboard.type("lots\n")
    memory = page.get_by_label("Memory")
    expect(memory).to_have_accessible_description(re.compile("'lots' is not a size"))
    expect(memory).to_be_focused()
    memory.press("Control+a")
    page.keyboard.type("1G\n")
    expect(page.locator("#output")).to_have_text("first")
    expect(page.locator("#summary")).to_contain_text("of 1G")
    tab_to(page, "Cancel")
    (tmp_path / "go").touch()
    expect(page.locator("#output")).to_have_text(f"first {HOSTILE}")
    with page.expect_response(lambda response: "x-console-refresh" in response.request.headers):
        pass
    page.keyboard.press("Enter")
    expect(page.locator("h1 + .state")).to_have_text("cancelled")
    press(page, "Delete")
    expect(page.locator("#notice")).to_contain_text("Deleted job")


def test_a_fields_hint_stays_beside_its_error(page):
    page.goto("/console/recurring/new")
    press(page, "Create")
    expect(page.locator("#field-schedule-error")).to_contain_text("empty")
    expect(page.locator("#field-schedule-hint")).to_be_visible()


def test_output_goes_on_through_a_retry(page, shared_server, tmp_path):
    mark = tmp_path / "tried"
    job = shared_server.shell(
        f"[ -e {mark} ] && echo two || (echo one; touch {mark}; false)", retries=1, retry_delay=0, hold=True
    )
    page.goto(f"/console/jobs/{job}")
    press(page, "Release")
    expect(page.locator("#output")).to_have_text("one Attempt 2two")
    expect(page.locator(".timeline")).to_contain_text("Attempt 2 started")


def test_the_list_is_live_filtered_sorted_and_paged(page, shared_server):
    page.goto("/console/jobs")
    page.get_by_label("Name, input, ID or array").fill("ONERROR")
    press(page, "Filter")
    page.wait_for_url("**/*search=ONERROR*")
    first = shared_server.shell("true", name=HOSTILE, hold=True, array="1-60").removeprefix("A")
    names = page.locator("tbody bdi")
    expect(names.first).to_have_text(f"{HOSTILE}[60]")
    page.get_by_role("link", name="Next").click()
    expect(names).to_have_count(10)
    page.locator("th a", has_text="ID").click()
    expect(names.first).to_have_text(f"{HOSTILE}[1]")
    page.get_by_label(f"Choose job {first}", exact=True).check()
    press(page, "Release")
    expect(page.locator(f"#job-{first} .state")).to_have_text("succeeded")
    page.get_by_label("Choose all on this page").check()
    press(page, "Delete")
    expect(names).to_have_count(10)


def test_a_job_file_takes_its_inputs_and_its_results_are_only_downloaded(page, tmp_path):
    page.goto("/console/submit/file")
    page.get_by_label("JSDL or JDML").fill("<a>\n<b></a>")
    press(page, "Submit")
    expect(page.locator("[data-error=document]")).to_contain_text("line 2")
    page.get_by_label("Job file").set_input_files(ROOT / "examples/jdml/sandboxes.xml")
    page.wait_for_function("() => document.getElementById('field-document').value.includes('sort')")
    press(page, "Submit")
    expect(page.locator("[data-error=inputs]")).to_contain_text("words.txt")
    (tmp_path / "words.txt").write_text(f"{HOSTILE}\n")
    page.get_by_label("Input files").set_input_files(tmp_path / "words.txt")
    press(page, "Submit")
    expect(page.locator("h1 + .state")).to_have_text("succeeded")
    with page.expect_download() as download:
        page.get_by_role("link", name="sorted.txt").click()
    assert (download.value.suggested_filename, download.value.path().read_text()) == ("sorted.txt", f"{HOSTILE}\n")


def test_queues_and_recurring_jobs_are_managed(page, shared_server):
    client, name = shared_server.client, "R&D / <i>#1"

    def queue():
        return next((each for each in client.queues() if each.name == name), None)

    page.goto("/console/queues/new")
    page.get_by_label("Name").fill(name)
    page.get_by_label("Running jobs").fill("3")
    page.get_by_label("Start waiting jobs").uncheck()
    press(page, "Create")
    row = page.get_by_role("row").filter(has_text=name)
    expect(row).to_contain_text("0 of 3")
    press(row, "Start")
    expect(row.locator(".state")).to_have_text("open")
    row.get_by_role("link", name="Settings").click()
    page.get_by_label("Running jobs").fill("")
    client.modify_queue(name, max_jobs=7)
    press(page, "Save")
    expect(row).to_contain_text("0 of 7")
    assert not queue().max_running
    row.get_by_role("link", name="Settings").click()
    page.wait_for_load_state()
    press(page, "Delete")
    expect(page.locator("#notice")).to_contain_text("Deleted")
    assert queue() is None

    page.goto("/console/recurring/new")
    for label, text in (("Name", name), ("When", "every 1s"), ("Command", "echo tick"), ("Runs in all", "1")):
        page.get_by_label(label, exact=True).fill(text)
    press(page, "Create")
    expect(row.locator(".state")).to_have_text("succeeded")
    press(row, "Pause")
    expect(row).to_contain_text("paused")
    row.get_by_role("link", name="Settings").click()
    expect(page.get_by_label("Command", exact=True)).to_have_value("echo tick")
    page.get_by_label("When").fill("@daily")
    press(page, "Save")
    expect(row).to_contain_text("@daily")
    assert [(each.paused, each.arguments) for each in client.recurring_jobs()] == [(True, ["-c", "echo tick"])]
    row.get_by_role("link", name="Settings").click()
    page.wait_for_load_state()
    press(page, "Delete")
    expect(page.get_by_text("There are no recurring jobs.")).to_be_visible()


def test_a_page_on_another_port_can_not_send_a_form(page, shared_server, tmp_path):
    job = shared_server.shell("true", hold=True)
    form = f"<form method=post action={shared_server.address.url}/console/jobs><input name=job value={job}>"
    (tmp_path / "index.html").write_text(f"{form}<button name=action value=cancel>")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as other:
        Thread(target=other.serve_forever).start()
        try:
            page.goto(f"http://127.0.0.1:{other.server_port}/")
            assert page.evaluate("localStorage.length") == 0
            with page.expect_response("**/console/jobs") as answer:
                page.click("button")
        finally:
            other.shutdown()
    assert answer.value.status == 403
    assert shared_server.client.job(job).state == "held"


def test_an_open_page_says_when_it_is_signed_out(page, shared_server):
    page.context.clear_cookies()
    page.locator("#stale").get_by_role("link", name="Sign in").click()
    page.get_by_label("User name").fill(shared_server.address.user)
    page.get_by_label("Token or password").fill(shared_server.address.password)
    page.wait_for_load_state()
    press(page, "Sign in")
    page.wait_for_url(f"{shared_server.address.url}/")
    press(page, "Drain")
    expect(page.locator("#banners")).to_contain_text("draining")
    press(page, "End the drain")
    expect(page.locator("#banners")).to_be_empty()
    press(page, "Sign out")
    expect(page.get_by_role("heading", level=1)).to_have_text("Sign in")


def test_pages_fit_a_narrow_screen_and_follow_the_colour_scheme(page, shared_server):
    job = shared_server.shell(f"echo {'x' * 500}", name="n" * 300)
    page.set_viewport_size({"width": 320, "height": 640})
    for path in ("", "jobs", f"jobs/{job}", "submit", "submit/lines", "queues", "queues/new", "recurring/new", "model"):
        page.goto(f"/console/{path}")
        assert page.evaluate("document.documentElement.scrollWidth") <= 320, path
    light = page.evaluate("getComputedStyle(document.documentElement).backgroundColor")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("html")).not_to_have_css("background-color", light)
