"""Queries and filters that are within the limits on their size, over long values: other clients are still served."""

import random
import select
import time
from contextlib import closing

import pytest
import pywbem
from limits.capped import capped_server, quickly

from support import eventually
from support.listeners import Hook, delivery_status, subscribe
from support.wire import connect, intrinsic, read_answer, value

# On random text, an automaton for this is never twice in the same state.
COSTLY = f"LIKE '%a{'_' * 250}c%'"
TEXT = "".join(random.Random(1).choices("ab", k=100_000))
SLOW_NAME = TEXT[:1000]  # a millisecond or two, so that a page of jobs takes many turns
JOBS = 512


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = capped_server(tmp_path_factory.mktemp("costly"))
    yield server
    server.close()


def selecting(server, condition):
    return [
        each["JobID"] for each in server.wbem().ExecQuery("WQL", f"SELECT JobID FROM CIM_BatchJob WHERE {condition}")
    ]


@pytest.mark.parametrize(
    ("arguments", "condition"),
    [
        ([TEXT[:30_000]] * 60, f"ANY Arguments {COSTLY}"),
        (["a"] * 20_000, " OR ".join(["ANY Arguments = 'c'"] * 600)),
    ],
    ids=["long", "many"],
)
def test_a_query_that_takes_too_long_for_one_job_is_ended(server, arguments, condition):
    job = server.client.submit(["true", *arguments]).id
    with quickly(server), pytest.raises(pywbem.CIMError, match=r"^27 .*50 ms of CPU time for one instance"):
        selecting(server, condition)
    server.client.cancel(job)
    server.client.delete(job)


@pytest.mark.parametrize("text", [TEXT, "\N{GRINNING FACE}" * 8000], ids=["long", "wide"])
def test_a_match_that_could_take_too_long_is_not_begun(server, text):
    job = server.client.submit(["true", f"{text}abc"]).id
    with pytest.raises(pywbem.CIMError, match=r"^27 .*254 items can judge values of at most 31,496 bytes"):
        selecting(server, f"JobID = '{job}' AND Arguments[0] {COSTLY}")
    assert selecting(server, f"JobID = '{job}' AND Arguments[0] LIKE '%a_c'") == [job]
    server.client.cancel(job)
    server.client.delete(job)


def test_a_plain_pattern_searches_the_longest_command(server):
    job = server.client.submit(["true", *[TEXT] * 19, f"{TEXT}needle{TEXT[:9]}"]).id
    assert selecting(server, "ANY Arguments LIKE '%needle%'") == [job]


def test_others_are_served_while_one_page_is_judged(server):
    array = server.client.submit(["true"], name=SLOW_NAME, array=f"1-{JOBS}").id
    # Only the last job matches, so that no answer begins before all are judged.
    condition = f"ArrayID = '{array}' AND NOT Name {COSTLY} AND (Name {COSTLY} OR ArrayIndex = {JOBS})"
    raw = intrinsic(
        "ExecQuery", QueryLanguage=value("WQL"), Query=value(f"SELECT Name FROM CIM_BatchJob WHERE {condition}")
    )
    with connect(server) as connection:
        connection.sendall(raw.head(server) + raw.body.encode())
        breaks = 0
        while not select.select([connection], [], [], 0)[0]:
            server.client.wait(timeout=0)  # the least that can be asked, so that one break is enough for it
            breaks += 1
            time.sleep(0.005)  # and no break serves two
        assert len(read_answer(connection).xml.findall(".//INSTANCE")) == 1
    assert breaks > 8  # between pages there are only four

    condition = f"ArrayID = '{array}'" + f" AND NOT Name {COSTLY}" * 2
    wbem = server.wbem()
    opened = wbem.OpenQueryInstances("WQL", f"SELECT JobID FROM CIM_BatchJob WHERE {condition}", MaxObjectCount=50)
    pulled = opened.instances + wbem.PullInstances(opened.context, JOBS).instances
    assert [each["JobID"] for each in pulled] == selecting(server, f"ArrayID = '{array}'")


def subscribed(server, hook, name, *conditions):
    queries = (f"SELECT * FROM CIM_InstCreation WHERE {each}" for each in conditions)
    return subscribe(server.wbem(), hook.url, *queries, name=name)


def test_a_user_s_filters_share_the_time_for_a_change_and_the_loss_is_counted(server):
    wbem = server.wbem()
    with closing(Hook()) as hook:
        subscriptions = subscribed(server, hook, "costly", *[f"ANY SourceInstance.Arguments {COSTLY}"] * 20)
        with quickly(server):
            server.client.submit(["true", TEXT])
        server.client.submit(["true", f"a{'b' * 250}c"])
        eventually(lambda: len(hook.bodies) == 20)
    assert delivery_status(wbem, "costly")["Dropped"] == 20
    assert server.log.read_text().count("'costly0' are dropped") == 1
    for each in subscriptions:
        wbem.DeleteInstance(each)


def test_slow_filters_judge_a_submission_after_it_is_answered_and_miss_nothing(server):
    wbem = server.wbem()
    with closing(Hook()) as hook:
        condition = f"SourceInstance ISA CIM_BatchJob AND NOT SourceInstance.Arguments[0] {COSTLY}"
        subscribed(server, hook, "slow", condition)
        server.client.submit(["true", TEXT[:5000]], array="1-64")
        assert delivery_status(wbem, "slow")["Undelivered"] + len(hook.bodies) < 64
        eventually(lambda: len(hook.bodies) == 64)
    assert all(f"[{index}]".encode() in body for index, body in enumerate(hook.bodies, 1))
