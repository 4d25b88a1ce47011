"""What the Python client makes of arguments that are nearly right."""

import pytest

from jsim_provider.errors import InvalidError


@pytest.fixture(scope="module")
def client(shared_server):
    shared_server.client.submit(["true"], hold=True, array="1-60")
    return shared_server.client


def test_a_bare_id_is_that_one_job(client):
    assert client.control("delete", "23") == client.control("delete", 24) == []
    assert client.control("delete", client.job("25")) == []
    with pytest.raises(InvalidError, match="ID is like"):
        client.control("delete", b"23")
    assert set(range(1, 61)) - {int(job.id) for job in client.jobs()} == {23, 24, 25}


def test_a_bare_state_or_field_is_that_one(client):
    assert [(job.name, job.id) for job in client.jobs("1", states="held", fields="name")] == [("true[1]", None)]
    with pytest.raises(InvalidError, match="no state 'runing'; did you mean 'running'"):
        client.jobs(states="runing")


def test_ids_may_be_numbers_records_and_lists(client):
    first = client.submit(["echo", "hello"])
    second = client.submit(["true"], after=first)
    assert client.wait(second) == (1, 0, 0)
    assert client.wait([int(first.id), second]) == (2, 0, 0)
    assert client.output(first) == b"hello\n"
    assert [job.id for job in client.jobs(iter([2, "1"]), first)] == ["2", "1", first.id]
    assert client.jobs([]) == []
    with pytest.raises(InvalidError, match="ID is like"):
        client.cancel(["1", "2"])
    with pytest.raises(InvalidError, match="takes what `files` gives"):
        client.fetch(first, "result.txt")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"env": {"A": "b"}}, "no option 'env'; did you mean 'environment'"),
        ({"cwd": "/"}, "'working_directory'"),
        ({"walltime": 5}, "'wall_time'"),
        ({"environment": ["A=b"]}, "is a dict"),
        ({"cpu_time": 60 * 86400}, "at most 49 days"),
    ],
)
def test_a_wrong_option_is_named(client, options, words):
    with pytest.raises(InvalidError, match=words):
        client.submit(["true"], **options)
    with pytest.raises(InvalidError, match=words):
        client.create_recurring("nightly", ["true"], every=60, **options)
