"""One provider of each kind: instances, an association and a method."""

from jsim_provider.cim.association import Association
from jsim_provider.cim.provider import MethodProvider, Provider
from jsim_provider.errors import InvalidError


class Projects(Provider):
    writable = frozenset({"Budget"})

    def __init__(self, context):
        super().__init__(context)
        stored = context.services.documents("acme budget", tuple[str, int | None])
        self.budgets = context.options["budgets"] | dict(stored)

    def rows(self, request):
        return [{"Name": name, "Budget": hours} for name, hours in self.budgets.items()]

    async def modify(self, request, row, changes):
        permit = request.caller.require_administrator("change a budget")
        changed = row | changes
        name, hours = changed["Name"], changed["Budget"]
        async with self.context.services.update(permit, "modify", f"project {name}") as update:
            self.budgets[name] = hours
            update.put_document("acme budget", name, (name, hours))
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
