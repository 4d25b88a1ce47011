"""Listing 10,000 jobs through OpenPegasus and sfcb, with our provider in them."""

import statistics
from contextlib import closing
from functools import partial

import pytest
import stores
from harness import expect, scratch_folder, scratch_server, timed
from raw_http import INSTANCE, RawConnection, class_name
from table import Row, Target

from support.accounts import unix_account
from support.servers import Server
from support.wbem_servers import GATEWAY_CONFIG, Pegasus, Sfcb, log_in_gateway

JOBS = 10_000
ROUNDS = 3
HOSTS = {
    "OpenPegasus, in its process": partial(Pegasus, in_process=True),
    "OpenPegasus, in its agent": Pegasus,
    "sfcb": Sfcb,
}


def _first_listing(jsim, host, account):
    """Jobs a second. It is the first listing of both servers, once the provider has been loaded."""
    host.shut_down()
    jsim.restart()
    log_in_gateway(_commands_of(jsim), host.login)
    host.boot()
    connection = RawConnection(host.url, account.name, account.password, host.namespace)
    connection.instance_names("JSIM_BatchQueue")
    request = connection.intrinsic("EnumerateInstances", ClassName=class_name("JSIM_BatchJob"))
    taken, reply = timed(connection.exchange, request)
    expect("Jobs listed", reply.body().count(INSTANCE), JOBS)
    return JOBS / taken


def _commands_of(jsim):
    """The tests' handle on the same server, which is what a WBEM server is set up with."""
    commands = Server(jsim.folder.path)
    commands.address, commands.client = jsim.address, jsim.client
    return commands


def rows(options):
    for name, kind in HOSTS.items():
        try:
            getattr(kind, "func", kind).locate()
        except pytest.skip.Exception as reason:
            yield Row(f"EnumerateInstances through {name}", reason.msg)
            continue
        with unix_account() as account, scratch_folder() as folder:
            config = f'{GATEWAY_CONFIG}administrators = ["{account.name}"]\n'
            with (
                scratch_server(config=config, store=stores.mixed(JOBS, ("default",))) as jsim,
                closing(kind(folder / "host", _commands_of(jsim), [account])) as host,
            ):
                host.idle_seconds = 60
                host.install()
                rate = statistics.median(_first_listing(jsim, host, account) for _ in range(ROUNDS))
        yield Row(f"EnumerateInstances through {name}", rate, "jobs/s", Target("at least", 15_000))
