"""Finding the Slurm script that a job runs, keeping its text, and applying its #SBATCH lines."""

import os
from datetime import datetime
from typing import BinaryIO, NamedTuple
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from jsim_provider.backends.forward.route import servers_passed
from jsim_provider.backends.local.command import search_path
from jsim_provider.batch.calendar import time_zone
from jsim_provider.batch.features import has_sandbox
from jsim_provider.batch.spec import JobSpec
from jsim_provider.batch.transfers import StagedFile
from jsim_provider.config.host_zone import zone_name_in
from jsim_provider.engine.access import Caller
from jsim_provider.engine.core import Core
from jsim_provider.engine.jobs import Jobs
from jsim_provider.engine.script_terms import ScriptTerms
from jsim_provider.errors import InvalidError, JsimError
from jsim_provider.host.files import open_regular
from jsim_provider.host.unix_users import UnixUser, unix_user
from jsim_provider.languages.sbatch.directives import (
    check_form,
    is_script,
    is_slurm_script,
    late_directive_warnings,
    read_directives,
)
from jsim_provider.languages.sbatch.job import Choices, submitters_variables, with_directives, without_directives
from jsim_provider.options.limits import MAX_SCRIPT_BYTES

_FIRST_LOOK_BYTES = 512
_NO_CHOICES = Choices()


class Described(NamedTuple):
    """A job that is ready to be submitted, and what its submitter should be told."""

    spec: JobSpec
    warnings: list[str]


class Scripts:
    """Every route passes a new command through here, so that a script means the same on all of them."""

    def __init__(self, core: Core, jobs: Jobs) -> None:
        self._core = core
        self._jobs = jobs

    def from_text(self, caller: Caller, spec: JobSpec, script: bytes, choices: Choices = _NO_CHOICES) -> Described:
        """The job that runs this text. Its executable only names it."""
        caller.as_submitter().require_submitter()
        spec = replace(spec, script=script)
        if is_slurm_script(script) or choices.sbatch_options is not None:
            return self._applied(caller, spec, script, choices)
        check_form(script)
        return Described(spec, late_directive_warnings(script))

    async def from_command(
        self, caller: Caller, spec: JobSpec, choices: Choices = _NO_CHOICES, upload: str | None = None
    ) -> Described:
        """The job as it is, unless its executable is a Slurm script that the caller can read."""
        if spec.script is not None or spec.parallel or not spec.executable:
            if choices.sbatch_options is not None:
                raise InvalidError("SbatchOptions can't be given with this document; give a script to SubmitJob")
            return Described(spec, [])
        if servers_passed(spec):  # the first has settled its terms
            return Described(spec, [])
        submitter = caller.as_submitter()
        submitter.require_submitter()
        staged = _staged_executable(spec)
        try:
            if staged:
                text = self._staged_text(staged, submitter.name, upload)
            else:
                text = await self._text_on_host(spec, submitter.name)
        except (JsimError, OSError, ValueError):
            text = b""  # admission or the launch will say what is wrong with it
        if not text and choices.sbatch_options is None:  # as for any program that is no script
            return Described(spec, [])
        if not is_slurm_script(text):
            if choices.sbatch_options is not None:
                return self._applied(caller, spec, b"", choices)
            return Described(spec, late_directive_warnings(text))
        _refuse_varying_script(spec)
        if not staged:  # one that is staged in is stored already, beside the files that it came with
            spec = replace(spec, script=text)
        described = self._applied(caller, spec, text, choices)
        if staged and described.spec.working_directory != spec.working_directory:
            return described._replace(spec=replace(described.spec, script=text))
        return described

    def _staged_text(self, file: StagedFile, owner: str, upload: str | None) -> bytes:
        if file.content is not None:
            return file.content
        if not upload or not file.client_sources:
            return b""
        with open_regular(
            str(self._core.backends.staging.uploads.waiting(owner, upload, file.client_sources[0]))
        ) as it:
            return _script_in(it)

    async def _text_on_host(self, spec: JobSpec, owner: str) -> bytes:
        user = unix_user(owner)
        path = _path_of(self._core.backends.resolved(spec, owner), user)
        if path is None:
            return b""
        try:
            text = _script_at(path)
        except PermissionError:  # as on a file server that does not trust root
            return await self._read_as(user, path)
        # That first look, with the server's rights, only spares other commands the second, which counts.
        if user.is_self or not (is_slurm_script(text) or late_directive_warnings(text)):
            return text
        return await self._read_as(user, path)

    async def _read_as(self, user: UnixUser, path: str) -> bytes:
        with await self._core.backends.staging.errands.open(user, open_regular, path) as file:
            return _script_in(file)

    def _applied(self, caller: Caller, spec: JobSpec, script: bytes, choices: Choices) -> Described:
        owner = caller.as_submitter().name
        directives = read_directives(script, submitters_variables(spec), choices.sbatch_options)
        now = datetime.fromtimestamp(self._core.clock.now(), self._submitters_zone(spec))
        job = with_directives(spec, directives, choices, now)
        is_relative = has_sandbox(job) and job.working_directory is not None
        if is_relative and not has_sandbox(spec):  # it has a --chdir, and would have run at home
            job = replace(job, working_directory=os.path.join(unix_user(owner).home, job.working_directory or b""))
        job = ScriptTerms(self._core, self._jobs, owner, directives).settled(job, choices)
        return Described(job, directives.warnings)

    def _submitters_zone(self, spec: JobSpec) -> ZoneInfo:
        setting = dict(entry.partition(b"=")[::2] for entry in spec.environment).get(b"TZ")
        if spec.time_zone or setting is None or b"/" in setting[:2]:  # a path is of the submitter's host
            return self._core.system.obstacles.zone_of(spec)
        return time_zone(zone_name_in(os.fsdecode(setting)))


