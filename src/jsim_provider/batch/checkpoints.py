"""What JobFaultTolerance means: whether a job takes checkpoints, and which checkpointer suits it."""

import signal
from typing import get_args

from jsim_provider.batch.confinement import CheckpointMode, FaultTolerance, Initiator
from jsim_provider.batch.spec import JobSpec
from jsim_provider.errors import InvalidError, UnsupportedError

CRIU, SIGNAL = "criu", "signal"
_CONTAINERS = (None, "none", "cgroup")
_DENIALS = ("none", "no", "off", "false")


def initiators_of(wanted: FaultTolerance | None) -> tuple[Initiator, ...]:
    """Empty for a job that takes no checkpoints, such as one that asks only for namespaces."""
    if wanted is None:
        return ()
    if wanted.initiators is not None:
        return wanted.initiators
    asked = wanted.checkpointer or wanted.protocol or wanted.period_seconds or wanted.modes or wanted.software_resources
    return get_args(Initiator) if asked else ()


def checkpointer_of(wanted: FaultTolerance | None) -> str | None:
    """A signal would kill a program that does not expect it, so only a job that names that protocol gets it."""
    if not (wanted and initiators_of(wanted)):
        return None
    return SIGNAL if (wanted.checkpointer or "").lower() == SIGNAL else CRIU


def chosen_checkpointer(name: str) -> str:
    """As an option names it. Only a document, which may be written for other systems, can name a foreign one."""
    if name.lower() not in (CRIU, SIGNAL):
        raise InvalidError(
            f"The checkpointer must be {CRIU} or {SIGNAL}, not {name[:80]!r}; leave it out for no checkpoints"
        )
    return name.lower()


def chosen_period(seconds: int) -> int:
    if seconds < 1:
        raise InvalidError("The checkpoint period must be at least 1 second; leave it out for no periodic checkpoints")
    return seconds


def modes_of(wanted: FaultTolerance | None) -> tuple[CheckpointMode, ...]:
    return wanted.modes or ("full",) if wanted and initiators_of(wanted) else ()


def uses_ipc(wanted: FaultTolerance) -> bool:
    return any(name.startswith("sysipc") for name in wanted.software_resources)


def substitution_warnings(wanted: FaultTolerance | None) -> list[str]:
    if not (wanted and checkpointer_of(wanted) == CRIU):
        return []
    if (wanted.checkpointer or CRIU).lower() != CRIU:
        return [f"There is no checkpointer {(wanted.checkpointer or '')[:80]!r} here, so the job gets CRIU"]
    return ["CheckpointerVersion is not applied: the job gets the host's CRIU"] * bool(wanted.checkpointer_version)


def check_tolerance(spec: JobSpec, wanted: FaultTolerance) -> None:
    """Refuse what no host could give."""
    if wanted.container not in _CONTAINERS:
        raise UnsupportedError(f"There is no ContainerType {wanted.container!r:.80}; ask for cgroup or none")
    if checkpointer_of(wanted) and (wanted.checkpointer or "").strip().lower() in _DENIALS:
        raise InvalidError(
            f"The checkpointer {wanted.checkpointer!r:.80} would turn checkpoints on; leave it out for no checkpoints"
        )
    if checkpointer_of(wanted) == SIGNAL and spec.warning_signal == signal.SIGUSR1:
        raise InvalidError("USR1 asks for a checkpoint, so it can't also be the warning signal")
    if wanted.protocol not in (None, "coordinated"):
        raise UnsupportedError(
            f"The CheckpointProtocol {wanted.protocol!r:.80} needs message logging or tracking; ask for Coordinated"
        )
    if "concurrent" in wanted.modes:
        raise UnsupportedError("A Concurrent checkpoint is not possible, for the job stops while it is saved")
    if wanted.period_seconds and "system" not in initiators_of(wanted):
        raise InvalidError("Periodic checkpoints need the system among their initiators")
    if initiators_of(wanted) and (spec.inout or spec.x11 or spec.open_session):
        raise UnsupportedError("A checkpoint can't hold a terminal or a display; drop inout, x11 and opensession")
