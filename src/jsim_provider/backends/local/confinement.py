"""From what a job asks for, and its queue's policy, to what its runner is to set up."""

from pathlib import Path

from jsim_provider.backends.local import cgroups
from jsim_provider.backends.local.capabilities import Capabilities, namespace_kinds
from jsim_provider.backends.local.firewall import firewall_for, system_program
from jsim_provider.backends.protocol import BackendContext
from jsim_provider.batch.checkpoints import CRIU, check_tolerance, checkpointer_of, initiators_of, uses_ipc
from jsim_provider.batch.confinement import FaultTolerance
from jsim_provider.batch.features import transfer_schemes
from jsim_provider.batch.job import Job
from jsim_provider.batch.network import check_delegation, job_rules, staging_rules
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.spec import JobSpec
from jsim_provider.host.unix_users import unix_user
from jsim_provider.runner.checkpoints.images import MANIFEST
from jsim_provider.runner.messages import CheckpointPlan, Confinement
from jsim_provider.state_folder import StateFolder


def is_confined(spec: JobSpec, queue: Queue) -> bool:
    """Whether the job or its queue asks for anything that a `Planner` must look at."""
    return bool(spec.fault_tolerance or spec.network is not None or queue.backend_options)


def image_folder(state: StateFolder, job: Job, attempt: int) -> Path:
    """Where an attempt's checkpoints are kept.

    The name has the time of submission, because a store that was restored from a backup gives IDs out again.
    """
    return state.path / "checkpoints" / f"{job.id}.{attempt}.{job.submission.submitted_at:.6f}"


def has_checkpoint(state: StateFolder, job: Job) -> bool:
    """Whether this attempt has begun before, and would go on from where it was."""
    return bool(job.spec.fault_tolerance) and (image_folder(state, job, job.attempt) / MANIFEST).exists()


class Planner:
    """Decides, in the server, on the container and the checkpoints that a runner is to give a job."""

    def __init__(self, context: BackendContext) -> None:
        self._config = context.config.confinement
        self._state = context.folder
        self.capabilities = Capabilities(self._config)

    def confinement(self, spec: JobSpec, owner: str, queue: Queue) -> Confinement | None:
        """Refuses a job that this host or queue can't give all it asks for. May raise NotYetKnownError."""
        wanted = spec.fault_tolerance or FaultTolerance()
        rules = job_rules(spec.network, queue)
        check_tolerance(spec, wanted)
        kinds = {name.replace("network", "net") for name in wanted.namespaces}
        if rules is not None:
            kinds |= {"net", "pid"}  # or it could have one of its owner's other processes connect for it
        if "net" in kinds:
            check_delegation(spec, rules or ())
        if rules or ("gsiftp" in transfer_schemes(spec) and staging_rules(spec.network, queue)):
            self.capabilities.require("firewall")
        if checkpointer_of(wanted) == CRIU:
            self._require_criu(wanted, owner)
            kinds.add("pid")  # where its PIDs are free to be restored
            if uses_ipc(wanted):
                kinds.add("ipc")
        if kinds:
            self.capabilities.require("namespaces")
        groups = {}
        if wanted.container == "cgroup":
            groups = self._cgroups(spec)
        if not (kinds or groups):
            return None
        firewall = None
        if rules:
            firewall = firewall_for(rules)
        return Confinement(namespaces=namespace_kinds(kinds), firewall=firewall, cgroups=groups)

    def _require_criu(self, wanted: FaultTolerance, owner: str) -> None:
        if unix_user(owner).is_self:
            self.capabilities.require("criu")
        else:
            self.capabilities.require("criu for other users")
        if "sockets" in wanted.software_resources:
            self.capabilities.require("criu with sockets")
        if "incremental" in wanted.modes:
            self.capabilities.require("criu incremental")

    def _cgroups(self, spec: JobSpec) -> dict[str, dict[str, str]]:
        self.capabilities.require("cgroup")
        threads = next((limit.value for limit in spec.rlimits if limit.name == "THREADS"), None)
        parent = cgroups.unified_parent(self._config.cgroup)
        cpus = None
        if not spec.exclusive:
            cpus = spec.cpus
        return cgroups.cgroups_for(parent, cpus=cpus, memory=spec.memory_bytes, tasks=threads)

    def checkpoints(self, job: Job, spec: JobSpec) -> CheckpointPlan | None:
        """How this attempt's checkpoints are to be taken, or None if the job asks for none."""
        wanted = spec.fault_tolerance
        checkpointer = checkpointer_of(wanted)
        if not (wanted and checkpointer):
            return None
        criu = None
        if checkpointer == CRIU:
            criu = system_program(self._config.criu)
        return CheckpointPlan(
            folder=str(image_folder(self._state, job, job.attempt)),
            criu=criu,
            initiators=list(initiators_of(wanted)),
            period=wanted.period_seconds,
            incremental="incremental" in wanted.modes,
            timeout=float(self._config.checkpoint_timeout),
            max_restarts=self._config.max_restarts,
        )