def without_script(spec: JobSpec) -> JobSpec:
    """A recurring job's description, less its script and what that asked for, so that it can take another command."""
    if spec.script is None:
        return spec
    if spec.slurm or is_slurm_script(spec.script):
        spec = without_directives(spec, read_directives(spec.script, submitters_variables(spec)))
    return replace(spec, script=None)


def _staged_executable(spec: JobSpec) -> StagedFile | None:
    if not spec.transfers:
        return None
    name = os.path.normpath(os.fsdecode(spec.executable))
    return next((file for file in spec.transfers if file.is_input and os.path.normpath(file.name) == name), None)


def _path_of(spec: JobSpec, user: UnixUser) -> str | None:
    """Where the executable is on this host, as a shell would find it."""
    directory = spec.working_directory or user.home
    if spec.executable.startswith(b"/"):
        return os.fsdecode(spec.executable)
    if b"/" in spec.executable and has_sandbox(spec):
        return None
    if b"/" in spec.executable:
        return os.fsdecode(os.path.join(directory, spec.executable))
    for folder in search_path(spec, user):
        path = os.path.join(directory, folder, spec.executable)
        if path.startswith(b"/") and os.access(path, os.X_OK) and os.path.isfile(path):
            return os.fsdecode(path)
    return None


def _script_at(path: str) -> bytes:
    if not os.stat(path).st_size:  # as for the kernel's files, which reading may change
        return b""
    with open_regular(path) as file:
        return _script_in(file)


def _script_in(file: BinaryIO) -> bytes:
    """Empty unless it is a script. Of a large one, enough to tell that it is too large."""
    start = file.read(_FIRST_LOOK_BYTES)
    if not is_script(start):
        return b""
    return start + file.read(min(os.fstat(file.fileno()).st_size, MAX_SCRIPT_BYTES))


def _refuse_varying_script(spec: JobSpec) -> None:
    if spec.sweep and any(place.path[0] == "executable" for place in spec.sweep.places):
        raise InvalidError("A sweep can't vary an executable that has #SBATCH lines, since its jobs share their terms")
