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
    """The one element of an Application that describes the program; an absent section if there is none."""
    kinds = [kind for kind in _KINDS if application.all(kind)]
    if not kinds:
        return application.section("POSIXApplication")
    if len(kinds) > 1:
        raise invalid(application.all(kinds[1])[0].element, f"cannot stand beside {kinds[0]}: give one")
    return application.section(kinds[0])


def read_application(application: Section, program: Section) -> dict[str, Any]:
    """The fields of the JobSpec that say what runs, as whom and within which limits."""
    named = _named_application(application)
    executable = program.value("Executable") or b""
    if b" " in executable:
        warning = "Executable has a space in it, and is taken as the name of one program: there is no shell"
        program.reading.warn(program.all("Executable")[0].element, warning)
    inout = application.value("inout")
    if inout == "none":
        inout = None
    return {
        "application": named,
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
        "rlimits": _rlimits(program),
        "user_name": program.value("UserName"),
        "group_name": program.value("GroupName"),
        "parallel": _parallel(application, program),
        "inout": inout,
        "x11": bool(application.value("x11")),
    }


def _named_application(application: Section) -> Application | None:
    name = application.value("ApplicationName")
    version = application.value("ApplicationVersion")
    if name:
        return Application(name, version)
    if version:
        application.bindings.unbind(("application", "version"))
        application.reading.warn(application.element, "ApplicationVersion has no ApplicationName to go with")
    return None


def _rlimits(program: Section) -> tuple[Rlimit, ...]:
    rlimits: list[Rlimit] = []
    for term, name in RLIMITS.items():
        if term in program.leaves:
            rlimits.append(Rlimit(cast(RlimitName, name), program.value(term, len(rlimits))))
    return tuple(rlimits)


def _environment(program: Section) -> tuple[bytes, ...]:
    entries = []
    for index, leaf in enumerate(program.all("Environment")):
        name = attribute(leaf.element, "name", "name", required=True)
        if "=" in name:
            raise invalid(leaf.element, f"cannot have '=' in its name, as {name!r} does")
        entries.append(f"{name}=".encode() + program.take(leaf, index, prefix=f"{name}="))
    return tuple(entries)


def _anchors(program: Section) -> tuple[Anchor, ...]:
    anchors = []
    for name in _PATHS:
        for index, leaf in enumerate(program.all(name)):
            file_system = attribute(leaf.element, "filesystemName", "name")
            if file_system:
                field = cast(AnchoredField, str(leaf.term.field).removesuffix(".*"))
                anchors.append(Anchor(file_system, field, index))
    return tuple(anchors)


def _parallel(application: Section, program: Section) -> Parallel | None:
    if application.all("MPIApplication"):
        variation = program.value("SPMDVariation") or _MPI
    elif application.all("SPMDApplication"):
        variation = program.required("SPMDVariation")
    else:
        for name in _SPMD_TERMS:
            if program.all(name):
                raise invalid(program.all(name)[0].element, "belongs in an SPMDApplication")
        return None
    return Parallel(
        variation,
        processes=_count(program, "NumberOfProcesses") or _count(program, "ProcessorCount"),
        processes_per_host=_count(program, "ProcessesPerHost"),
        threads=_count(program, "ThreadsPerProcess"),
    )


def _count(program: Section, name: str) -> Any:
    """None for an empty element, as one is when it is nil or follows the count of CPUs."""
    if any(text_of(leaf.element) for leaf in program.all(name)):
        return program.value(name)
    return None
