"""The batch service and its access point."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, cast

from msgspec.structs import replace

from jsim_provider import __version__
from jsim_provider.batch.admission import check_one_terminal
from jsim_provider.batch.checkpoints import checkpointer_of, initiators_of, modes_of, substitution_warnings
from jsim_provider.batch.job import array_name
from jsim_provider.batch.network import format_rules
from jsim_provider.batch.notation import Target, format_resource
from jsim_provider.batch.spans import format_span, parse_span
from jsim_provider.batch.spec import JobSpec
from jsim_provider.cim.provider import Method, Request, Values
from jsim_provider.errors import InvalidError
from jsim_provider.host.pace import rest
from jsim_provider.host.unix_users import own_name
from jsim_provider.options.lookup import DETAILS
from jsim_provider.providers.accounting import AccountingMethods
from jsim_provider.providers.base import HEALTHY, ON_THIS_SYSTEM, EngineProvider, Operating
from jsim_provider.providers.controlling import ControlMethods
from jsim_provider.providers.finished_output import read_finished_output
from jsim_provider.providers.identity import IdentityMethods
from jsim_provider.providers.jobs import JOB_CLASS, JobProvider, required_job, wait_seconds
from jsim_provider.providers.recent_jobs import list_finished
from jsim_provider.providers.specs import amended, choices_from, spec_from, with_inputs
from jsim_provider.providers.steps import StepMethods
from jsim_provider.providers.terms import TERMS
from jsim_provider.wire.values import to_bytes

_ENABLED, _DEFERRED = 2, 8
_OTHER_PROTOCOL = 1
_IDS_A_TURN = 50_000


async def _as_texts(ids: range) -> list[str]:
    texts: list[str] = []
    for start in range(0, len(ids), _IDS_A_TURN):
        if texts:
            await rest()
        texts += map(str, ids[start : start + _IDS_A_TURN])
    return texts


class ServiceProvider(EngineProvider[str]):
    """JSIM_BatchService: submitting, acting on many jobs, and looking after the server."""

    is_singleton = True
    writable = frozenset({"Draining"})

    def rows(self, request: Request) -> Iterable[str]:
        """Just one."""
        return ["jsim"]

    def columns(self) -> Mapping[str, Any]:
        """With the host's slots, and whether the server is draining."""
        maintenance = self.engine.maintenance
        resources = maintenance.resources
        return {
            **ON_THIS_SYSTEM,
            "CreationClassName": self.cim_class.name,
            "Name": "jsim",
            "ElementName": "jsim batch service",
            "Description": f"jsim version {__version__}",
            "PrimaryOwnerName": own_name(),
            "Started": True,
            **HEALTHY,
            "EnabledState": self._enabled_state,
            "InstanceID": "jsim:BatchService",
            "OperatingStatus": self._operating_status,
            "Draining": lambda _: maintenance.draining,
            "DrainReason": lambda _: maintenance.drain_reason,
            "StartedJobs": lambda _: maintenance.started_jobs,
            "Slots": resources.total[0],
            "FreeSlots": lambda _: max(resources.free[0], 0),
            "Memory": resources.total[1],
            "Resources": [format_resource(each) for each in resources.named.items()],
            "GPUs": lambda _: [use.gpu for use in maintenance.gpus()],
            "GPUJobIDs": lambda _: [str(use.job_id or "") for use in maintenance.gpus()],
            "GPUOwners": lambda _: [use.owner or "" for use in maintenance.gpus()],
            "TimeZone": self.engine.zone.key,
        }

    def _enabled_state(self, row: str) -> int:
        if self.engine.maintenance.draining:
            return _DEFERRED
        return _ENABLED

    def _operating_status(self, row: str) -> int:
        if self.engine.maintenance.draining:
            return Operating.DORMANT
        return Operating.IN_SERVICE

    def methods(self) -> Mapping[str, Method[str]]:
        """Each may be invoked on the class as well."""
        return {
            "SubmitJob": self._submit_job,
            "SubmitDocument": self._submit_document,
            "ExportJSDL": self._export,
            "StageOut": self._stage_out,
            "CheckpointJob": self._checkpoint,
            "MigrateJob": self._migrate,
            "GetConfinement": self._confinement,
            **ControlMethods(self.engine).methods(),
            **AccountingMethods(self.engine).methods(),
            **IdentityMethods(self.engine).methods(),
            "WaitForJobs": self._wait,
            "ListFinished": partial(list_finished, self.engine),
            "ListUnreported": self._list_unreported,
            "MarkReported": self._mark_reported,
            "ReadOutput": self._read_output,
            "ReadFinishedOutput": partial(read_finished_output, self.engine),
            "AddAccount": self._add_account,
            "ReadAuditLog": self._read_audit_log,
            "Backup": self._back_up,
            "StartService": self._start,
            "StopService": self._stop,
            **StepMethods(self.engine).methods(),
        }

    @cached_property
    def _jobs(self) -> JobProvider:
        return cast(JobProvider, self.context.provider(JOB_CLASS))

    async def modify(self, request: Request, row: str, changes: Values) -> None:
        """Begin or end a drain."""
        await self.engine.maintenance.set_draining(request.caller, bool(changes["Draining"]))

    async def _submit_job(self, request: Request, row: str, arguments: Values) -> Values:
        spec, choices = with_inputs(spec_from(arguments), arguments), choices_from(arguments)
        scripts = self.engine.descriptions.scripts
        if "Script" in arguments:
            spec, warnings = scripts.from_text(request.caller, spec, to_bytes(arguments["Script"]), choices)
        else:
            spec, warnings = await scripts.from_command(request.caller, spec, choices, arguments.get("Upload"))
        ids, outputs = await self._submit(request, spec, arguments, warnings)
        outputs |= {"Job": self._jobs.reference(request, ids[0]), "JobID": str(ids[0])}
        if spec.array:
            outputs["JobCount"] = len(ids)
        return outputs

    async def _submit_document(self, request: Request, row: str, arguments: Values) -> Values:
        descriptions = self.engine.descriptions
        spec, warnings = await descriptions.read(request.caller, arguments["Document"])
        spec = with_inputs(amended(spec, arguments), arguments)
        spec, of_script = await descriptions.scripts.from_command(
            request.caller, spec, choices_from(arguments), arguments.get("Upload")
        )
        ids, outputs = await self._submit(request, spec, arguments, [*warnings, *of_script])
        return outputs | {"JobIDs": await _as_texts(ids)}

    async def _submit(
        self, request: Request, spec: JobSpec, arguments: Values, warnings: Sequence[str]
    ) -> tuple[range, Values]:
        if arguments.get("WillAttach"):
            check_one_terminal(spec)
        warnings = [*warnings, *substitution_warnings(spec.fault_tolerance)]
        ids = await self.engine.submitter.submit(
            request.caller,
            replace(spec, warnings=tuple(warnings)),
            request.origin,
            arguments.get("RequestID"),
            arguments.get("Upload"),
        )
        outputs: Values = {}
        if warnings:
            outputs["Warnings"] = warnings
        if spec.inout:
            outputs["InOut"] = spec.inout
        if spec.x11:
            outputs["X11"] = True
        if spec.array:
            outputs["ArrayID"] = array_name(ids[0])
        return ids, outputs

    async def _export(self, request: Request, row: str, arguments: Values) -> Values:
        document = await self.engine.descriptions.export(request.caller, Target.parse(arguments["JobID"]))
        return {"Document": document.decode()}

    async def _stage_out(self, request: Request, row: str, arguments: Values) -> None:
        target = Target.parse(arguments["JobID"])
        if target.whole_array or ("Target" in arguments and "FileName" not in arguments):
            raise InvalidError("StageOut takes one job, and a Target needs a FileName")
        await self.engine.files.stage_out(request.caller, target.id, arguments.get("FileName"), arguments.get("Target"))

    async def _checkpoint(self, request: Request, row: str, arguments: Values) -> Values:
        return {"Number": await self.engine.checkpoints.take(request.caller, Target.parse(arguments["JobID"]))}

    async def _migrate(self, request: Request, row: str, arguments: Values) -> None:
        await self.engine.moving.migrate(request.caller, Target.parse(arguments["JobID"]), arguments["Site"])

    async def _confinement(self, request: Request, row: str, arguments: Values) -> Values:
        job = self.engine.control.require_job(request.caller, Target.parse(arguments["JobID"]))
        asked = {option.cim_name: TERMS[option.cim_name].read(job.spec) for option in DETAILS.values()}
        wanted, inherited = job.spec.fault_tolerance, self.engine.queues.firewall_of(job)
        queue_rules = None
        if inherited is not None:
            queue_rules = format_rules(inherited)
        return asked | {
            "QueueNetwork": queue_rules,
            "Checkpointer": checkpointer_of(wanted),
            "CheckpointInitiators": initiators_of(wanted) or None,
            "CheckpointModes": modes_of(wanted) or None,
        }

    async def _wait(self, request: Request, row: str, arguments: Values) -> Values:
        if ("JobIDs" in arguments) == ("Ranges" in arguments):
            raise InvalidError("Give either JobIDs or Ranges")
        waiting, seconds = self.engine.waiting, wait_seconds(arguments)
        if "JobIDs" in arguments:
            targets = list(dict.fromkeys(map(Target.parse, arguments["JobIDs"])))
            progress = await waiting.for_targets(targets, seconds)
        else:
            spans = self.engine.reports.permitted(request.caller, list(map(parse_span, arguments["Ranges"])))
            progress = await waiting.for_owner(request.caller.as_submitter().name, spans, seconds)
        return {
            "Total": progress.total,
            "Unfinished": progress.unfinished,
            "Unsuccessful": progress.unsuccessful,
            "UnsuccessfulIDs": list(map(str, progress.unsuccessful_ids)) or None,
        }

    async def _list_unreported(self, request: Request, row: str, arguments: Values) -> Values:
        return {"Ranges": list(map(format_span, await self.engine.reports.unreported(request.caller)))}

    async def _mark_reported(self, request: Request, row: str, arguments: Values) -> None:
        spans = list(map(parse_span, arguments.get("Ranges", ())))
        for target in map(Target.parse, arguments.get("JobIDs", ())):
            if target.whole_array:
                spans.append(self.engine.jobs.require_array(target.id).job_ids)
            else:
                spans.append(range(target.id, target.id + 1))
        await self.engine.reports.mark(request.caller, spans)

    async def _read_output(self, request: Request, row: str, arguments: Values) -> Values:
        job = required_job(self.engine, request.caller, arguments["JobID"])
        return await self._jobs.read_output(request, job, arguments)

    async def _add_account(self, request: Request, row: str, arguments: Values) -> Values:
        return {
            "Token": await self.engine.accounts.add(request.caller, arguments["Name"], arguments.get("Role", "viewer"))
        }

    async def _read_audit_log(self, request: Request, row: str, arguments: Values) -> Values:
        entries = self.engine.maintenance.audit_log(
            request.caller, arguments.get("After", 0), arguments.get("MaxEntries", 1000)
        )
        names = ("Numbers", "Times", "Users", "Actions", "Targets")
        return {name: [entry[index] for entry in entries] for index, name in enumerate(names)}

    async def _back_up(self, request: Request, row: str, arguments: Values) -> None:
        await self.engine.maintenance.back_up(request.caller, arguments["Path"])

    async def _start(self, request: Request, row: str, arguments: Values) -> None:
        await self.engine.maintenance.set_draining(request.caller, False)

    async def _stop(self, request: Request, row: str, arguments: Values) -> None:
        self.engine.maintenance.request_stop(request.caller)


class AccessPointProvider(EngineProvider[str]):
    """JSIM_BatchSAP: where the service is reached over CIM-XML."""

    def rows(self, request: Request) -> Iterable[str]:
        """Just one."""
        return ["cim-xml"]

    def columns(self) -> Mapping[str, Any]:
        """The draft's list of protocols lacks CIM-XML, so it is named as another."""
        return {
            **ON_THIS_SYSTEM,
            "CreationClassName": self.cim_class.name,
            "Name": "cim-xml",
            "ElementName": "jsim over CIM-XML",
            "EnabledState": _ENABLED,
            **HEALTHY,
            "BatchProtocol": [_OTHER_PROTOCOL],
            "BatchProtocolInfo": ["CIM-XML"],
            "URL": f"{self.context.services.url}/cimom",
        }
