"""What a Slurm script's options mean on this server: its queue, its hosts, the jobs that it follows, and its mail."""

from collections.abc import Iterator
from contextlib import suppress
from operator import attrgetter

from msgspec.structs import replace

from jsim_provider.batch.mail import check_mail
from jsim_provider.batch.names import base_name
from jsim_provider.batch.queue import DEFAULT_QUEUE, Queue
from jsim_provider.batch.spec import Dependency, JobSpec
from jsim_provider.engine.core import Core
from jsim_provider.engine.jobs import Jobs
from jsim_provider.errors import InvalidError, RefusedError, UnsupportedError
from jsim_provider.host.findings import NotYetKnownError
from jsim_provider.host.sendmail import check_sendmail
from jsim_provider.languages.sbatch.dependencies import Awaited, read_dependency
from jsim_provider.languages.sbatch.directives import Directives
from jsim_provider.languages.sbatch.hosts import requirements_by_option
from jsim_provider.languages.sbatch.job import Choices, for_queue


class ScriptTerms:
    """The options of one submission. A refusal names the option that is at fault, and where it was given."""

    def __init__(self, core: Core, jobs: Jobs, owner: str, directives: Directives) -> None:
        self._core = core
        self._jobs = jobs
        self._owner = owner
        self._directives = directives

    def settled(self, spec: JobSpec, choices: Choices) -> JobSpec:
        """The job that `with_directives` made, with all else that its options ask for."""
        values = self._directives.values
        if "partition" in values and choices.leave_open(spec, "queue"):
            spec = replace(spec, queue=self._first_partition())
        if "dependency" in values and choices.leave_open(spec, "after"):
            with self._directives.reading("dependency"):
                spec = replace(spec, after=tuple(self._dependencies(spec)))
        if values.get("mail-type") and choices.leave_open(spec, "mail_events"):
            spec = self._with_mail(spec)
        queue = self._core.system.queue(spec.queue or DEFAULT_QUEUE)
        job = for_queue(spec, self._directives, queue)
        if job.requirements and job.requirements.rules_out_hosts:
            self._check_hosts(queue)
        return job

    def _first_partition(self) -> str:
        """Slurm would start the job in any one of a list."""
        names: list[str] = self._directives.values["partition"]
        for name in names:
            if name in self._core.system.job_table.run_queues:
                return name
        listed = self._directives.texts["partition"][:80]
        raise self._directives.error(
            "partition", f"There is no queue named {listed!r}; create it, or submit to another"
        )

    def _check_hosts(self, queue: Queue) -> None:
        """Admission would refuse the job too, but could not say for which option."""
        for name, requirements in requirements_by_option(self._directives):
            probe = JobSpec(executable=b"/bin/sh", working_directory=b"/", requirements=requirements)
            try:
                with suppress(NotYetKnownError):
                    self._core.backends.check(probe, self._owner, queue)
            except (RefusedError, UnsupportedError) as error:
                words = str(error)
                if requirements.condition and queue.is_local:
                    words += ". An administrator can give the host that name under [site.attributes]"
                raise self._directives.error(name, words) from None

    def _dependencies(self, spec: JobSpec) -> Iterator[Dependency]:
        wanted = read_dependency(self._directives.values["dependency"])
        yield from map(self._dependency_on, wanted.jobs)
        if wanted.is_singleton:
            yield from self._namesakes(spec)

    def _dependency_on(self, awaited: Awaited) -> Dependency:
        if awaited.array_index is None:
            return Dependency(awaited.id, self._jobs.array(awaited.id) is not None, awaited.condition)
        job_id = self._jobs.member_id(awaited.id, awaited.array_index)
        if job_id is None:
            raise InvalidError(f"there is no job {awaited.id}_{awaited.array_index}")
        return Dependency(job_id, False, awaited.condition)

    def _namesakes(self, spec: JobSpec) -> Iterator[Dependency]:
        unfinished = dict.fromkeys(map(attrgetter("submission"), self._core.system.jobs.values()))
        for other in unfinished:
            if other.owner == self._owner and base_name(other.spec) == base_name(spec):
                yield Dependency(other.id, other.spec.array is not None, "any")

    def _with_mail(self, spec: JobSpec) -> JobSpec:
        """A script from elsewhere runs even where its mail can't go."""
        values = self._directives.values
        recipients = spec.mail_to or tuple(values.get("mail-user") or [self._owner])
        job = replace(spec, mail_to=recipients, mail_events=values["mail-type"])
        try:
            check_mail(job)
            check_sendmail(self._core.config.jobs.sendmail)
        except (InvalidError, UnsupportedError) as error:
            blamed = "mail-type"
            if isinstance(error, InvalidError) and "mail-user" in values and not spec.mail_to:
                blamed = "mail-user"
            self._directives.warn(blamed, str(error))
            return spec
        return job
