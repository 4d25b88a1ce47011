"""The table of job options. docs/how-to/add-a-job-option.md says how to add one.

Each entry is a keyword of the Python client, with its type, and the `Option` from which all else derives. The entries
stand in TypedDicts so that a type checker can follow the client's calls. `--help` and the console keep their order.
"""

import os
import signal
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Annotated, Protocol, TypedDict

from jsim_provider.options.declaration import (
    Audience,
    Backends,
    Choices,
    Feature,
    Flag,
    FormField,
    Kind,
    Option,
    Range,
    Section,
)
from jsim_provider.options.limits import (
    HIGHEST_NICENESS,
    LATEST_TIME,
    LOWEST_NICENESS,
    MAX_DEPENDENCIES,
    MAX_MAIL_ADDRESSES,
    MAX_RETRIES,
    MAX_WINDOWS,
    UINT32_MAX,
)


class HasID(Protocol):
    """A record of the client's that stands for a job or an array."""

    @property
    def id(self) -> str:
        """Such as "12" or "A12"."""


Text = str | bytes | os.PathLike[str]
JobIDs = str | int | HasID | Iterable[str | int | HasID]

_EVERY_BACKEND = tuple(Backends)
_FAULT_TOLERANCE = Feature("JobFaultTolerance", (Backends.LOCAL, Backends.FORWARD))
_MAIL_EVENTS = (
    *("begin", "end", "fail", "requeue", "invalid_depend", "array_tasks"),
    *("time_limit", "time_limit_50", "time_limit_80", "time_limit_90"),
)
REDIRECTION = Feature("redirection", _EVERY_BACKEND)
# A queue's own limits need these too.
WALL_TIME_LIMIT = Feature("wall time limit", _EVERY_BACKEND)
CPU_TIME_LIMIT = Feature("CPU time limit", _EVERY_BACKEND)


