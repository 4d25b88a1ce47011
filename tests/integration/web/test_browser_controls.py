"""In real Chromium, the console's buttons act on what the user chose, once, and the page shows what is so."""

import re

from playwright.sync_api import expect

from support import ROOT
from support.browser import button, expect_notice, field, press, tick


def expect_ticked(page, *jobs):
    expect(page.locator("tbody tr:has(:checked) td:nth-child(2)")).to_have_text(sorted(jobs, key=int, reverse=True))


def states(server, *jobs):
    return [server.client.job(job).state for job in jobs]


def running_job(server, **options):
    return server.reaches(server.shell("sleep 600", **options), "running").id


def slow_double_click(page, scope, name, *, becomes):
    """The second click comes when the first has been answered, and the button asks for the opposite."""
    sent = []
    page.on("request", lambda request: request.method == "POST" and sent.append(request.url))
    button(scope, name).click(position={"x": 20, "y": 8})
    expect(button(scope, becomes)).to_be_enabled()
    button(scope, becomes).hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    page.reload()
    assert len(sent) == 1


def test_ticks_stay_with_their_jobs_through_back_and_reload(page, shared_server, questions):
    first, second, third = (shared_server.shell("true", name=f"tick {name}", hold=True) for name in "abc")
    page.goto("/console/jobs?search=tick")
    tick(page, second, third)
    page.get_by_role("link", name="tick a").click()
    page.wait_for_url(f"/console/jobs/{first}")
    later = [shared_server.shell("true", name=f"tick {name}", hold=True) for name in "de"]
    page.go_back()
    expect(page.locator("tbody tr")).to_have_count(5)
    expect_ticked(page, second, third)
    later.append(shared_server.shell("true", name="tick f", hold=True))
    page.reload()
    expect_ticked(page, second, third)
    button(page, "Delete").dblclick()
    expect_notice(page, "Deleted 2 jobs")
    assert questions == [f"Delete 2 jobs, and the output?\n\n{third}: tick c\n{second}: tick b"]
    assert {job.id for job in shared_server.client.jobs() if job.name.startswith("tick")} == {first, *later}
    page.reload()
    expect_ticked(page)


def test_a_tick_goes_with_its_job_and_a_long_choice_is_confirmed_by_ids(page, shared_server, questions):
    array = shared_server.client.submit(["true"], hold=True, array="1-12")
    gone, *others = array.job_ids
    page.goto(f"/console/jobs?search={array.id}&rising=1")
    field(page, "Choose all on this page").check()
    shared_server.client.delete(gone)
    page.reload()
    press(page, "Cancel")
    expect_notice(page, "Cancelled 11 jobs")
    assert questions == [f"Cancel 11 jobs?\n\n{', '.join(others)}"]


def test_rows_do_not_move_under_the_pointer_when_one_is_ticked(page, shared_server):
    job = shared_server.shell("true", name="steady", hold=True)
    page.goto("/console/jobs?search=steady")
    box = field(page, f"Choose job {job}")
    for width in (1280, 800, 320):
        page.set_viewport_size({"width": width, "height": 900})
        place = box.bounding_box()
        box.check()
        assert box.bounding_box() == place
        box.uncheck()


def test_a_partly_refused_action_shows_what_it_did(page, shared_server):
    running = running_job(shared_server, name="partly")
    held = [shared_server.shell("true", name="partly", hold=True) for _ in range(2)]
    page.goto("/console/jobs?search=partly")
    tick(page, running, *held)
    press(page, "Delete")
    expect_notice(page, re.compile(f"^Deleted 2 of 3 jobs.*job {running} is running"))
    expect(page.locator("tbody tr")).to_have_count(1)
    expect_ticked(page, running)


def test_a_double_click_on_stop_close_or_pause_counts_once(page, shared_server):
    client = shared_server.client
    client.create_queue("twice")
    page.goto("/console/queues")
    slow_double_click(page, page.locator("#queue-twice"), "Stop", becomes="Start")
    button(page.locator("#queue-twice"), "Close").dblclick()
    expect_notice(page, "Closed queue twice")
    expect(page.locator("#queue-twice .state")).to_have_text(["stopped", "closed"])
    assert (client.queue("twice").enabled, client.queue("twice").accepting) == (False, False)

    client.create_recurring("twice", ["true"], cron="@yearly")
    page.goto("/console/recurring")
    slow_double_click(page, page, "Pause", becomes="Resume")
    assert client.recurring_job("twice").paused


def test_a_double_click_or_a_second_enter_on_hold_counts_once(page, shared_server):
    shared_server.client.create_queue("idle", enabled=False)
    job = shared_server.shell("true", queue="idle")
    page.goto(f"/console/jobs/{job}")
    slow_double_click(page, page, "Hold", becomes="Release")
    assert states(shared_server, job) == ["held"]

    page.clock.install()
    page.clock.pause_at(page.evaluate("Date.now() / 1000 + 60"))  # so no time passes between the two presses
    button(page, "Release").press("Enter")
    expect(button(page, "Hold")).to_be_focused()
    expect(page.locator("form[aria-busy]")).to_have_count(0)
    page.keyboard.press("Enter")
    page.reload()
    assert states(shared_server, job) == ["pending"]


def test_a_button_on_an_outdated_page_asks_for_the_state_that_it_names(page, shared_server):
    client = shared_server.client
    client.create_queue("outdated")
    page.route("/console/queues", lambda route: route.abort())
    page.route("/console/queues", lambda route: route.continue_(), times=1)
    page.goto("/console/queues")
    client.modify_queue("outdated", enabled=False)
    press(page.locator("#queue-outdated"), "Stop")
    expect_notice(page, "Stopped queue outdated")
    assert not client.queue("outdated").enabled


