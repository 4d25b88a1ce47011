"""In real Chromium: the list of jobs with arrays, with more jobs than a page holds, and in a narrow window."""

from collections import Counter

from playwright.sync_api import expect

from support.browser import button, expect_notice, field, follow, link, press, tick


def states(server):
    return Counter(job.state for job in server.client.jobs())


def test_an_array_is_one_row_and_its_tick_stands_for_the_jobs_that_match(open_console, server, questions):
    array = server.shell("[ $JSIM_ARRAY_INDEX -gt 2 ]", name="fit", array="1-5")
    server.client.wait(array, timeout=60)
    page = open_console(server)
    page.goto("/console/jobs")
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(page.locator("tbody .why")).to_have_text("2 failed, 3 succeeded")
    follow(page, "fit (5 jobs)")
    expect(page.locator("tbody bdi")).to_have_text([f"fit[{index}]" for index in range(1, 6)])
    expect(page.locator("#array")).to_contain_text("2 failed, 3 succeeded")
    expect(link(page, "Failed 2")).to_be_visible()

    page.goto("/console/jobs?state=failed")
    expect(page.locator("tbody bdi")).to_have_text("fit (2 of 5)")
    field(page, f"Choose array {array}").check()
    expect(page.locator("#chosen-count")).to_have_text("2 jobs chosen")
    press(page, "Delete")
    expect_notice(page, "Deleted 2 jobs")
    assert questions == [f"Delete 2 jobs, and the output?\n\n{array}: fit (2 of 5)"]
    assert states(server) == {"succeeded": 3}


def test_pages_of_arrays_and_jobs_hold_each_once_both_ways(open_console, server):
    ids = [server.shell("true", hold=True, array=[None, "1-3", None, "1-55"][number % 4]) for number in range(108)]
    page = open_console(server)
    shown = page.locator("tbody .id")
    for query, ordered in (("", ids[::-1]), ("?rising=1", ids)):
        page.goto(f"/console/jobs{query}")
        for step, start in (("Next", 50), ("Next", 100), ("Previous", 50), ("Previous", 0)):
            follow(page, step)
            expect(shown).to_have_text(ordered[start : start + 50])


def test_all_that_match_are_chosen_on_every_page_and_later_ones_are_not(open_console, server, questions):
    server.shell("true", name="other", hold=True)
    server.shell("true", name="wanted", hold=True, array="1-300")
    for _ in range(3):
        server.shell("true", name="wanted too", hold=True)
    page = open_console(server)
    page.goto("/console/jobs?search=wanted")
    field(page, "Choose all on this page").check()
    count = page.locator("#chosen-count")
    expect(count).to_have_text("50 jobs chosen")
    press(page, "Choose all that match")
    expect(count).to_have_text("303 jobs chosen")
    page.locator("[name=job]").first.uncheck()
    expect(count).to_have_text("49 jobs chosen")
    press(page, "Choose all that match")
    expect(count).to_have_text("303 jobs chosen")
    server.shell("true", name="wanted late", hold=True)
    press(page, "Cancel")
    expect_notice(page, "Cancelled 303 jobs")
    assert questions == ["Cancel 303 jobs?\n\nAll that match the filter, on every page."]
    assert states(server) == {"cancelled": 303, "held": 2}
    expect(count).to_be_hidden()


def test_my_jobs_are_one_click_away_and_a_user_chooses_only_their_own(new_user, open_console, server):
    login = new_user(server)
    server.shell("true", name="theirs", hold=True)
    own = server.client_as(*login).submit(["true"], name="mine", hold=True, working_directory="/").id
    page = open_console(server, login)
    page.goto("/console/jobs")
    tick(page, own)
    press(page, "Choose all that match")
    expect(button(page, "Choose all that match")).to_be_hidden()
    expect(page.locator("#chosen-count")).to_have_text("1 job chosen")
    follow(page, "My jobs")
    expect(page.locator("tbody bdi")).to_have_text(["mine"])
    follow(page, "Everyone's")
    expect(page.locator("tbody bdi")).to_have_text(["mine", "theirs"])


def test_the_bulk_buttons_stay_in_view_and_cover_no_row_for_good(page, shared_server):
    array = shared_server.client.submit(["true"], hold=True, array="1-50")
    page.goto(f"/console/jobs?search={array.id}&rising=1")
    for width in (1280, 320):
        page.set_viewport_size({"width": width, "height": 600})
        for job in (array.job_ids[0], array.job_ids[25], array.job_ids[-1]):
            tick(page, job)
            for name in ("Hold", "Delete"):
                expect(button(page, name)).to_be_in_viewport(ratio=1)
        expect(page.locator("#chosen-count")).to_have_text("3 jobs chosen")
        page.evaluate("scrollTo(0, document.body.scrollHeight)")
        last_row = page.locator("tbody tr").last.bounding_box()
        assert last_row["y"] + last_row["height"] <= page.locator(".chosen").bounding_box()["y"]
        field(page, "Choose all on this page").check()
        field(page, "Choose all on this page").uncheck()


def test_a_long_name_keeps_its_index_and_a_narrow_window_the_reason_and_time(page, shared_server):
    array = shared_server.client.submit(["false"], name="long " * 50, array="1000-1001")
    shared_server.client.wait(array.id, timeout=60)
    page.goto(f"/console/jobs?search={array.id}")
    row = page.locator(f"#job-{array.job_ids[0]}")
    for width in (1280, 800, 320):
        page.set_viewport_size({"width": width, "height": 1500})
        for part, text in ((".index", "[1000]"), (".why", "1"), (".ran", "s"), (".changed", ":")):
            expect(row.locator(part)).to_contain_text(text)
            expect(row.locator(part)).to_be_in_viewport(ratio=0.99)
            assert row.locator(part).evaluate("cell => cell.scrollWidth <= cell.clientWidth"), (width, part)
    page.goto("/")
    index = page.locator(f"#finished-{array.job_ids[0]} .index")
    index.scroll_into_view_if_needed()
    expect(index).to_be_in_viewport(ratio=0.99)