class RunOptions(TypedDict, total=False):
    """What a job and a recurring job both take."""

    queue: Annotated[
        str | None,
        Option(
            field="queue",
            cim_name="QueueName",
            kind=Kind.TEXT,
            audience=Audience.EVERYONE,
            feature=None,
            flag=Flag("-q --queue", "Default: default.", metavar="NAME"),
            form=FormField(Section.MAIN, "Queue"),
            is_job_property=True,
            is_changeable=True,
        ),
    ]
    priority: Annotated[
        int | None,
        Option(
            field="priority",
            cim_name="Priority",
            kind=Kind.NUMBER,
            audience=Audience.EVERYONE,
            feature=None,
            flag=Flag("-p --priority", "On the queue's scale; by default 1 is highest and 100 lowest."),
            form=FormField(Section.MAIN, "Priority", "On the queue's scale"),
            is_job_property=True,
            is_changeable=True,
        ),
    ]
    cpus: Annotated[
        int | None,
        Option(
            field="cpus",
            cim_name="CPUs",
            kind=Kind.NUMBER,
            audience=Audience.EVERYONE,
            feature=None,
            range=Range("The number of CPUs", 1, UINT32_MAX),
            flag=Flag("-c --cpus", "How many slots it takes. Default: 1."),
            form=FormField(Section.LIMITS, "CPUs"),
            is_job_property=True,
            is_changeable=True,
        ),
    ]
    memory: Annotated[
        int | None,
        Option(
            field="memory_bytes",
            cim_name="MaxMemory",
            kind=Kind.BYTES,
            audience=Audience.EVERYONE,
            feature=Feature("memory limit", _EVERY_BACKEND),
            range=Range("The memory in bytes", 0, 2**63),
            zero_is_unlimited=True,
            flag=Flag("-m --memory", "Memory to set aside and to limit it to, such as 4G."),
            form=FormField(Section.LIMITS, "Memory"),
            is_job_property=True,
            is_changeable=True,
        ),
    ]
    wall_time: Annotated[
        float | None,
        Option(
            field="wall_seconds",
            cim_name="MaxWallTime",
            kind=Kind.SECONDS,
            audience=Audience.EVERYONE,
            feature=WALL_TIME_LIMIT,
            range=Range("The wall time in seconds", 0, UINT32_MAX),
            zero_is_unlimited=True,
            flag=Flag("-t --wall-time", "Limit on running time, such as 90s or 2h."),
            form=FormField(Section.LIMITS, "Wall time"),
            is_job_property=True,
            is_changeable=True,
        ),
    ]
    expected_time: Annotated[
        float | None,
        Option(
            field="expected_seconds",
            cim_name="ExpectedTime",
            kind=Kind.SECONDS,
            audience=Audience.EVERYONE,
            feature=None,
            range=Range("The expected time in seconds", 0, UINT32_MAX),
            flag=Flag("--expected-time", "An estimate that helps it start sooner, where it has no wall limit."),
            form=FormField(Section.MORE, "Expected time"),
            detail="Expected time",
        ),
    ]
    cpu_time: Annotated[
        float | None,
        Option(
            field="cpu_milliseconds",
            cim_name="MaxCPUTime",
            kind=Kind.MILLISECONDS,
            audience=Audience.EVERYONE,
            feature=CPU_TIME_LIMIT,
            range=Range("The CPU time in milliseconds", 0, UINT32_MAX),
            zero_is_unlimited=True,
            flag=Flag("--cpu-time", "Limit on the CPU time of all its processes."),
            form=FormField(Section.LIMITS, "CPU time"),
            is_job_property=True,
            is_changeable=True,
        ),
    ]
    warning_signal: Annotated[
        int | None,
        Option(
            field="warning_signal",
            cim_name="WarningSignal",
            kind=Kind.SIGNAL,
            audience=Audience.EVERYONE,
            feature=Feature("warning signal", _EVERY_BACKEND),
            range=Range("The warning signal", 1, signal.NSIG - 1),
            flag=Flag("--warning-signal", "Sent before the wall limit."),
            detail="Warning signal",
        ),
    ]
    warning_time: Annotated[
        float | None,
        Option(
            field="warning_seconds",
            cim_name="WarningTime",
            kind=Kind.SECONDS,
            audience=Audience.EVERYONE,
            feature=None,
            range=Range("The warning time in seconds", 0, UINT32_MAX),
            flag=Flag("--warning-time", "How long before. Default: 60s."),
        ),
    ]
    exclusive: Annotated[
        bool | None,
        Option(
            field="exclusive",
            cim_name="Exclusive",
            kind=Kind.SWITCH,
            audience=Audience.EVERYONE,
            feature=Feature(
                "exclusive", (Backends.LOCAL, Backends.SSH, Backends.SLURM, Backends.FORWARD, Backends.SIMULATED)
            ),
            flag=Flag("--exclusive", "Take every slot."),
            form=FormField(Section.MORE, "Take every slot"),
            is_changeable=True,
        ),
    ]
    resources: Annotated[
        Sequence[str] | None,
        Option(
            field="resources",
            cim_name="Resources",
            kind=Kind.TEXTS,
            audience=Audience.EVERYONE,
            feature=Feature("resources", (Backends.LOCAL, Backends.CLUSTERS, Backends.FORWARD, Backends.SIMULATED)),
            flag=Flag("--resource", "A countable resource.", metavar="NAME=N", repeats=True),
            form=FormField(Section.MORE, "Resources", "Such as gpu=1"),
            is_job_property=True,
            is_changeable=True,
        ),
    ]
    windows: Annotated[
        Sequence[str] | None,
        Option(
            field="windows",
            cim_name="Windows",
            kind=Kind.TEXTS,
            audience=Audience.EVERYONE,
            feature=Feature("windows", _EVERY_BACKEND),
            range=Range("The number of windows", 0, MAX_WINDOWS),
            flag=Flag("--window", "Such as 'mon-fri 20:00-06:00'.", metavar="WINDOW", repeats=True),
            form=FormField(Section.MORE, "Windows", "One a line, such as mon-fri 20:00-06:00"),
            is_changeable=True,
        ),
    ]
    restart_each_window: Annotated[
        bool | None,
        Option(
            field="restart_each_window",
            cim_name="RestartEachWindow",
            kind=Kind.SWITCH,
            audience=Audience.EVERYONE,
            feature=None,
            flag=Flag("--restart-each-window", "End it when a window closes, and start it afresh in the next."),
            form=FormField(Section.MORE, "Start afresh in each window"),
            detail="Afresh in each window",
        ),
    ]
    time_zone: Annotated[
        str | None,
        Option(
            field="time_zone",
            cim_name="TimeZone",
            kind=Kind.TEXT,
            audience=Audience.EVERYONE,
            feature=None,
            flag=Flag(
                "--time-zone", "Of all times given. Default: $TZ, or the server's.", metavar="ZONE", is_read_first=True
            ),
        ),
    ]
    retries: Annotated[
        int | None,
        Option(
            field="retries",
            cim_name="Retries",
            kind=Kind.NUMBER,
            audience=Audience.EVERYONE,
            feature=None,
            range=Range("The number of retries", 0, MAX_RETRIES),
            flag=Flag("--retries", "How often to run it again after a failure."),
            form=FormField(Section.MORE, "Retries"),
            is_changeable=True,
        ),
    ]
    retry_delay: Annotated[
        float | None,
        Option(
            field="retry_seconds",
            cim_name="RetryDelay",
            kind=Kind.SECONDS,
            audience=Audience.EVERYONE,
            feature=None,
            range=Range("The retry delay in seconds", 0, UINT32_MAX),
            flag=Flag("--retry-delay", "Before the first retry; it doubles. Default: 10s."),
            form=FormField(Section.MORE, "Retry delay", "Before the first retry; it doubles"),
            is_changeable=True,
        ),
    ]
    requeue: Annotated[
        bool | None,
        Option(
            field="requeue",
            cim_name="Requeue",
            kind=Kind.SWITCH,
            audience=Audience.EVERYONE,
            feature=None,
            flag=Flag("--requeue", "Run it again if its host fails under it."),
        ),
    ]
    mail: Annotated[
        Sequence[str] | None,
        Option(
            field="mail_to",
            cim_name="MailTo",
            kind=Kind.TEXTS,
            audience=Audience.OWNER,
            feature=None,
            range=Range("The number of mail addresses", 0, MAX_MAIL_ADDRESSES),
            flag=Flag("--mail", "Send word when it, or the whole array, has ended.", metavar="ADDRESS", repeats=True),
            form=FormField(Section.MORE, "Mail to", "An address that gets word of its end"),
        ),
    ]
    on_end: Annotated[
        Text | None,
        Option(
            field="on_end",
            cim_name="OnEnd",
            kind=Kind.OS_TEXT,
            audience=Audience.OWNER,
            feature=None,
            flag=Flag("--on-end", "A shell command to run when it, or the whole array, has ended.", metavar="COMMAND"),
            form=FormField(Section.MORE, "Command at its end", "For the shell, in the job's directory"),
            detail="At its end",
        ),
    ]
    mail_on: Annotated[
        Sequence[str] | None,
        Option(
            field="mail_events",
            cim_name="MailEvents",
            kind=Kind.WORDS,
            audience=Audience.OWNER,
            feature=None,
            choices=Choices("An event for mail", _MAIL_EVENTS),
            flag=Flag("--mail-on", "When to, such as begin,fail. Default: end.", metavar="EVENTS"),
        ),
    ]
    array: Annotated[
        str | None,
        Option(
            field="array",
            cim_name="Array",
            kind=Kind.TEXT,
            audience=Audience.EVERYONE,
            feature=None,
            flag=Flag("--array", "1-100, 3,7,22-30, 0-90:10 (in steps), or 1-100%4 (4 at once).", metavar="LIST"),
            form=FormField(Section.MORE, "Array", "1-100, 3,7,22-30, or 1-100%4 for 4 at once"),
        ),
    ]
    network: Annotated[
        Sequence[str] | None,
        Option(
            field="network",
            cim_name="Network",
            kind=Kind.TEXTS,
            audience=Audience.OWNER,
            feature=Feature("Network", (Backends.LOCAL, Backends.FORWARD)),
            flag=Flag(
                "--network", "All it may connect to: '192.0.2.0/24 tcp 443', or none.", metavar="RULE", repeats=True
            ),
            detail="Network",
        ),
    ]
    namespaces: Annotated[
        Sequence[str] | None,
        Option(
            field="fault_tolerance.namespaces",
            cim_name="Namespaces",
            kind=Kind.WORDS,
            audience=Audience.OWNER,
            feature=_FAULT_TOLERANCE,
            choices=Choices("A namespace", ("network", "pid", "ipc", "uts")),
            flag=Flag("--namespaces", "Its own, from network,pid,ipc,uts."),
            detail="Namespaces",
        ),
    ]
    container_type: Annotated[
        str | None,
        Option(
            field="fault_tolerance.container",
            cim_name="ContainerType",
            kind=Kind.TEXT,
            audience=Audience.OWNER,
            feature=_FAULT_TOLERANCE,
            flag=Flag("--container", "cgroup: the kernel holds it to -c and -m.", metavar="TYPE"),
            detail="Container",
        ),
    ]
    checkpointer: Annotated[
        str | None,
        Option(
            field="fault_tolerance.checkpointer",
            cim_name="Checkpointer",
            kind=Kind.TEXT,
            audience=Audience.OWNER,
            feature=_FAULT_TOLERANCE,
            flag=Flag("--checkpointer", "criu, or signal if it saves its own state.", metavar="NAME"),
            detail="Checkpointer",
        ),
    ]
    checkpoint_period: Annotated[
        float | None,
        Option(
            field="fault_tolerance.period_seconds",
            cim_name="CheckpointPeriod",
            kind=Kind.SECONDS,
            audience=Audience.OWNER,
            feature=_FAULT_TOLERANCE,
            range=Range("The checkpoint period in seconds", 0, UINT32_MAX),
            flag=Flag("--checkpoint-every", "Take checkpoints periodically."),
            detail="Checkpoint every",
        ),
    ]
    checkpoint_initiators: Annotated[
        Sequence[str] | None,
        Option(
            field="fault_tolerance.initiators",
            cim_name="CheckpointInitiators",
            kind=Kind.WORDS,
            audience=Audience.OWNER,
            feature=_FAULT_TOLERANCE,
            choices=Choices("An initiator", ("user", "system", "application")),
            flag=Flag("--checkpoint-by", "From user,system,application."),
            detail="Checkpoint by",
        ),
    ]
    checkpoint_modes: Annotated[
        Sequence[str] | None,
        Option(
            field="fault_tolerance.modes",
            cim_name="CheckpointModes",
            kind=Kind.TEXTS,
            audience=Audience.OWNER,
            feature=_FAULT_TOLERANCE,
            choices=Choices("A checkpoint mode", ("full", "incremental", "concurrent")),
            flag=Flag("--checkpoint-mode", "full or incremental.", metavar="MODE"),
            detail="Checkpoint mode",
        ),
    ]
    delegation: Annotated[
        bool | None,
        Option(
            field="delegation",
            cim_name="Delegation",
            kind=Kind.SWITCH,
            audience=Audience.OWNER,
            feature=Feature("delegation", (Backends.LOCAL, Backends.FORWARD)),
            flag=Flag("--delegate", "Let it submit and manage child jobs as you."),
            detail="Delegation",
        ),
    ]
    open_session: Annotated[
        bool | None,
        Option(
            field="open_session",
            cim_name="OpenSession",
            kind=Kind.SWITCH,
            audience=Audience.OWNER,
            feature=Feature("opensession", (Backends.LOCAL, Backends.FORWARD)),
            flag=Flag("--open-session", "Allow `jsim exec` in it."),
            detail="Open session",
        ),
    ]
    # The command line has a flag for each word: --tty and --raw.
    inout: Annotated[
        str | None,
        Option(
            field="inout",
            cim_name="InOut",
            kind=Kind.TEXT,
            audience=Audience.OWNER,
            feature=Feature("inout", (Backends.LOCAL, Backends.FORWARD)),
            choices=Choices("InOut", ("raw", "tty")),
            is_for_runner=True,
            detail="Terminal",
        ),
    ]
    x11: Annotated[
        bool | None,
        Option(
            field="x11",
            cim_name="X11",
            kind=Kind.SWITCH,
            audience=Audience.OWNER,
            feature=Feature("x11", (Backends.LOCAL, Backends.FORWARD)),
            is_for_runner=True,
            flag=Flag("--x11", "Forward its windows to your display."),
            detail="X11",
        ),
    ]
    start_on_attach: Annotated[
        bool | None,
        Option(
            field="start_on_attach",
            cim_name="StartOnAttach",
            kind=Kind.SWITCH,
            audience=Audience.OWNER,
            feature=Feature("start on attach", (Backends.LOCAL, Backends.FORWARD)),
            is_for_runner=True,
            flag=Flag("--start-on-attach", "Take its slots, but start its program only when you attach."),
            detail="Starts on attach",
        ),
    ]
    working_directory: Annotated[
        Text | None,
        Option(
            field="working_directory",
            cim_name="WorkingDirectory",
            kind=Kind.OS_TEXT,
            audience=Audience.OWNER,
            feature=None,
            flag=Flag("-C --cwd", "The working directory. Default: this one.", metavar="DIR"),
            form=FormField(Section.MORE, "Working directory", "Your home, or a sandbox if the job has files"),
            is_job_property=True,
        ),
    ]
    stdout_file: Annotated[
        Text | None,
        Option(
            field="stdout",
            cim_name="StdoutFile",
            kind=Kind.OS_TEXT,
            audience=Audience.OWNER,
            feature=REDIRECTION,
            flag=Flag("--output", "Write its standard output here, not to its logs.", metavar="FILE"),
            form=FormField(Section.MORE, "Output file", "In place of its logs"),
            is_job_property=True,
        ),
    ]
    stderr_file: Annotated[
        Text | None,
        Option(
            field="stderr",
            cim_name="StderrFile",
            kind=Kind.OS_TEXT,
            audience=Audience.OWNER,
            feature=REDIRECTION,
            flag=Flag("--error", "The same for its standard error.", metavar="FILE"),
            form=FormField(Section.MORE, "Error file", "In place of its logs"),
            is_job_property=True,
        ),
    ]
    environment: Annotated[
        Mapping[str, str] | None,
        Option(
            field="environment",
            cim_name="Environment",
            kind=Kind.VARIABLES,
            audience=Audience.SECRET,
            feature=None,
            flag=Flag("-e --env", "Set a variable.", metavar="NAME=VALUE", repeats=True),
            form=FormField(Section.MORE, "Environment"),
        ),
    ]
    # Given to the job only where the backend sets no such variable.
    inherited_environment: Annotated[
        Mapping[str, str] | None,
        Option(
            field="inherited_environment",
            cim_name="InheritedEnvironment",
            kind=Kind.VARIABLES,
            audience=Audience.SECRET,
            feature=None,
        ),
    ]
    # These three are the calling process's unless they are given.
    umask: Annotated[
        int | None,
        Option(
            field="umask",
            cim_name="Umask",
            kind=Kind.NUMBER,
            audience=Audience.OWNER,
            feature=None,
            range=Range("The umask, as a decimal number,", 0, 0o777),
        ),
    ]
    niceness: Annotated[
        int | None,
        Option(
            field="niceness",
            cim_name="Niceness",
            kind=Kind.NUMBER,
            audience=Audience.OWNER,
            feature=None,
            range=Range("The niceness", LOWEST_NICENESS, HIGHEST_NICENESS),
        ),
    ]
    # Such as {"NOFILE": 4096, "CORE": resource.RLIM_INFINITY}.
    soft_limits: Annotated[
        Mapping[str, int] | None,
        Option(
            field="soft_limits",
            cim_name="SoftLimits",
            kind=Kind.SOFT_LIMITS,
            audience=Audience.OWNER,
            feature=None,
        ),
    ]
    # If given, only these names outrank a script's --export.
    explicit_variables: Annotated[
        Sequence[str] | None,
        Option(
            field=None,
            cim_name="ExplicitVariables",
            kind=Kind.TEXTS,
            audience=Audience.OWNER,
            feature=None,
        ),
    ]
    # Whether a script's --chdir outranks the working directory.
    implicit_directory: Annotated[
        bool | None,
        Option(
            field=None,
            cim_name="ImplicitDirectory",
            kind=Kind.SWITCH,
            audience=Audience.OWNER,
            feature=None,
        ),
    ]


