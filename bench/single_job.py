"""Requests about one job, and a second client that keeps asking for one."""

import itertools
import re
import time

from harness import expect, timed
from raw_http import INSTANCE, class_name

OWNING = class_name("CIM_OwningBatchQueue")


def job_path(connection, job):
    """Its INSTANCENAME, without listing the store."""
    reply = connection.ask(connection.query(f"SELECT JobID FROM JSIM_BatchJob WHERE JobID = '{job}'"))
    return re.search(r"<INSTANCENAME.*?</INSTANCENAME>", reply.decode(), re.DOTALL)[0]


def answer_seconds(connection, request, wanted=INSTANCE, count=1):
    """The reply must hold the text that is `wanted`, that many times."""
    taken, reply = timed(connection.exchange, request)
    expect(f"{wanted} in the reply", reply.body().count(wanted), count)
    return taken


def get_waits(server, ids, pause=0.002):
    """Steps for `meanwhile`: when each GetInstance was sent, and the seconds until its answer."""
    connection = server.connect()
    paths = [job_path(connection, job) for job in ids]
    for path in itertools.cycle(paths):
        yield time.monotonic(), answer_seconds(connection, connection.intrinsic("GetInstance", InstanceName=path))
        time.sleep(pause)
