"""What the operations act on."""

import itertools
from functools import cache, cached_property
from typing import NamedTuple

from access.actors import Actor
from pywbem import CIMInstanceName

from support.wbem_servers import GATEWAY

# No page or path holds it by chance, and a query for it does not hold it either.
SECRET, LIKE_SECRET = "s3cr3t", ".*s3c.3t.*"
_numbers = itertools.count()


def new_name():
    return f"name-{next(_numbers)}"


class Things:
    """One owner's. `client` submits the jobs, and `keeper` makes the recurring jobs."""

    def __init__(self, site, client, keeper=None):
        self.site, self.client, self.keeper = site, client, keeper or client
        self.owner = client.address.user

    def submit(self, script=f"echo {SECRET}", **options):
        return self.client.submit(["sh", "-c", script], environment={"KEY": SECRET}, **options).id

    def held(self):
        return self.submit(hold=True)

    @cached_property
    def job(self):
        """It has finished, and left output and a file."""
        job = self.submit(f"echo {SECRET} | tee {SECRET}.txt", name="public-name", inputs={"input": __file__})
        assert self.site.server.finished(job).state == "succeeded"
        return job

    @cached_property
    def running(self):
        return self.submit("sleep 600", open_session=True, inout="raw")

    def new_recurring(self):
        """As the client, the console and CIM name it."""
        self.keeper.create_recurring(name := new_name(), ["echo", SECRET], cron="@yearly")
        (path,) = (
            each.path
            for each in self.site.root.wbem.EnumerateInstances("CIM_RecurringBatchJob", PropertyList=["ElementName"])
            if each["ElementName"] == name
        )
        return Recurring(f"{self.owner}/{name}", f"recurring/{path['InstanceID'].rpartition(':')[2]}", path)

    @cached_property
    def recurring(self):
        return self.new_recurring()


class Recurring(NamedTuple):
    name: str
    page: str
    path: CIMInstanceName


class Site:
    def __init__(self, stack, server):
        self._stack, self.server = stack, server
        self.root = self.actor(server.address.user, server.address.password)
        (self.service,) = self.root.wbem.EnumerateInstanceNames("CIM_BatchService")
        (self.queue,) = self.root.wbem.EnumerateInstanceNames("CIM_BatchQueue")

    @cached_property
    def gateway(self):
        return self.admit(GATEWAY, "viewer")

    @cache  # noqa: B019
    def through_gateway(self, principal):
        return self.gateway.speaking_for(principal)

    def actor(self, name, password):
        return Actor(self._stack, self.server, name, password)

    def admit(self, name, role):
        return self.actor(name, self.root.client.add_account(name, role))

    def job_path(self, job_id):
        keys = {name: self.queue[name] for name in ("SystemCreationClassName", "SystemName")}
        keys |= {"QueueCreationClassName": "JSIM_BatchQueue", "QueueName": "default", "JobID": job_id}
        return CIMInstanceName("JSIM_BatchJob", keys)

    def new_queue(self):
        self.root.client.create_queue(name := new_name())
        path = self.queue.copy()
        path["Name"] = name
        return path

    def new_viewer(self):
        """The only one, so that a list's first page has it."""
        for earlier in self.root.client.accounts():
            if earlier.name.startswith("name-"):
                self.root.client.remove_account(earlier.name)
        self.root.client.add_account(name := new_name())
        return CIMInstanceName("JSIM_Account", {"Name": name})
