"""Each cell of the table in docs/reference/permissions.md, through each interface that offers its operation."""

import pytest
from access.things import SECRET, Things
from access.ways import OPERATIONS, SPARE_GATEWAY, STOPS, succeeds, table

from support.accounts import unix_account
from support.wbem_servers import GATEWAY

pytestmark = pytest.mark.xdist_group("access-roles")

CONFIG = f'[users]\ngateways = ["{GATEWAY}", "{SPARE_GATEWAY}"]'
JOB = "A job's credential"
CLOSED_TO_JOBS = ("soap", "console")


@pytest.fixture(scope="module")
def cast(site, stack):
    """For each role an Actor, their own Things, and someone else's."""

    def member(role):
        actor = site.admit(stack.enter_context(unix_account()).name, role)
        return actor, Things(site, actor.client)

    (user, users), (viewer, viewers), (administrator, administrators) = map(member, ("user", "user", "administrator"))
    site.admit(SPARE_GATEWAY, "viewer")
    roots = Things(site, site.root.client)
    parent = users.submit("echo $JSIM_PASSWORD; sleep 600", delegation=True)
    job = site.actor(user.name, site.server.first_output(parent).decode().strip())
    children = Things(site, job.client, keeper=user.client)

    # A viewer owns only what they made while they were a user.
    def as_user(make):
        def made(*arguments, **options):
            site.root.client.set_role(viewer.name, "user")
            thing = make(*arguments, **options)
            site.root.client.set_role(viewer.name, "viewer")
            return thing

        return made

    viewers.submit, viewers.new_recurring = as_user(viewers.submit), as_user(viewers.new_recurring)
    for things in (users, viewers, administrators, roots, children):
        assert things.job
        assert things.recurring
    # The widest view comes first and last, so that what is cached for one role is there to leak to the next.
    return {
        "The server's account": (site.root, roots, users),
        "No login": (site.actor("", ""), None, users),
        "User": (user, users, administrators),
        "Viewer": (viewer, viewers, users),
        "A gateway": (site.gateway, None, users),
        JOB: (job, children, users),
        "Administrator": (administrator, administrators, users),
    }


def test_the_table_has_no_row_or_column_that_is_not_tried(cast):
    assert list(table()) == list(OPERATIONS)
    for cells in table().values():
        assert cells.keys() == cast.keys()
        assert set(cells.values()) <= {"yes", "own", "no"}


@pytest.mark.parametrize("name", OPERATIONS)
def test_each_role_gets_what_the_table_says(cast, name):
    (ways, evidence, is_owned), cells, wrong = OPERATIONS[name], table()[name], []
    for interface, number, way in ((key, *each) for key in ways for each in enumerate(ways[key])):
        for role, (actor, own, others) in cast.items():
            if interface == "gateway" and role in (JOB, "A gateway"):
                continue  # neither has a name that a gateway could speak for
            cell = "no" if role == JOB and interface in CLOSED_TO_JOBS else cells[role]
            trials = [("others'", others, cell == "yes")]
            if is_owned and own and cell != "yes":
                trials.append(("own", own, cell != "no"))
            wrong += [
                f"{role}, {whose}, way {number} of {interface}: {'refused' if allowed else 'allowed'}"
                for whose, things, allowed in trials
                if succeeds(way, actor, things, evidence) is not allowed
            ]
    assert not wrong


def test_exports_hold_nothing_private_whoever_asks(site, cast):
    ldif = site.root.http("/ldif")
    assert "public-name" in ldif
    for text in (ldif, site.root.http("/metrics")):
        assert SECRET not in text


def test_whoever_may_not_drain_the_server_may_not_stop_it(cast):
    for role, cell in table()["Drain and stop the server"].items():
        actor, _, things = cast[role]
        assert cell == "yes" or not any(succeeds(way, actor, things) for way in STOPS), role


def test_an_administrator_stops_the_server(server):
    server.client_as("nobody", server.client.add_account("nobody", "administrator")).stop_server()
    assert server.process.wait(30) == 0
