"""A job that counts, is killed, and must go on from its checkpoint."""

from support import eventually
from support.confinement import leaders_of, processes_of, traced

# The token differs with each start, so a program that merely began again would show. It ends once `stop` exists.
COUNT = """
token=$(od -An -N4 -tx4 /dev/urandom); i=0
until [ -e stop ]; do i=$((i + 1)); echo $i $token; echo $i >&2; sleep 0.02; done
"""


def lines(server, job):
    return server.client.output(job).count(b"\n")


def counts_on(server, job, measure=lines):
    start = measure(server, job)
    eventually(lambda: measure(server, job) > start + 5)


def start(server, folder, script=COUNT, client=None, **options):
    options = {"checkpointer": "criu", "environment": traced(server), "working_directory": folder} | options
    job = (client or server.client).submit(["sh", "-c", script], **options).id
    server.first_output(job)
    return job


def leader(server, job):
    return eventually(lambda: leaders_of(server, job))[0]


def crash(server, job):
    """Returns when another leader has taken its place."""
    (victim := leader(server, job)).kill()
    eventually(lambda: not victim.is_running() and (processes_of(server, job) or server.client.job(job).is_finished))


def assert_unbroken(text):
    numbers, tokens = zip(*([*line.split(), ""][:2] for line in text.decode().splitlines()), strict=True)
    assert list(map(int, numbers)) == list(range(1, len(numbers) + 1))
    assert len(set(tokens)) == 1


def assert_completes(server, job, folder):
    counts_on(server, job)
    (folder / "stop").touch()
    finished = server.finished(job)
    assert (finished.status, finished.attempts) == ("Completed", 1)
    assert_unbroken(server.client.output(job))
    eventually(lambda: not list(server.state.glob(f"checkpoints/{job}.*")))
