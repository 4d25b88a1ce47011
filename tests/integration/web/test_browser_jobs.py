"""In real Chromium: one job from its files to its output, and running it again."""

import os
import re
import zipfile

from playwright.sync_api import expect

from support import ROOT, until_exists
from support.browser import expect_notice, fact, field, follow, link, press, tick


def expect_state(page, state):
    expect(page.locator("h1 + .state")).to_have_text(state)


def test_a_failed_job_shows_its_errors_and_runs_again_with_its_follower(page, shared_server, tmp_path):
    fixed = tmp_path / "fixed"
    job = shared_server.shell(f"echo began; [ -e {fixed} ] && echo well || (echo broken >&2; false)")
    follower = shared_server.shell("true", after=[job])
    shared_server.finished(follower)
    page.goto(f"/console/jobs/{job}")
    expect(page.locator("#output")).to_have_text("broken")
    fixed.touch()
    press(page, "Run again")
    expect_notice(page, f"Reran job {job}, and revived 1 job that followed")
    expect(page.locator("#output")).to_have_text("began well")
    assert shared_server.finished(follower).state == "succeeded"
    expect(page.locator(".timeline")).to_contain_text("Attempt 2 started")
    follow(page, "Attempt 1")
    expect(page.locator("#output")).to_have_text("began")


def test_an_open_page_turns_to_the_errors_when_its_job_fails(page, shared_server, tmp_path):
    job = shared_server.shell(f"echo began; {until_exists(tmp_path / 'go')}; echo broken >&2; false")
    page.goto(f"/console/jobs/{job}")
    expect(page.locator("#output")).to_have_text("began")
    (tmp_path / "go").touch()
    expect(page.locator("#output")).to_have_text("broken")
    expect(page.locator("#streams [aria-current]")).to_contain_text("stderr")
    follow(page, "stdout 6B")
    expect(page.locator("#output")).to_have_text("began")


def test_a_progress_bar_is_one_line_however_it_arrives(page, shared_server, tmp_path):
    steps = [
        (r"top\n0/4\r1/4\r", "top\n1/4"),
        (r"2/4", "top\n2/4"),
        (r"\r3/4\r", "top\n3/4"),
        (r"\nnext", "top\n3/4\nnext"),
        (r"\rlast\r\n", "top\n3/4\nlast\n"),
    ]
    script = [f"{until_exists(tmp_path / str(number))}; printf '{step[0]}'" for number, step in enumerate(steps)]
    job = shared_server.shell("; ".join(script))
    (tmp_path / "0").touch()
    shared_server.first_output(job)
    page.goto(f"/console/jobs/{job}")
    for number, (_, shown) in enumerate(steps):
        (tmp_path / str(number)).touch()
        expect(page.locator("#output")).to_have_js_property("textContent", shown)
    page.reload()
    expect(page.locator("#output")).to_have_js_property("textContent", "top\n3/4\nlast\n")


def test_an_arrays_failed_jobs_run_again_on_other_terms(page, shared_server, tmp_path):
    array = shared_server.client.submit(["sh", "-c", f"[ $JSIM_ARRAY_INDEX = 1 -o -e {tmp_path}/fixed ]"], array="1-3")
    shared_server.client.wait(array.id, timeout=60)
    page.goto(f"/console/jobs?search={array.id}")
    press(page, "Run failed again")
    expect_notice(page, f"Reran 2 of 3 jobs of array {array.id}")
    shared_server.client.wait(array.id, timeout=60)
    (tmp_path / "fixed").touch()
    follow(page, "Run again on other terms…")
    field(page, "Memory").fill("lots")
    press(page, "Run again")
    expect(page.locator("[data-error=memory_bytes]")).to_contain_text("not a size")
    field(page, "Memory").fill("300M")
    press(page, "Run again")
    expect(page.locator("#array header")).to_contain_text("3 succeeded")
    assert [shared_server.client.job(job).memory for job in array.job_ids] == [None, 300 << 20, 300 << 20]
    tick(page, *array.job_ids[:2])
    press(page, "Run again")
    expect_notice(page, "Reran 2 jobs")


def test_a_waiting_jobs_terms_change_and_a_running_ones_wall_time(page, shared_server):
    job = shared_server.shell("sleep 600", hold=True, wall_time=600, retries=2)
    page.goto(f"/console/jobs/{job}")
    follow(page, "All terms…")
    expect(field(page, "Wall time")).to_have_value("10m")
    field(page, "CPUs").fill("2")
    field(page, "Retries").fill("")
    field(page, "Windows").fill("mon-sun 00:00-24:00")
    press(page, "Save")
    expect_notice(page, f"Changed job {job}")
    expect(fact(page, "CPUs")).to_have_text("2")
    expect(fact(page, "Windows")).to_contain_text("00:00-24:00")
    expect(fact(page, "Retries")).to_have_count(0)
    press(page, "Release")
    expect_state(page, "running")
    follow(page, "All terms…")
    expect(page.locator("form label")).to_have_text(["Priority", "Wall time"])
    field(page, "Wall time").fill("2h")
    press(page, "Save")
    expect(page.locator("#summary")).to_contain_text("of 2h")


