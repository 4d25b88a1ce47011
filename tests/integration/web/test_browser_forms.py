"""In real Chromium, the console's forms save what the user sees, as the user whom they show."""

import re

import pytest
from playwright.sync_api import expect

from support.accounts import unix_account
from support.browser import button, expect_notice, expect_refusal, field, losing_the_answer, press, sign_in
from support.jsdl import shell_job, staged


@pytest.fixture
def deputy(shared_server):
    """The name and token of a second administrator."""
    with unix_account() as account:
        yield account.name, shared_server.client.add_account(account.name, "administrator")


def open_settings(page, section, name):
    page.goto(f"/console/{section}")
    with page.expect_navigation():
        page.get_by_role("row").filter(has_text=name).get_by_role("link", name="Settings").click()


def submitted_job(page):
    page.wait_for_url(re.compile(r"/console/jobs/\d+$"))
    return page.url.rpartition("/")[2]


def test_editing_the_environment_keeps_its_other_values_whole(page, shared_server):
    client = shared_server.client
    values = {"LINES": "one\nTWO=2\r\n\tthree\n", "QUOTED": "$'a\\n'", "PADDED": " x "}
    command = ["printenv", "--null", *values, "ADDED"]
    client.create_recurring("lines", command, every=1, max_runs=1, paused=True, environment=values)
    open_settings(page, "recurring", "lines")
    page.get_by_text("Arrays and environment").click()
    field(page, "Environment").press("Control+End")
    page.keyboard.insert_text("\nADDED=$'a\\nb'")
    field(page, "Paused").uncheck()
    button(page, "Save").dblclick()
    expect_notice(page, "Saved lines")
    expect(page.locator("#recurring .state")).to_have_text("succeeded")
    printed = client.output(client.recurring_job("lines").last_job).decode()
    assert printed.split("\0") == [*values.values(), "a\nb", ""]


def test_a_field_of_one_line_keeps_an_untouched_value_of_two(page, shared_server):
    shared_server.client.create_queue("described", description="one\ntwo")
    page.goto("/console/queues/edit?name=described")
    field(page, "Running jobs").fill("3")
    press(page, "Save")
    expect_notice(page, "Saved queue described")
    assert shared_server.client.queue("described").description == "one\ntwo"


def test_a_job_file_gets_the_inputs_that_it_does_not_name_too(page, shared_server, tmp_path):
    for name in ("named", "other"):
        (tmp_path / name).write_text(f"{name}\n")
    page.goto("/console/submit/file")
    field(page, "JSDL or JDML").fill(shell_job("cat renamed other", staged("renamed", source="named")))
    field(page, "Input files").set_input_files([tmp_path / "named", tmp_path / "other"])
    press(page, "Submit")
    job = shared_server.finished(submitted_job(page))
    assert shared_server.client.output(job.id) == b"named\nother\n"


def test_a_form_is_not_sent_as_someone_who_signed_in_from_another_tab(page, shared_server, deputy):
    name, token = deputy
    client = shared_server.client
    page.goto("/console/queues/new")
    field(page, "Name").fill("borrowed")
    sign_in(page.context.new_page(), name, token)
    page.bring_to_front()
    press(page, "Create")
    expect_refusal(page, f"opened as {shared_server.address.user}, and you are now signed in as {name}")
    assert "borrowed" not in [queue.name for queue in client.queues()]
    page.reload()
    expect(page.locator(".who")).to_have_text(name)
    field(page, "Name").fill("borrowed")
    press(page, "Create")
    expect_notice(page, "Created queue borrowed")
    assert list(client.audit_log())[-1].user == name


def test_a_field_that_is_set_back_after_a_lost_answer_is_sent(page, shared_server):
    client = shared_server.client
    client.create_queue("lossy", max_running=2)
    page.goto("/console/queues/edit?name=lossy")
    field(page, "Running jobs").fill("5")
    field(page, "Start waiting jobs").uncheck()
    with losing_the_answer(page, page.url):
        press(page, "Save")
    assert (client.queue("lossy").max_running, client.queue("lossy").enabled) == (5, False)
    field(page, "Running jobs").fill("2")
    field(page, "Start waiting jobs").check()
    press(page, "Save")
    expect_notice(page, "Saved queue lossy")
    assert (client.queue("lossy").max_running, client.queue("lossy").enabled) == (2, True)


def test_a_lost_answer_and_a_double_click_make_one_job(page, shared_server, tmp_path):
    (tmp_path / "data").write_text("kept\n")
    page.goto("/console/submit")
    field(page, "Command").fill("cat data")
    field(page, "Name").fill("once")
    field(page, "Input files").set_input_files(tmp_path / "data")
    with losing_the_answer(page, page.url):
        press(page, "Submit")
    button(page, "Submit").dblclick()
    job = shared_server.finished(submitted_job(page))
    assert [each.id for each in shared_server.client.jobs() if each.name == "once"] == [job.id]
    assert shared_server.client.output(job.id) == b"kept\n"


def test_back_to_saved_settings_shows_the_present_ones(page, shared_server):
    client = shared_server.client
    client.create_queue("revisited")
    page.goto("/console/queues/edit?name=revisited")
    field(page, "Start waiting jobs").uncheck()
    press(page, "Save")
    press(page.locator("#queue-revisited"), "Start")
    expect_notice(page, "Started queue revisited")
    page.go_back()
    field(page, "Description").fill("Only this")
    press(page, "Save")
    expect_notice(page, "Saved queue revisited")
    assert client.queue("revisited").enabled

    client.create_recurring("revisited", ["true"], cron="@yearly")
    open_settings(page, "recurring", "revisited")
    field(page, "Paused").check()
    press(page, "Save")
    press(page.get_by_role("row").filter(has_text="revisited"), "Resume")
    expect_notice(page, "Resumed revisited")
    page.go_back()
    press(page, "Save")
    expect_notice(page, "Nothing was changed")
    assert not client.recurring_job("revisited").paused


def test_back_to_a_submitted_form_brings_back_all_that_was_typed(page, shared_server):
    typed = {"Command": "echo again", "Name": "again", "Memory": "64M"}
    page.goto("/console/submit")
    for label, text in typed.items():
        field(page, label).fill(text)
    press(page, "Submit")
    first = submitted_job(page)
    page.go_back()
    for label, text in typed.items():
        expect(field(page, label)).to_have_value(text)
    press(page, "Submit")
    second = submitted_job(page)
    assert {job.id for job in shared_server.client.jobs() if job.name == "again"} == {first, second}
    assert first != second


def test_a_default_priority_left_at_50_is_never_saved_as_another(page, shared_server):
    page.goto("/console/queues/new")
    for label, text in (("Name", "ranged"), ("Highest", "100"), ("Lowest", "1000")):
        field(page, label).fill(text)
    press(page, "Create")
    expect(field(page, "Default")).to_have_accessible_description(re.compile("50 is outside"))
    field(page, "Highest").fill("1")
    press(page, "Create")
    expect_notice(page, "Created queue ranged")
    page.goto("/console/queues/edit?name=ranged")
    field(page, "Highest").fill("100")
    press(page, "Save")
    expect(field(page, "Default")).to_have_accessible_description(re.compile("is 50, which is outside"))
    page.reload()
    expect(field(page, "Highest")).to_have_value("1")
    assert shared_server.client.queue("ranged").default_priority == 50
