"""Signing in to the console, and who may see and do what there."""

import os
import subprocess

import pytest
import requests

from support import program
from support.accounts import unix_account
from support.console import Visitor


def test_nothing_is_shown_without_a_login_and_no_password_is_asked_for(shared_server):
    shared_server.shell("true", name="private-name")
    stranger = Visitor(shared_server, password="wrong")
    assert stranger.answer.status_code == 401
    refused = [stranger.get(path) for path in ("/", "/console/jobs", "/console/jobs/1/output", "/console/model")]
    for response in [stranger.answer, *refused, requests.get(stranger.url, auth=("root", "wrong"))]:
        assert response.status_code == 401
        assert "www-authenticate" not in response.headers
        assert "private-name" not in response.text


def test_a_link_works_once(shared_server):
    link = shared_server.jsim("console").stdout.strip()
    with requests.Session() as first:
        assert "Overview" in first.get(link).text
        assert first.get(f"{shared_server.address.url}/console/jobs").ok
    assert requests.get(link).status_code == 401
    wrong = {"JSIM_URL": shared_server.address.url, "JSIM_USER": "someone", "JSIM_PASSWORD": "wrong"}
    assert "password is wrong" in shared_server.jsim("console", env=wrong, code=1).stderr


def test_a_change_needs_the_key_and_the_consoles_own_origin(shared_server):
    visitor, job = Visitor(shared_server), shared_server.shell("true", hold=True)
    for headers in (
        {"X-Console-Key": ""},
        {"X-Console-Key": Visitor(shared_server).key},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ):
        assert visitor.post("/console/jobs", headers, job=job, action="cancel").status_code == 403
    basic = {"auth": shared_server.address[1:3]}
    assert requests.get(f"{visitor.url}/console/jobs", **basic).ok
    assert requests.post(f"{visitor.url}/console/jobs", {"job": job, "action": "cancel"}, **basic).status_code == 401
    assert visitor.key not in visitor.get(f"/console/jobs/{job}").text
    assert shared_server.client.job(job).state == "held"
    assert visitor.post("/console/jobs", {"Origin": visitor.url}, job=job, action="cancel").ok
    assert shared_server.client.job(job).state == "cancelled"


def test_a_cookie_is_good_only_from_the_local_account_that_signed_in(shared_server):
    visitor = Visitor(shared_server)
    cookie = "junk=[; " + visitor.answer.headers["set-cookie"].partition(";")[0]
    command = [
        program("curl"),
        "-q",
        "-s",
        "-o",
        os.devnull,
        "-w",
        "%{http_code}",
        "-H",
        f"Cookie: {cookie}",
        visitor.url,
    ]
    with unix_account() as other:
        assert subprocess.check_output(command, user=other.uid) == b"401"
    assert subprocess.check_output(command) == b"200"
    assert visitor.post("/console/sign-out").ok
    assert subprocess.check_output(command) == b"401"


def test_a_viewer_sees_what_is_public_and_changes_nothing(shared_server):
    client = shared_server.client
    job = shared_server.finished(shared_server.shell("echo s3cret")).id
    client.create_recurring("private", ["echo", "s3cret"], cron="@yearly")
    viewer = Visitor(shared_server, "watcher", client.add_account("watcher"))
    page = viewer.page(f"/console/jobs/{job}")
    (in_model,) = page.xpath("//a[text()='Open in the model']/@href")
    assert not page.xpath("//main//button")
    for path in ("/", "/console/jobs", f"/console/jobs/{job}", "/console/recurring", "/console/queues", in_model):
        assert "s3cret" not in viewer.page(path).text_content()
    assert "s3cret" in Visitor(shared_server).page(in_model).text_content()
    private = [f"jobs/{job}/{each}" for each in ("output", "output/download", "jsdl", "file?name=x")]
    for path in (*private, "submit", "queues/new", "recurring/1"):
        assert viewer.get(f"/console/{path}").status_code == 403, path
    form = {"job": job, "action": "delete", "command": "true", "name": "x", "schedule": "@daily", "draining": "on"}
    for path in (
        "jobs",
        "submit",
        "drain",
        "queues/new",
        "queues/edit",
        "recurring/new",
        "recurring/1/delete",
        "uploads",
    ):
        assert viewer.post(f"/console/{path}", **form).status_code == 403, path


def test_a_session_follows_its_account(shared_server):
    client, others = shared_server.client, shared_server.shell("true", hold=True)
    with unix_account() as account:
        visitor = Visitor(shared_server, account.name, client.add_account(account.name, "user"))
        assert "belongs to" in visitor.errors("/console/jobs", job=others, action="release")[""]
        own = visitor.post("/console/submit", command="id -un").json()["next"]
        shared_server.finished(own.rpartition("/")[2])
        assert visitor.page(own).get_element_by_id("output").text.strip() == account.name
        client.set_role(account.name, "viewer")
        assert visitor.post("/console/submit", command="true").status_code == 403
        token = client.issue_token(account.name)
        assert visitor.get("/").status_code == 401
        visitor = Visitor(shared_server, account.name, token)
        assert visitor.get("/").ok
        client.remove_account(account.name)
        assert visitor.get("/").status_code == 401
        assert Visitor(shared_server, account.name, account.password).answer.status_code == 401


def test_over_tls_the_cookie_stays_on_tls(start_server):
    server = start_server(config="[server]\ntls = true")
    link = server.jsim("console").stdout.strip()
    answer = requests.get(link, verify=server.address.ca_file)
    assert "Overview" in answer.text
    assert set(answer.history[0].headers["set-cookie"].lower().split("; ")) > {"httponly", "samesite=lax", "secure"}


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/console/static/console.js", 200),
        ("GET", "/console/static/%2e%2e/route.py", 404),
        ("GET", "/console/static/%00", 404),
        ("POST", "/console/static/console.js", 405),
        ("GET", "/console/jobs/", 200),
        ("GET", "/console/jobs/" + "9" * 5000, 404),
        ("GET", "/console/drain", 404),
        ("POST", "/console/nowhere", 404),
        ("HEAD", "/console/enter", 405),
    ],
    ids=lambda each: str(each)[:40],
)
def test_every_answer_has_the_guarding_headers(shared_server, method, path, status):
    visitor = Visitor(shared_server)
    request = requests.Request(method, visitor.url, headers={"X-Console-Key": visitor.key})
    prepared = visitor.http.prepare_request(request)
    prepared.url = visitor.url + path
    answer = visitor.http.send(prepared)
    assert answer.status_code == status
    assert answer.headers["content-security-policy"].startswith("default-src 'none'")


def test_a_form_past_its_limit_is_refused_in_words_whether_or_not_its_length_is_announced(shared_server):
    form = b"name=" + b"x" * 9000
    for body in (form, iter([form])):
        answer = requests.post(f"{shared_server.address.url}/console/sign-in", body)
        assert (answer.status_code, answer.json()) == (413, {"errors": {"": "A request may have at most 8192 bytes"}})
