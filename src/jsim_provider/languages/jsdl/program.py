"""The Application element: POSIX, HPC Profile and SPMD programs, and named applications."""

from typing import Any, cast

from jsim_provider.batch.application import Anchor, AnchoredField, Application, Parallel
from jsim_provider.batch.confinement import Rlimit, RlimitName
from jsim_provider.languages.jsdl.section import Section, attribute
from jsim_provider.languages.jsdl.terms import RLIMITS
from jsim_provider.languages.reading import invalid, text_of

_KINDS = ("POSIXApplication", "HPCProfileApplication", "SPMDApplication", "MPIApplication")
_PATHS = ("Executable", "Argument", "Input", "Output", "Error", "WorkingDirectory", "Environment")
_SPMD_TERMS = (
    "NumberOfProcesses",
    "ProcessorCount",
    "ProcessesPerHost",
    "ThreadsPerProcess",
    "SPMDVariation",
)
_MPI = "http://www.ogf.org/jsdl/2007/02/jsdl-spmd/MPI"


def program_of(application: Section) -> Section:
    first, *others = [kind for kind in _KINDS if application.all(kind)] or _KINDS[:1]
    if others:
        raise invalid(application.all(others[0])[0].element, f"cannot stand beside {first}: give one")
    return application.section(first)


def read_application(application: Section, program: Section) -> dict[str, Any]:
    name, version = application.value("ApplicationName"), application.value("ApplicationVersion")
    if version and not name:
        application.bindings.unbind(("application", "version"))
        application.reading.warn(application.element, "ApplicationVersion has no ApplicationName to go with")
    executable = program.value("Executable") or b""
    if b" " in executable:
        warning = "Executable has a space in it, and is taken as the name of one program: there is no shell"
        program.reading.warn(program.all("Executable")[0].element, warning)
    inout = application.value("inout")
    limits = [term for term in RLIMITS if term in program.leaves]
    return {
        "application": Application(name, version) if name else None,
        "executable": executable,
        "arguments": program.values("Argument"),
        "environment": _environment(program),
        "working_directory": program.value("WorkingDirectory"),
        "stdin": program.value("Input"),
        "stdout": program.value("Output"),
        "stderr": program.value("Error"),
        "anchors": _anchors(program),
        "wall_seconds": program.value("WallTimeLimit"),
        "cpu_milliseconds": program.value("CPUTimeLimit"),
        "memory_bytes": program.value("MemoryLimit"),
        "rlimits": tuple(
            Rlimit(cast(RlimitName, RLIMITS[term]), program.value(term, index)) for index, term in enumerate(limits)
        ),
        "user_name": program.value("UserName"),
        "group_name": program.value("GroupName"),
        "parallel": _parallel(application, program),
        "inout": None if inout == "none" else inout,
        "x11": bool(application.value("x11")),
    }


def _environment(program: Section) -> tuple[bytes, ...]:
    entries = []
    for index, leaf in enumerate(program.all("Environment")):
        name = attribute(leaf.element, "name", "name", required=True)
        if "=" in name:
            raise invalid(leaf.element, f"cannot have '=' in its name, as {name!r} does")
        entries.append(f"{name}=".encode() + program.take(leaf, index, prefix=f"{name}="))
    return tuple(entries)


def _anchors(program: Section) -> tuple[Anchor, ...]:
    return tuple(
        Anchor(file_system, cast(AnchoredField, str(leaf.term.field).removesuffix(".*")), index)
        for name in _PATHS
        for index, leaf in enumerate(program.all(name))
        if (file_system := attribute(leaf.element, "filesystemName", "name"))
    )


def _parallel(application: Section, program: Section) -> Parallel | None:
    is_mpi = bool(application.all("MPIApplication"))
    if not is_mpi and not application.all("SPMDApplication"):
        for name in _SPMD_TERMS:
            for leaf in program.all(name):
                raise invalid(leaf.element, "belongs in an SPMDApplication")
        return None

    def count(name: str) -> Any:  # it is empty when it is nil, or follows the count of CPUs
        return program.value(name) if any(text_of(leaf.element) for leaf in program.all(name)) else None

    return Parallel(
        (program.value("SPMDVariation") or _MPI) if is_mpi else program.required("SPMDVariation"),
        count("NumberOfProcesses") or count("ProcessorCount"),
        count("ProcessesPerHost"),
        count("ThreadsPerProcess"),
    )