def test_the_four_verbs_take_their_own_jobs_and_count_them(page, shared_server):
    shared_server.client.create_queue("single", max_running=1)
    array = shared_server.client.submit(["sleep", "600"], queue="single", array="1-3")
    started = shared_server.reaches(array.job_ids[0], "running").id
    page.goto(f"/console/jobs/{started}")
    expect(button(page, "Suspend")).to_be_visible()
    expect(button(page, "Hold")).to_have_count(0)
    for label, notice, expected in (
        ("Hold all", "Held 2 of 3 jobs", ["running", "held", "held"]),
        ("Suspend all", "Suspended 1 of 3 jobs", ["suspended", "held", "held"]),
        ("Release all", "Released 2 of 3 jobs", ["suspended", "pending", "pending"]),
        ("Resume all", "Resumed 1 of 3 jobs", ["running", "pending", "pending"]),
    ):
        press(page, label)
        expect_notice(page, f"{notice} of array {array.id}")
        shared_server.reaches(started, expected[0])
        assert states(shared_server, *array.job_ids) == expected

    page.goto(f"/console/jobs?search={array.id}")
    tick(page, *array.job_ids)
    press(page, "Hold")
    expect_notice(page, f"Held 2 of 3 jobs. Job {started} is running, so it can't be held; suspend it instead")
    expect_ticked(page, started)
    expect(page.locator("form[aria-busy]")).to_have_count(0)
    press(page, "Suspend")
    expect_notice(page, f"Suspended job {started}")
    page.goto("/console/jobs?queue=single")
    page.get_by_role("link", name="Suspended").click()
    expect(page.locator("tbody .why")).to_have_text(["1 suspended"])
    page.locator("tbody").get_by_role("link").click()
    page.wait_for_url("**/*search=*")
    tick(page, started)
    press(page, "Resume")
    expect_notice(page, f"Resumed job {started}")
    shared_server.reaches(started, "running")


def test_run_time_stands_still_while_a_job_is_suspended(page, shared_server):
    job = running_job(shared_server, wall_time=500)
    page.goto(f"/console/jobs/{job}")
    press(page, "Suspend")
    expect(page.locator("h1 + .state")).to_have_text("suspended")
    run_time = page.locator(".tile", has_text="Run time").locator("strong")
    at_first = run_time.inner_text()
    page.wait_for_timeout(1100)  # it is shown in whole seconds
    page.reload()
    assert run_time.inner_text() == at_first


def test_open_opens_a_queue_whose_service_gate_is_shut(page, shared_server):
    shared_server.client.create_queue("gated")
    shared_server.client.accept_from_service("gated", False)
    page.goto("/console/queues")
    row = page.locator("#queue-gated")
    expect(row.locator(".state")).to_have_text("closed")
    press(row, "Open")
    expect(row.locator(".state")).to_have_text("open")
    assert shared_server.finished(shared_server.shell("true", queue="gated")).state == "succeeded"


def test_a_queue_over_its_limit_shows_by_how_much(page, shared_server):
    shared_server.client.create_queue("over")
    for _ in range(2):
        running_job(shared_server, queue="over")
    shared_server.shell("true", queue="over", hold=True)
    shared_server.client.modify_queue("over", max_jobs=1, max_running=1)
    for path in ("/", "/console/queues"):
        page.goto(path)
        expect(page.locator("#queue-over .load")).to_have_text(["2 (1 over the limit)", "1 (1 over the limit)"])


def test_a_queue_without_its_backend_is_not_open_and_keeps_that_backend(start_server, open_console, tmp_path):
    installed = tmp_path / "acme-1.0.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: acme\nVersion: 1.0\n")
    (installed / "entry_points.txt").write_text("[jsim.backends]\nrehearsal = acme_rehearsal:RehearsalBackend\n")
    server = start_server(prefix=["env", f"PYTHONPATH={tmp_path}:{ROOT / 'examples/backend'}"])
    server.client.create_queue("dry", backend="rehearsal")
    server.stop()
    server.prefix = ()
    page = open_console(server.start())
    expect(page.locator("#queue-dry .state")).to_have_text("backend missing")
    page.goto("/console/queues/edit?name=dry")
    field(page, "Description").fill("Waits")
    press(page, "Save")
    expect_notice(page, "Saved queue dry")
    expect(page.locator("#queue-dry .state")).to_have_text("backend missing")
    assert server.client.queue("dry").backend == "rehearsal"


def test_a_search_finds_a_sweeps_member_by_its_own_name_alone(page, shared_server):
    document = (ROOT / "examples/jsdl/sweep.xml").read_text()
    name = "<JobIdentification><JobName>colour</JobName></JobIdentification>"
    document = document.replace("<JobDescription>", f"<JobDescription>{name}")
    document = document.replace("//posix:Argument[1]", "//*[local-name() = 'JobName']")
    shared_server.client.submit_document(document, hold=True)
    page.goto("/console/jobs")
    found = {"red": ["red[3]", "red[2]", "red[1]"], "blue[5]": ["blue[5]"], "red[5]": []}
    for text, names in found.items():
        field(page, "Name, input, ID or array").fill(text)
        with page.expect_navigation():
            press(page, "Filter")
        expect(page.locator("tbody bdi")).to_have_text(names)
    page.go_back()
    expect(field(page, "Name, input, ID or array")).to_have_value("blue[5]")
    expect(page.locator("tbody bdi")).to_have_text(["blue[5]"])
