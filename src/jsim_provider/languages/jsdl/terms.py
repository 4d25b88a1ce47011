"""The JSDL terms that we support, by the section that holds them."""

from jsim_provider.languages.terms import Term, TermTable

_ANCHORED = ("filesystemname",)
_TOLERANCE = ("tolerance", "dynamic-epsilon")
_BOUND = ("exclusivebound", *_TOLERANCE)
_LOWER = "requirements.demands.*.spans.*.lower.value"
_UPPER = "requirements.demands.*.spans.*.upper.value"

# The rlimit of each POSIX limit that has no field of its own.
RLIMITS = {
    "FileSizeLimit": "FSIZE",
    "CoreDumpLimit": "CORE",
    "DataSegmentLimit": "DATA",
    "LockedMemoryLimit": "MEMLOCK",
    "OpenDescriptorsLimit": "NOFILE",
    "PipeSizeLimit": "PIPE",
    "StackSizeLimit": "STACK",
    "ProcessCountLimit": "NPROC",
    "VirtualMemoryLimit": "AS",
    "ThreadCountLimit": "THREADS",
}
# The word in the spec for each yes-or-no term of JobFaultTolerance, by section.
FLAGS = {
    "Initiator": {"User": "user", "OperatingSystem": "system", "Application": "application"},
    "ContainerParameter": {"NetworkNS": "network", "PidNS": "pid", "IpcNS": "ipc", "Uts": "uts"},
    "ApplicationSoftwareResources": {
        name: name.lower()
        for name in (
            *("Singleproc", "Multiproc", "Singlethread", "Multithread"),
            *("Sysipcshm", "Sysipcmsgq", "Sysipcsem", "Files", "Sockets"),
        )
    },
    "CheckpointProtocolParameter": {"Full": "full", "Incremental": "incremental", "Concurrent": "concurrent"},
}


def _section(name: str, meaning: str, *attributes: str, repeats: bool = False) -> Term:
    return Term(name, name, meaning, repeats=repeats, attributes=attributes)


def _range(name: str, meaning: str, unit: str | None = None) -> Term:
    return Term(name, "range", meaning, unit=unit, attributes=_TOLERANCE)


def _rlimit(name: str, meaning: str, unit: str | None = "bytes") -> Term:
    return Term(name, "whole number", meaning, unit=unit, field="rlimits.*.value")


def _path(name: str, meaning: str, field: str) -> Term:
    return Term(name, "path", meaning, field=field, attributes=_ANCHORED)


def _flags(section: str, meaning: str) -> tuple[Term, ...]:
    return tuple(Term(name, "boolean", meaning.format(word)) for name, word in FLAGS[section].items())


_COMMENT = Term("Description", "string", "A comment for whoever reads the document")
_HINT = _section("SchedulingHint", "Where the job would rather run")
_INTERVAL = _section("TimeInterval", "Hours in which the job may run", repeats=True)
TOTALS = (
    _range("TotalCPUTime", "CPU time in all; the top of the range is a limit", "seconds"),
    _range("TotalCPUCount", "CPUs to reserve in all"),
    _range("TotalPhysicalMemory", "The memory of all the hosts", "bytes"),
    _range("TotalVirtualMemory", "The memory and swap of all the hosts", "bytes"),
    _range("TotalDiskSpace", "The disk of all the hosts", "bytes"),
    _range("TotalResourceCount", "How many hosts"),
)
_LOOP = ("start", "end", "step")

