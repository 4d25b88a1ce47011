"""Submitting and dispatching with many jobs waiting."""

from datetime import UTC, datetime, timedelta
from functools import partial

from harness import expect, in_turns, scratch_server, seconds, timed
from jobs import run_array
from table import Peer, Row, ratio_under, under

SAMPLE = 200


def add_backlog(client, count):
    """A quarter each: held, dependent, timed, and ready but of the lowest priority."""
    share = f"1-{count // 4}"
    held = client.submit(["true"], array=share, hold=True)
    client.submit(["true"], array=share, after=[held.id])
    client.submit(["true"], array=share, start_at=datetime.now(UTC) + timedelta(days=1))
    client.submit(["sleep", "600"], array=share, priority=100, cpus=2)


def _submission(client):
    return seconds(client.submit, ["true"], hold=True) * 1000


def _dispatch(client):
    return 1000 / run_array(client, SAMPLE)


def _costs():
    """One of three slots stays free of the backlog, which waits behind a job that holds the other two."""
    with scratch_server(slots=3) as few, scratch_server(slots=3) as many:
        add_backlog(few.client, 100)
        add_backlog(many.client, 100_000)
        for what, measure, rounds in (("One submission", _submission, SAMPLE), ("One dispatch", _dispatch, 3)):
            medians = in_turns({"few": partial(measure, few.client), "many": partial(measure, many.client)}, rounds)
            before = Peer("100 waiting", medians["few"])
            yield Row(f"{what}, 100,000 waiting", medians["many"], "ms", ratio_under(2), before)


def accepting_seconds(client, count):
    taken, array = timed(client.submit, ["true"], array=f"1-{count}", hold=True)
    expect("Jobs in the array", len(array.job_ids), count)
    return taken


def rows(options):
    yield from _costs()
    for count, target in ((100_000, under(2)), (1_000_000, None)):
        with scratch_server() as server:
            yield Row(f"An array of {count:,} accepted", accepting_seconds(server.client, count), "s", target)
            yield Row(f"Memory with an array of {count:,} waiting", server.megabytes(), "MB")
