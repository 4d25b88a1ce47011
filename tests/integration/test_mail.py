"""Mail about jobs, as a sendmail gets it. Ours only files what it is given."""

import os
from email import message_from_bytes, policy

import pytest

from jsim_provider.errors import InvalidError, UnsupportedError
from support import eventually
from support.console import Visitor
from support.servers import Server

# It fails with the status in `status`, once, and waits while there is a `gate`.
SENDMAIL = """#!/bin/sh
cd "$(dirname "$0")"
echo >>calls
while [ -e gate ]; do sleep 0.05; done
if [ -e status ]; then read -r status <status; rm status; echo "no route" >&2; exit "$status"; fi
{ echo "X-Arguments: $*"; cat; } >draft-$$ && mv draft-$$ "letter-$(date +%s%N)"
"""


class Post:
    def __init__(self, folder):
        self.folder = folder
        (folder / "sendmail").write_text(SENDMAIL)
        (folder / "sendmail").chmod(0o755)
        self.server = Server(folder / "state", config=f'[jobs]\nsendmail = "{folder}/sendmail"').start()

    def letters(self):
        """Takes all that there will be: letters go in order, so those before one more."""
        self.server.shell("true", name="last", mail=["last"])
        eventually(lambda: any(each["To"] == "last" for each in self._read()))
        eventually(lambda: not any((self.server.state / "receipts").glob("*/*")))
        letters = [each for each in self._read() if each["To"] != "last"]
        for path in [*self.folder.glob("letter-*"), self.folder / "calls"]:
            path.unlink()
        return letters

    def _read(self):
        paths = sorted(self.folder.glob("letter-*"))
        return [message_from_bytes(path.read_bytes(), policy=policy.default) for path in paths]

    def news(self):
        return [each["Subject"].partition(") ")[2] for each in self.letters()]

    def run(self, script, **options):
        job = self.server.shell(script, mail=["ann@example.org"], **options)
        assert not self.server.client.wait(job, timeout=60).unfinished
        return job


@pytest.fixture(scope="module")
def post(tmp_path_factory):
    post = Post(tmp_path_factory.mktemp("mail"))
    yield post
    post.server.close()


def test_the_end_is_mailed_and_a_name_stays_text(post):
    name = "é\nBcc: eve@example.org =?utf-8?q?=0ABcc:_eve?="
    job = post.server.jsim("submit", "--mail", "ann@example.org", "--mail", "bob", "-n", name, "false").stdout.strip()
    post.server.finished(job)
    (letter,) = post.letters()
    assert letter["X-Arguments"] == "-i ann@example.org bob"
    assert letter["Subject"].startswith(f"[jsim] Job {job} (é")
    assert letter["Subject"].endswith(") failed")
    assert "Bcc" not in letter
    assert f"jsim show {job}" in letter.get_content()


@pytest.mark.parametrize(
    ("script", "options", "news"),
    [
        ("true", {"mail_on": ["fail"]}, []),
        ("false", {"mail_on": ["begin", "fail", "end"]}, ["began", "failed"]),
        ("false", {"mail_on": ["requeue", "end"], "retries": 1, "retry_delay": 0}, ["is to run again", "failed"]),
        (
            "sleep 60",
            {"mail_on": ["time_limit_50", "time_limit", "end"], "wall_time": 2},
            ["has used 50% of its time limit", "reached its time limit"],
        ),
        ("true", {"array": "1-9", "mail_on": ["begin", "end"]}, ["has a job that began", "succeeded"]),
        ("exit $JSIM_ARRAY_INDEX", {"array": "0-3", "mail_on": ["fail"]}, ["ended, and not all its jobs succeeded"]),
        ("exit $JSIM_ARRAY_INDEX", {"array": "0-2%1", "mail_on": ["fail", "array_tasks"]}, ["failed", "failed"]),
    ],
)
def test_each_event_that_is_asked_for_is_told_once(post, script, options, news):
    post.run(script, **options)
    assert post.news() == news


def test_the_console_and_a_recurring_job_can_ask_for_mail(post):
    Visitor(post.server).post("/console/submit", command="true", queue="default", mail_to="typed@example.org")
    post.server.finished(post.server.client.jobs()[-1].id)
    post.server.client.create_recurring("once", ["true"], every=1, max_runs=1, mail=["recurring"])
    post.server.finished(eventually(lambda: post.server.client.recurring_job("once").last_job))
    assert [each["To"] for each in post.letters()] == ["typed@example.org", "recurring"]


def test_a_script_s_mail_goes_to_its_owner_unless_it_names_someone(post):
    for line in ("--mail-type=END", "--mail-type=NONE --mail-user=no", "--mail-type=end --mail-user=<a@b.example>"):
        post.server.finished(post.server.client.submit(["job"], script=f"#SBATCH {line}").id)
    assert [each["To"] for each in post.letters()] == [post.server.address.user, "a@b.example"]


@pytest.mark.parametrize("address", ["-oQ/tmp", "/etc/motd", "|sh", "a@b\nBcc: c", "a b", ""])
def test_only_a_plain_address_is_taken(post, address):
    with pytest.raises(InvalidError, match="is not a mail address"):
        post.server.shell("true", mail=[address])


def test_without_sendmail_a_request_is_refused_and_a_script_is_warned(post):
    (post.folder / "sendmail").chmod(0o644)
    try:
        with pytest.raises(UnsupportedError, match=r"jobs\.sendmail"):
            post.server.shell("true", mail=["ann"])
        with pytest.raises(UnsupportedError, match=r"jobs\.sendmail"):
            post.server.client.create_recurring("told", ["true"], every=60, mail=["ann"])
        (warning,) = post.server.client.submit(["job"], script="#SBATCH --mail-type=ALL").warnings
    finally:
        (post.folder / "sendmail").chmod(0o755)
    assert warning.startswith("line 1: #SBATCH --mail-type is not applied")


@pytest.mark.parametrize(("status", "news"), [(os.EX_TEMPFAIL, ["succeeded"]), (os.EX_NOUSER, [])])
def test_a_passing_failure_is_tried_again_and_a_lasting_one_is_logged(post, status, news):
    (post.folder / "status").write_text(f"{status}\n")
    post.run("true")
    assert post.news() == news
    assert "no route" in post.server.log.read_text()


@pytest.mark.parametrize("is_sent_before_restart", [True, False])
def test_a_crash_neither_loses_nor_repeats_a_letter(post, is_sent_before_restart):
    """Of three: one is with sendmail at the crash, one waits behind it, and one job ends with no server."""
    gate, go = post.folder / "gate", post.folder / f"go-{is_sent_before_restart}"
    gate.touch()
    late = post.server.shell(f"until [ -e {go} ]; do sleep 0.05; done", mail=["ann"])
    post.server.reaches(late, "running")
    jobs = [post.run("true"), post.run("true"), late]
    eventually((post.folder / "calls").exists)
    post.server.kill()
    go.touch()
    if is_sent_before_restart:
        gate.unlink()
        eventually(lambda: any(post.folder.glob("letter-*")))
    post.server.start()
    gate.unlink(missing_ok=True)
    post.server.finished(late)
    assert sorted(each["Subject"].split()[2] for each in post.letters()) == sorted(jobs)
