"""In real Chromium: what the users of one machine see of each other, and of its use over time."""

import re

from playwright.sync_api import expect

from support.browser import expect_notice, fact, field, follow, press

BUSY = "i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done"


def test_usage_is_charted_by_name_and_outlives_its_jobs(open_console, server):
    page = open_console(server)
    follow(page, "Usage")
    expect(page.get_by_text("No job ended in this period.")).to_be_visible()
    server.finished(server.shell("sleep 0.2", name="idle"))
    server.client.delete(server.finished(server.shell(BUSY, name="busy")).id)
    follow(page, "By name")
    expect(page.locator("tbody .name")).to_have_text(["busy", "idle"])
    expect(page.locator("[data-label='Of asked']")).to_have_text(
        [f"{row.cpu_efficiency:.0%}" for row in server.client.usage("name")]
    )
    busy, idle = (bar.bounding_box()["width"] for bar in page.locator("rect.used").all())
    assert busy > idle
    follow(page, "Memory")
    follow(page, "All time")
    expect(page.locator("[data-label=Memory]")).to_have_text([re.compile("GiB-h")] * 2)
    page.set_viewport_size({"width": 320, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") <= 320


def test_the_overviews_history_outlasts_a_restart(open_console, server):
    server.client.delete(server.shell("true", array="1-7", hold=True))
    server.stop()
    page = open_console(server.start())
    expect(page.locator(".chart.waiting figcaption")).to_contain_text("peak 7")


def test_a_queues_limits_for_users_are_set_and_shown(page, shared_server):
    typed = {
        "Allowed users": f"{shared_server.address.user}, ada",
        "Jobs of a user": "2",
        "CPUs of a user": "3",
        "GPUs of a user": "1",
        "Memory of a user": "2G",
        "Default wall time": "1h",
        "Default CPU time": "30m",
        "Default memory": "3G",
        "Highest between users": "40",
    }
    page.goto("/console/queues/new")
    for label, text in {"Name": "lab", **typed}.items():
        field(page, label).fill(text)
    press(page, "Create")
    expect(page.locator("[data-error=default_memory_bytes]")).to_contain_text("above its limit")
    typed["Default memory"] = "256M"
    field(page, "Default memory").fill("256M")
    press(page, "Create")
    expect_notice(page, "Created queue lab")
    expect(page.locator("#queue-lab")).to_contain_text("A user: 2 running, 3 CPU, 1 GPU, 2G")
    expect(page.locator("#queue-lab")).to_contain_text(f"Only for {typed['Allowed users']}")
    page.goto("/console/queues/edit?name=lab")
    for label, text in typed.items():
        expect(field(page, label)).to_have_value(text)
    assert shared_server.client.job(shared_server.shell("true", queue="lab", hold=True)).memory == 256 << 20


def test_a_pending_jobs_page_gives_the_order_of_users(new_user, open_console, server):
    name, token = new_user(server)
    server.reaches(server.shell("sleep 600", cpus=2), "running")
    pending = server.shell("true")
    server.client_as(name, token).submit(["true"], working_directory="/")
    page = open_console(server)
    page.goto(f"/console/jobs/{pending}")
    expect(page.locator("#contenders tbody bdi")).to_have_text([name, server.address.user])
    expect(page.locator("#contenders tbody tr").last).to_contain_text(re.compile(r"CPUs\s*100%"))


def test_the_overview_says_who_holds_which_gpu(new_user, open_console, start_server):
    server = start_server(config='[resources]\ngpus = ["4", "7"]')
    job = server.reaches(server.shell("sleep 600", name="train", resources={"gpu": 1}), "running").id
    page = open_console(server, new_user(server, "viewer"))
    rows = page.locator("#gpus li")
    expect(rows).to_have_text(
        [re.compile(rf"GPU 4\s+{job} train\s*{server.address.user}"), re.compile(r"GPU 7\s+free")]
    )
    with page.expect_navigation():
        rows.get_by_role("link").click()
    expect(fact(page, "GPUs that it holds")).to_have_text("4")


def test_a_recurring_job_shows_what_each_may_see_and_each_times_zone(new_user, open_console, server):
    name, token = new_user(server)
    server.client.create_queue("night")
    terms = {"queue": "night", "windows": ["mon-fri 20:00-06:00"], "working_directory": "/"}
    zone = "America/Argentina/Buenos_Aires"
    server.client_as(name, token).create_recurring(
        "tidy", ["echo", "private"], cron="30 2 * * *", time_zone=zone, **terms
    )
    administrator = open_console(server)
    for page, command in ((administrator, "echo private"), (open_console(server, new_user(server, "viewer")), "echo")):
        page.set_viewport_size({"width": 320, "height": 640})
        page.goto("/console/recurring")
        expect(page.locator("td.name code")).to_have_text(command)
        shown = {"When": zone, "Next run": re.compile("02:30(:00)? -03"), "Queue": "night", "Owner": name}
        for label, text in shown.items():
            cell = page.locator(f"[data-label='{label}']")
            expect(cell).to_contain_text(text)
            assert cell.evaluate("cell => cell.clientWidth > 0 && cell.scrollWidth <= cell.clientWidth"), label
        expect(page.locator("[data-label=When]")).to_contain_text("fri 20:00-06:00 (")
    follow(administrator, "Settings")
    for label, text in {"Command": "echo private", "Queue": "night", "Owner": name, "Windows": "20:00-06:00"}.items():
        expect(fact(administrator, label)).to_contain_text(text)
    expect(administrator.locator(".times li")).to_have_text([re.compile("02:30:00 -03$")] * 5)
