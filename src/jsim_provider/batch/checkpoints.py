"""What JobFaultTolerance means: whether a job takes checkpoints, and which checkpointer suits it."""

import signal
from typing import get_args

from jsim_provider.batch.confinement import CheckpointMode, FaultTolerance, Initiator
from jsim_provider.batch.spec import JobSpec
from jsim_provider.errors import InvalidError, UnsupportedError

CRIU = "criu"
SIGNAL = "signal"
_CONTAINERS = (None, "none", "cgroup")
_DENIALS = ("none", "no", "off", "false")


def initiators_of(wanted: FaultTolerance | None) -> tuple[Initiator, ...]:
    """Who may start a checkpoint. Empty for a job that takes none, such as one that asks only for namespaces."""
    if wanted is None:
        return ()
    if wanted.initiators is not None:
        return wanted.initiators
    asked = wanted.checkpointer or wanted.protocol or wanted.period_seconds or wanted.modes or wanted.software_resources
    if asked:
        return get_args(Initiator)
    return ()


def checkpointer_of(wanted: FaultTolerance | None) -> str | None:
    """CRIU or SIGNAL, or None for a job that takes no checkpoints.

    A signal would kill a program that does not expect it, so only a job that names that protocol gets it.
    """
    if not (wanted and initiators_of(wanted)):
        return None
    if (wanted.checkpointer or "").lower() == SIGNAL:
        return SIGNAL
    return CRIU


def chosen_checkpointer(name: str) -> str:
    """The checkpointer that an option names, in lower case. Raises InvalidError unless it is one of ours.

    Only a document, which may be written for other systems, can name a foreign one.
    """
    if name.lower() not in (CRIU, SIGNAL):
        raise InvalidError(
            f"The checkpointer must be {CRIU} or {SIGNAL}, not {name[:80]!r}; leave it out for no checkpoints"
        )
    return name.lower()


def chosen_period(seconds: int) -> int:
    """The period that an option gives. Raises InvalidError for 0, which might be meant as no checkpoints."""
    if seconds < 1:
        raise InvalidError("The checkpoint period must be at least 1 second; leave it out for no periodic checkpoints")
    return seconds


def modes_of(wanted: FaultTolerance | None) -> tuple[CheckpointMode, ...]:
    """The kinds of checkpoint that the job takes: full ones unless it says otherwise, and none if it takes none."""
    if wanted is None or not initiators_of(wanted):
        return ()
    return wanted.modes or ("full",)


def uses_ipc(wanted: FaultTolerance) -> bool:
    """Whether a checkpoint must cover System V IPC, for which the job needs an IPC namespace of its own."""
    return any(name.startswith("sysipc") for name in wanted.software_resources)


def substitution_warnings(wanted: FaultTolerance | None) -> list[str]:
    """What to tell the submitter when the job gets the host's CRIU in place of the checkpointer that it named."""
    if not (wanted and checkpointer_of(wanted) == CRIU):
        return []
    if (wanted.checkpointer or CRIU).lower() != CRIU:
        return [f"There is no checkpointer {(wanted.checkpointer or '')[:80]!r} here, so the job gets CRIU"]
    if wanted.checkpointer_version:
        return ["CheckpointerVersion is not applied: the job gets the host's CRIU"]
    return []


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
