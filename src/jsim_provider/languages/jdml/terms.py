"""The JDML terms that we support, by the section that holds them."""

from jsim_provider.languages.terms import Term, TermTable

_ENVIRONMENT = Term("Environment", "variables", "One equation for each variable")

JDML_TERMS: TermTable = {
    "JDML": (
        Term("Job", "Job", "What to run"),
        _ENVIRONMENT,
        Term("files", "files", "One section for each file of the sandboxes, named as the file"),
        Term("jsim", "jsim", "Settings for this resource manager"),
    ),
    "Job": (
        Term("Executable", "path", "The program, run without a shell", field="executable"),
        Term("RunCommand", "name", "The command that starts the Executable, such as an interpreter"),
        Term("Arguments", "argument", "The program's arguments", field="arguments", repeats=True),
        Term("StdInput", "path", "The file for standard input", field="stdin"),
        Term("StdOutput", "path", "The file for standard output", field="stdout"),
        Term("StdError", "path", "The file for standard error", field="stderr"),
        Term("InputSandbox", "file name", "Files to bring in", repeats=True),
        Term("OutputSandbox", "file name", "Files to keep or take out", repeats=True),
        _ENVIRONMENT,
        Term("RetryCount", "whole number", "How often to run a failed job again", field="retries"),
        Term("Requirements", "condition", "What must be true of the host"),
        Term("Rank", "preference", "The host for which this is greatest is preferred"),
    ),
    "jsim": (
        Term("Name", "name", "The name in listings", field="name"),
        Term("Queue", "name", "The queue", field="queue"),
        Term("Priority", "integer", "The job's priority", field="priority"),
        Term("Hold", "boolean", "Wait to be released", field="hold"),
        Term("Cpus", "count", "CPUs to reserve", field="cpus"),
        Term("WallTimeLimit", "count", "The longest the job may run", unit="seconds", field="wall_seconds"),
        Term("CPUTimeLimit", "CPU time", "The most CPU time", unit="seconds", field="cpu_milliseconds"),
        Term("MemoryLimit", "count", "The most physical memory", unit="bytes", field="memory_bytes"),
    ),
    "file": (
        Term("copy", "copy", "Copy through a shared file system", repeats=True),
        Term("gridFTP", "gridFTP", "Transfer by GridFTP", repeats=True),
        *(Term(name, "url", f"Transfer by {name.upper()}", repeats=True) for name in ("http", "https", "ftp", "sftp")),
    ),
    "copy": (
        Term("path", "name", "The folder of the file, as the execution host sees it"),
        Term("nfsExport", "name", "host:/folder; a relative path is below that folder"),
    ),
    "gridFTP": (
        Term("gFTPserver", "name", "The server, as host or host:port"),
        Term("path", "name", "The folder of the file"),
    ),
    "url": (Term("url", "name", "The address of the file; a folder if it ends in /"),),
    "host": (
        Term("Machine", "string", "The host's name"),
        Term("OpSys", "string", "Its operating system, such as Linux"),
        Term("OpSysVersion", "string", "The release of its kernel"),
        Term("Arch", "string", "Its processor, such as x86_64"),
        Term("Cpus", "integer", "How many CPUs it has"),
        Term("Memory", "integer", "Its physical memory", unit="MiB"),
        Term("FreeMemory", "integer", "The part of that which is free", unit="MiB"),
        Term("VirtualMemory", "integer", "Its memory and swap", unit="MiB"),
        Term("FreeVirtualMemory", "integer", "The part of that which is free", unit="MiB"),
        Term("Disk", "integer", "Its disk for sandboxes", unit="MiB"),
        Term("FreeDisk", "integer", "The part of that which is free", unit="MiB"),
        Term("Uptime", "real", "How long it has been up", unit="seconds"),
        Term("IdlePercentage", "real", "How idle its CPUs are", unit="percent"),
        Term("LoadAvg", "real", "Its load average"),
        Term("CurrentTime", "integer", "The time since the epoch", unit="seconds"),
    ),
}