class JobOptions(RunOptions, total=False):
    """Those, and what makes sense only for a single submission."""

    name: Annotated[
        str | None,
        Option(
            field="name",
            cim_name="Name",
            kind=Kind.TEXT,
            audience=Audience.EVERYONE,
            feature=None,
            flag=Flag("-n --name", "Default: the program's name."),
            form=FormField(Section.MAIN, "Name"),
            is_job_property=True,
        ),
    ]
    # The command line reads them from a file.
    each_line: Annotated[
        Iterable[Text] | None,
        Option(
            field="lines",
            cim_name="EachLine",
            kind=Kind.OS_TEXTS,
            audience=Audience.OWNER,
            feature=None,
        ),
    ]
    hold: Annotated[
        bool | None,
        Option(
            field="hold",
            cim_name="Hold",
            kind=Kind.SWITCH,
            audience=Audience.EVERYONE,
            feature=None,
            flag=Flag("--hold", "Wait until released."),
            form=FormField(Section.LAST, "Hold it until it is released"),
        ),
    ]
    after: Annotated[
        JobIDs | None,
        Option(
            field="after",
            cim_name="After",
            kind=Kind.JOB_IDS,
            audience=Audience.EVERYONE,
            feature=None,
            range=Range("The number of dependencies", 0, MAX_DEPENDENCIES),
            flag=Flag("--after", "A job or array to follow: 12, 12:failure or A12:any.", metavar="ID", repeats=True),
            form=FormField(Section.MORE, "After jobs", "Such as 12, 13:failure or A20:any"),
        ),
    ]
    start_at: Annotated[
        datetime | None,
        Option(
            field="start_at",
            cim_name="ScheduledStartTime",
            kind=Kind.TIME,
            audience=Audience.EVERYONE,
            feature=None,
            range=Range("The start time", 0, LATEST_TIME),
            flag=Flag("--at", "Don't start before: 18:00, +2h or 2030-01-31T18:00."),
            form=FormField(Section.MORE, "Not before"),
            is_job_property=True,
            is_changeable=True,
        ),
    ]
    deadline: Annotated[
        datetime | None,
        Option(
            field="deadline",
            cim_name="UntilTime",
            kind=Kind.TIME,
            audience=Audience.EVERYONE,
            feature=None,
            range=Range("The deadline", 0, LATEST_TIME),
            flag=Flag("--deadline", "Fail if not finished by then."),
            form=FormField(Section.MORE, "Deadline"),
            is_job_property=True,
            is_changeable=True,
        ),
    ]
    request_id: Annotated[
        str | None,
        Option(
            field=None,
            cim_name="RequestID",
            kind=Kind.TEXT,
            audience=Audience.OWNER,
            feature=None,
            flag=Flag("--request-id", "Repeating a request with the same one submits nothing new.", metavar="TEXT"),
        ),
    ]
    # The words of sbatch's command line, such as ["-n4", "--mem=1G"]. They win over a script's lines.
    sbatch_options: Annotated[
        Sequence[Text] | None,
        Option(
            field=None,
            cim_name="SbatchOptions",
            kind=Kind.OS_TEXTS,
            audience=Audience.OWNER,
            feature=None,
        ),
    ]
    will_attach: Annotated[
        bool | None,
        Option(
            field=None,
            cim_name="WillAttach",
            kind=Kind.SWITCH,
            audience=Audience.OWNER,
            feature=None,
        ),
    ]


# The command, which every interface takes apart from the options.
EXECUTABLE = Option(
    field="executable",
    cim_name="Executable",
    kind=Kind.OS_TEXT,
    audience=Audience.EVERYONE,
    feature=None,
    is_job_property=True,
)
ARGUMENTS = Option(
    field="arguments",
    cim_name="Arguments",
    kind=Kind.OS_TEXTS,
    audience=Audience.OWNER,
    feature=None,
    is_job_property=True,
)
