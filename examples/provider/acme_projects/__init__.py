"""One provider of each kind: instances, an association and a method."""

import asyncio
import json

from jsim_provider.cim.association import Association
from jsim_provider.cim.provider import MethodProvider, Provider
from jsim_provider.errors import InvalidError
from jsim_provider.state_folder import write_private


class Projects(Provider):
    writable = frozenset({"Budget"})

    def __init__(self, context):
        super().__init__(context)
        self.file = context.services.engine.core.folder.path / "acme-budgets.json"
        self.budgets = json.loads(self.file.read_text()) if self.file.exists() else context.options["budgets"]
        self.saving = asyncio.Lock()

    def rows(self, request):
        return [{"Name": name, "Budget": hours} for name, hours in self.budgets.items()]

    async def modify(self, request, row, changes):
        request.caller.require_administrator("change a budget")
        changed = row | changes
        async with self.saving:
            budgets = self.budgets | {row["Name"]: changed["Budget"]}
            await asyncio.to_thread(write_private, self.file, json.dumps(budgets).encode())
            self.budgets = budgets
        self.context.services.publish(self, [(row, changed)])


class ProjectQueues(Association):
    def joins(self, project, queue):
        return self.ends[1].read(queue, "Name").startswith(project["Name"])


class Billing(MethodProvider):
    def methods(self):
        return {"Quote": self.quote}

    async def quote(self, request, target, arguments):
        jobs, job = arguments["Job"]
        seconds = jobs.read(job, "MaxWallTime")
        if not seconds:
            raise InvalidError("A job without a MaxWallTime has no highest price")
        return {"Cents": seconds * jobs.read(job, "CPUs") * self.context.options["cents_a_cpu_hour"] // 3600}
