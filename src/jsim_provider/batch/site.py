"""A site's tables of applications, launchers and file systems, and what they make of a job."""

import os
import posixpath
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from jsim_provider.batch.application import Anchor, Application, FileSystem, Parallel
from jsim_provider.batch.expansion import tokens_of
from jsim_provider.batch.spec import JobSpec
from jsim_provider.errors import UnsupportedError


class SiteApplication(Struct, frozen=True, forbid_unknown_fields=True):
    """The command that an ApplicationName stands for here."""

    name: str
    executable: str
    version: str | None = None
    arguments: tuple[str, ...] = ()  # before the job's own
    environment: tuple[str, ...] = ()  # NAME=value; the job's own win


class Site(Struct, frozen=True, forbid_unknown_fields=True):
    """What the administrator has configured for the names that portable job documents use."""

    applications: tuple[SiteApplication, ...] = ()  # the first that fits is taken
    # By the last part of an SPMDVariation. Words may hold {processes}, {processes_per_host} and {threads}.
    launchers: dict[str, tuple[str, ...]] = {}
    mount_points: dict[str, str] = {}


def resolve(spec: JobSpec, site: Site) -> JobSpec:
    """One job as it runs at this site: a plain command, and a mount point for each file system it uses.

    The executable is still empty if the job only stages files. Raises UnsupportedError for what the
    site lacks.
    """
    spec = _mounted(spec, site)
    if not spec.executable and spec.application is not None:
        found = _application(spec.application, site)
        spec = replace(
            spec,
            executable=os.fsencode(found.executable),
            arguments=(*map(os.fsencode, found.arguments), *spec.arguments),
            environment=(*map(os.fsencode, found.environment), *spec.environment),
        )
    if _runs_a_staged_file(spec):
        spec = replace(spec, executable=b"./" + spec.executable)
    if spec.parallel is not None and spec.executable:
        return _launched(spec, spec.parallel, site)
    return spec


def _mounted(spec: JobSpec, site: Site) -> JobSpec:
    """The spec with each anchored path made absolute."""
    declared = {name: FileSystem(name) for name in _file_systems_used(spec)}
    declared |= {each.name: each for each in spec.file_systems}
    if not declared:
        return spec
    mounts = {name: _mount_point(each, site) for name, each in declared.items()}
    for anchor in spec.anchors:
        spec = _anchored(spec, anchor, os.fsencode(mounts[anchor.file_system]))
    mounted = tuple(replace(each, mount_point=mounts[name]) for name, each in sorted(declared.items()))
    return replace(spec, anchors=(), file_systems=mounted)


def _runs_a_staged_file(spec: JobSpec) -> bool:
    """Whether the executable is the bare name of an input file, which PATH would not find."""
    if b"/" in spec.executable:
        return False
    name = os.fsdecode(spec.executable)
    return any(file.is_input and not file.file_system and file.name == name for file in spec.transfers)


def is_plain(spec: JobSpec) -> bool:
    """Whether the job is the same at every site."""
    named = spec.application or spec.parallel or spec.file_systems or spec.anchors
    return not (named or spec.transfers or spec.substitutions or spec.sweep or spec.user_name or spec.group_name)


def _file_systems_used(spec: JobSpec) -> Iterator[str]:
    yield from (anchor.file_system for anchor in spec.anchors)
    templates = [each.file for each in spec.substitutions]
    if spec.sweep:
        templates += [token.file for token in tokens_of(spec.sweep)]
    yield from (file.file_system for file in templates if file.file_system)
    yield from (file.file_system for file in spec.transfers if file.file_system)


def _mount_point(wanted: FileSystem, site: Site) -> str:
    offered = site.mount_points.get(wanted.name)
    if wanted.mount_point is None:
        if offered is None:
            names = ", ".join(site.mount_points) or "none"
            raise UnsupportedError(f"this site has no FileSystem {wanted.name}; it has {names}")
        return offered
    asked = posixpath.normpath(wanted.mount_point)
    candidates = list(site.mount_points.values())
    if offered:
        candidates = [offered]
    if asked not in map(posixpath.normpath, candidates):
        raise UnsupportedError(f"this site has no FileSystem {wanted.name} at MountPoint {asked}")
    return asked


def _anchored(spec: JobSpec, anchor: Anchor, mount_point: bytes) -> JobSpec:
    def below(path: bytes | None) -> bytes:
        if not path:
            return mount_point
        return posixpath.join(mount_point, path.lstrip(b"/"))

    value = getattr(spec, anchor.field)
    if not isinstance(value, tuple):
        return replace(spec, **{anchor.field: below(value)})
    entries = list(value)
    entry = entries[anchor.index]
    path_start = 0
    if anchor.field == "environment":
        path_start = entry.find(b"=") + 1
    entries[anchor.index] = entry[:path_start] + below(entry[path_start:])
    return replace(spec, **{anchor.field: tuple(entries)})


def _application(wanted: Application, site: Site) -> SiteApplication:
    for each in site.applications:
        if each.name.lower() == wanted.name.lower() and wanted.version in (None, each.version):
            return each
    name = wanted.name
    if wanted.version:
        name += f" in version {wanted.version}"
    raise UnsupportedError(f"this site has no application called {name}; give an Executable")


def _launched(spec: JobSpec, parallel: Parallel, site: Site) -> JobSpec:
    name = parallel.variation.rstrip("/").rpartition("/")[2]
    launcher = next((words for key, words in site.launchers.items() if key.lower() == name.lower()), None)
    if launcher is None:
        raise UnsupportedError(f"this site has no launcher for the SPMDVariation {name}")
    threads = parallel.threads or 1
    processes = parallel.processes or max(spec.cpus // threads, 1)
    per_host = parallel.processes_per_host or (processes + spec.host_count - 1) // spec.host_count  # rounded up
    command = [
        os.fsencode(
            word.replace("{processes}", str(processes))
            .replace("{processes_per_host}", str(per_host))
            .replace("{threads}", str(threads))
        )
        for word in launcher
    ]
    command += [spec.executable, *spec.arguments]
    environment = spec.environment
    if parallel.threads:
        environment = (b"OMP_NUM_THREADS=%d" % threads, *environment)
    return replace(
        spec,
        executable=command[0],
        arguments=tuple(command[1:]),
        environment=environment,
        parallel=None,
    )