def test_an_uploaded_script_runs_on_an_uploaded_folder_and_all_files_come_back(page, tmp_path):
    (tmp_path / "data/deep er").mkdir(parents=True)
    (tmp_path / "data/a.txt").write_text("one\n")
    (tmp_path / "data/deep er/ü.txt").write_text("two\n")
    (tmp_path / "join").write_text(
        "#!/bin/sh\npwd; cat data/a.txt data/*/* > joined; printf x > \"$(printf '\\377')\"\n"
    )
    page.goto("/console/submit")
    field(page, "Command").fill("./join")
    field(page, "Input files").set_input_files(tmp_path / "join")
    field(page, "Input folder").set_input_files(tmp_path / "data")
    press(page, "Submit")
    expect_state(page, "succeeded")
    expect(page.locator("#output")).to_have_text(re.compile("^/"))
    assert os.path.samefile(fact(page, "Directory").text_content(), page.locator("#output").text_content().strip())
    with page.expect_download() as download:
        link(page, "Download all as ZIP").click()
    top = download.value.suggested_filename.removesuffix(".zip")
    with zipfile.ZipFile(download.value.path()) as archive:
        names = ["data/a.txt", "data/deep er/ü.txt", "join", "joined", r"\xff"]
        assert archive.namelist() == [f"{top}/{name}" for name in names]
        assert archive.read(f"{top}/joined") == b"one\ntwo\n"
        assert archive.getinfo(f"{top}/join").external_attr >> 16 & 0o100


def test_each_line_of_a_file_gets_a_job_that_is_listed_by_it(new_user, open_console, server, tmp_path):
    lines = ["it's; $HOME.txt", f"{'deep/' * 40}größe.txt"]
    (tmp_path / "lines").write_text("\r\n".join([*lines, ""]), encoding="utf-16")
    page = open_console(server)
    page.goto("/console/submit/lines")
    field(page, "Take the lines from a file").set_input_files(tmp_path / "lines")
    expect(field(page, "Lines")).to_have_value("\n".join([*lines, ""]))
    field(page, "Command").fill("echo {} > {.}.out")
    press(page, "Submit")
    expect(page.locator("[data-error=command]")).to_contain_text("no shell")
    field(page, "Command").fill("echo 'of {/.}'")
    press(page, "Submit")
    expect(page.locator("tbody bdi")).to_have_text([f"echo: {line}" for line in lines])
    assert not server.client.wait("A1", timeout=60).unfinished
    assert [server.client.output(job).decode() for job in "12"] == ["of it's; $HOME\n", "of größe\n"]
    cell, text = (page.locator(f"#job-2 {part}").bounding_box() for part in (".called", "[dir=ltr]"))
    assert text["x"] < cell["x"] < text["x"] + text["width"] <= cell["x"] + cell["width"]  # its end is what shows

    stranger = open_console(server, new_user(server))
    stranger.goto("/console/jobs?search=A1&rising=1")
    expect(stranger.locator("tbody bdi")).to_have_text(["echo[1]", "echo[2]"])
    assert "größe" not in stranger.content()

    page.goto("/console/submit/lines")
    field(page, "Lines").fill("echo a | tr a b")
    press(page, "Submit")
    expect_notice(page, "Submitted array A3")
    assert server.first_output("3") == b"b\n"


def test_a_plain_commands_directory_is_named(page):
    page.goto("/console/submit")
    field(page, "Command").fill("pwd")
    press(page, "Submit")
    expect_state(page, "succeeded")
    expect(page.locator("#output")).to_have_text(fact(page, "Directory").text_content())


def test_output_goes_to_the_file_that_the_form_names(page, tmp_path):
    page.goto("/console/submit")
    field(page, "Command").fill("echo kept")
    page.locator("summary").click()
    field(page, "Output file").fill(str(tmp_path / "out"))
    press(page, "Submit")
    expect_state(page, "succeeded")
    assert (tmp_path / "out").read_text() == "kept\n"


def test_a_documents_warnings_stay_on_its_page_for_those_who_may_see_them(new_user, open_console, server, tmp_path):
    text = (ROOT / "examples/jdml/sandboxes.xml").read_text()
    job_section = '<SectionEquation attribute="Job">'
    document = text.replace(job_section, f'<SectionEquation attribute="Condor"/>{job_section}')
    (tmp_path / "words.txt").write_text("b\na\n")
    (tmp_path / "job.xml").write_text(document)
    page = open_console(server)
    page.goto("/console/submit/file")
    field(page, "JSDL or JDML").fill(document)
    field(page, "Input files").set_input_files(tmp_path / "words.txt")
    press(page, "Submit")
    expect_state(page, "succeeded")
    by_command_line = server.jsim("submit", "-f", "job.xml", cwd=tmp_path).stdout.strip()
    stranger = open_console(server, new_user(server))
    for job in ("1", by_command_line):
        page.goto(f"/console/jobs/{job}")
        expect(field(page, "Warnings")).to_contain_text("the section Condor is for another resource manager")
        stranger.goto(f"/console/jobs/{job}")
        expect(field(stranger, "Warnings")).to_have_count(0)