JSDL_TERMS: TermTable = {
    "JobDefinition": (
        _section("JobDescription", "The job"),
        _section("Sweep", "Makes an array of the job; sweeps side by side run in turn", repeats=True),
    ),
    "JobDescription": (
        _section("JobIdentification", "Names and notes"),
        _section("Application", "What to run"),
        _section("Resources", "What the job needs of its host"),
        _section("DataStaging", "A file to bring in or take out", "name", repeats=True),
        _section("LifeTime", "When the job may run"),
        _HINT,
        _section("JobFaultTolerance", "Checkpoints and containers"),
        Term("delegation", "boolean", "Give the job a credential to submit jobs as its owner"),
        Term("opensession", "boolean", "Let the owner run commands inside the running job"),
        Term("Field", "string", "A field of the job as JSON (jsim)", repeats=True, attributes=("name",)),
    ),
    "JobIdentification": (
        Term("JobName", "string", "The name in listings", field="name"),
        Term("Description", "string", "What the job is for", field="description"),
        Term("JobAnnotation", "string", "A note", field="annotations.*", repeats=True),
        Term("JobProject", "string", "A project of the job's", field="projects.*", repeats=True),
    ),
    "Application": (
        Term("ApplicationName", "name", "An entry of the site's table", field="application.name"),
        Term("ApplicationVersion", "name", "The version of that entry", field="application.version"),
        _COMMENT,
        Term("POSIXApplication", "program", "A program with limits", attributes=("name",)),
        Term("HPCProfileApplication", "program", "A program", attributes=("name",)),
        Term("SPMDApplication", "program", "A program run as many processes", attributes=("name",)),
        Term("MPIApplication", "program", "GridSAM's form of an SPMDApplication for MPI"),
        Term("inout", "terminal", "How the owner's terminal is attached: none, raw or TTY"),
        Term("x11", "boolean", "Forward the owner's X display"),
        *TOTALS,  # where Grisu writes them
    ),
    "program": (  # in the order of the POSIX schema, which the writer follows
        _path("Executable", "The program, run without a shell", "executable"),
        Term("Argument", "argument", "One argument", field="arguments.*", repeats=True, attributes=_ANCHORED),
        _path("Input", "The file for standard input", "stdin"),
        _path("Output", "The file for standard output", "stdout"),
        _path("Error", "The file for standard error", "stderr"),
        _path("WorkingDirectory", "The folder that the job starts in", "working_directory"),
        Term(
            "Environment",
            "argument",
            "A variable",
            field="environment.*",
            repeats=True,
            attributes=("name", *_ANCHORED),
        ),
        Term("WallTimeLimit", "whole number", "The longest the job may run", unit="seconds", field="wall_seconds"),
        _rlimit("FileSizeLimit", "The largest file"),
        _rlimit("CoreDumpLimit", "The largest core dump"),
        _rlimit("DataSegmentLimit", "The largest data segment"),
        _rlimit("LockedMemoryLimit", "The most locked memory"),
        Term("MemoryLimit", "whole number", "The most physical memory", unit="bytes", field="memory_bytes"),
        _rlimit("OpenDescriptorsLimit", "The most open files", None),
        _rlimit("PipeSizeLimit", "The largest pipe"),
        _rlimit("StackSizeLimit", "The largest stack"),
        Term("CPUTimeLimit", "CPU time", "The most CPU time", unit="seconds", field="cpu_milliseconds"),
        _rlimit("ProcessCountLimit", "The most processes", None),
        _rlimit("VirtualMemoryLimit", "The largest address space"),
        _rlimit("ThreadCountLimit", "The most threads", None),
        Term("UserName", "name", "The user to run as, who must be the owner"),
        Term("GroupName", "name", "The group to run as, which must be the owner's"),
        Term(
            "NumberOfProcesses",
            "count",
            "How many processes to start",
            field="parallel.processes",
            attributes=("actualtotalcpucount",),
        ),
        Term("ProcessorCount", "count", "GridSAM's NumberOfProcesses", field="parallel.processes"),
        Term("ProcessesPerHost", "count", "How many go on each host", field="parallel.processes_per_host"),
        Term(
            "ThreadsPerProcess",
            "count",
            "How many threads each has",
            field="parallel.threads",
            attributes=("actualindividualcpucount",),
        ),
        Term("SPMDVariation", "name", "A URI whose last part names a launcher of the site's"),
    ),
    "Resources": (
        _section("CandidateHosts", "The only hosts that may run the job"),
        _section("FileSystem", "A file system that the job needs", "name", repeats=True),
        Term("ExclusiveExecution", "boolean", "Run no other job beside it", field="exclusive"),
        _section("OperatingSystem", "The host's operating system"),
        _section("CPUArchitecture", "The host's processor"),
        _range("IndividualCPUSpeed", "The speed of the host's CPUs", "hertz"),
        _range("IndividualCPUTime", "CPU time on each host; the top of the range is a limit", "seconds"),
        _range("IndividualCPUCount", "CPUs to reserve on each host"),
        _range("IndividualNetworkBandwidth", "The host's bandwidth", "bits a second"),
        _range("IndividualPhysicalMemory", "The host's memory", "bytes"),
        _range("IndividualVirtualMemory", "The host's memory and swap", "bytes"),
        _range("IndividualDiskSpace", "The host's disk for sandboxes", "bytes"),
        *TOTALS,
        _range("Uptime", "How long the host has been up", "seconds"),
        _range("IdlePercentage", "How idle the host's CPUs are", "percent"),
        _section("Network", "Connections that the job may make; all others are blocked", repeats=True),
        _HINT,
    ),
    "range": (
        Term("UpperBoundedRange", "amount", "This or less", field=_UPPER, repeats=True, attributes=_BOUND),
        Term("LowerBoundedRange", "amount", "This or more", field=_LOWER, repeats=True, attributes=_BOUND),
        Term("Exact", "amount", "This much", field=_LOWER, repeats=True, attributes=("epsilon", *_TOLERANCE)),
        _section("Range", "Between two bounds", repeats=True),
    ),
    "Range": (
        Term("LowerBound", "amount", "The bottom of the range", attributes=_BOUND),
        Term("UpperBound", "amount", "The top of the range", attributes=_BOUND),
    ),
    "CandidateHosts": (
        Term("HostName", "name", "A name or a pattern", field="requirements.candidate_hosts.*", repeats=True),
    ),
    "FileSystem": (
        Term("FileSystemType", "file system type", "swap, temporary, spool or normal"),
        _COMMENT,
        Term("MountPoint", "name", "Where the site must have it"),
        _range("DiskSpace", "Its size", "bytes"),
    ),
    "OperatingSystem": (
        _section("OperatingSystemType", "Which system"),
        Term("OperatingSystemVersion", "name", "The kernel's release, or its first numbers"),
        _COMMENT,
    ),
    "OperatingSystemType": (Term("OperatingSystemName", "name", "Such as LINUX"),),
    "CPUArchitecture": (Term("CPUArchitectureName", "architecture", "Such as x86_64"),),
    "DataStaging": (
        Term("FileName", "file name", "The name in the job's folder", field="transfers.*.name"),
        Term("FilesystemName", "name", "The file system that holds it instead"),
        Term("CreationFlag", "creation flag", "What to do if it exists", field="transfers.*.creation"),
        Term("DeleteOnTermination", "boolean", "Remove it when the job ends"),
        _section("Source", "Where it comes from"),
        _section("Target", "Where it goes"),
        Term("InlineData", "string", "UNICORE's way to give the content itself"),
        _section("Credential", "The login for the transfer (HPC File Staging Profile)"),
    ),
    "Source": (Term("URI", "URI", "With no scheme, a file of the client's", field="transfers.*.sources.*"),),
    "Target": (Term("URI", "URI", "With no scheme, a file of the client's", field="transfers.*.targets.*"),),
    "Credential": (_section("UsernameToken", "A WS-Security user name and password"),),
    "UsernameToken": (
        Term("Username", "string", "The user"),
        Term("Password", "string", "The password, in clear", attributes=("type",)),
    ),
    "Sweep": (
        _section("Assignment", "Values for parameters; those of one Sweep advance together", repeats=True),
        _section("Sweep", "Runs in full for each step of the outer one", repeats=True),
    ),
    "Assignment": (
        _section("DocumentNode", "A value of the document to replace", repeats=True),
        _section("FileSweep", "Tokens in files to replace", repeats=True),
        _section("Values", "A list of values"),
        Term("LoopInteger", "loop", "Integers from start to end", attributes=_LOOP),
        Term("LoopDouble", "loop", "Real numbers from start to end", attributes=_LOOP),
    ),
    "DocumentNode": (
        Term("NamespaceBinding", "string", "A prefix for Match", repeats=True, attributes=("ns", "prefix")),
        Term("Match", "name", "An XPath to an element, or substring() of one"),
    ),
    "FileSweep": (
        _section("TemplateFile", "A file to change after stage-in", repeats=True),
        Term("FileToken", "string", "Text to replace", repeats=True, attributes=("value", "assigndefault")),
    ),
    "TemplateFile": (
        Term("FileName", "file name", "The name in the job's folder"),
        Term("FilesystemName", "name", "The file system that holds it instead"),
    ),
    "Values": (Term("Value", "string", "One value", repeats=True),),
    "loop": (Term("Exception", "string", "A number to leave out", repeats=True),),
    "LifeTime": (
        Term("StartTime", "date and time", "The earliest start"),
        Term("ExecutionTime", "whole number", "An estimate of the run time", unit="seconds", field="expected_seconds"),
        _section("Constraints", "The only times at which the job may run"),
        _INTERVAL,
    ),
    "Constraints": (_section("Constraint", "Days, and hours on those days", repeats=True), _INTERVAL),
    "Constraint": (Term("DayOfWeek", "day", "0 is Monday and 6 Sunday", repeats=True), _INTERVAL),
    "TimeInterval": (
        Term("Start", "time of day", "When the interval opens"),
        Term("End", "time of day", "When it closes; on the next day if not after Start"),
    ),
    "SchedulingHint": (
        Term("FileSystem", "volumes", "Files that the job uses", repeats=True, attributes=("type",)),
        Term("Scheduler", "name", "The scheduler to prefer"),
    ),
    "volumes": (_section("Volume", "Prefer a host that has this volume", "id", repeats=True),),
    "Volume": (Term("File", "string", "A path on the volume", repeats=True),),
    "Network": (
        Term("Netmask", "netmask", "Addresses to allow", field="network.*.netmasks.*", repeats=True),
        Term("Ports", "ports", "Ports to allow, such as 1000-2000,60000", repeats=True),
        Term("Proto", "protocol", "TCP, UDP or ICMP", repeats=True),
    ),
    "JobFaultTolerance": (
        _section("Initiator", "Who may start a checkpoint"),
        Term("Checkpointer", "name", "The favourite checkpointer"),
        Term("CheckpointerVersion", "name", "Its version"),
        Term("ContainerType", "name", "The favourite kind of container, such as cgroup"),
        _section("ContainerParameter", "The namespaces of the container"),
        _section("ApplicationSoftwareResources", "What a checkpoint must cover"),
        Term("CheckpointProtocol", "name", "Such as Coordinated"),
        _section("CheckpointProtocolParameter", "How and how often"),
    ),
    "Initiator": _flags("Initiator", "The {} may start a checkpoint"),
    "ContainerParameter": _flags("ContainerParameter", "Give the job a {} namespace of its own"),
    "ApplicationSoftwareResources": _flags("ApplicationSoftwareResources", "A checkpoint must cover {}"),
    "CheckpointProtocolParameter": (
        Term("Periodinseconds", "count", "Between checkpoints", unit="seconds", field="fault_tolerance.period_seconds"),
        *_flags("CheckpointProtocolParameter", "Take {} checkpoints"),
    ),
}
