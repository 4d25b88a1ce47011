"""A JobDefinition as a JobSpec."""

from msgspec.structs import replace

from jsim_provider.batch.features import transfer_schemes
from jsim_provider.batch.spec import Array, JobSpec
from jsim_provider.batch.sweep import job_count
from jsim_provider.batch.transfers import SCHEMES, scheme_of
from jsim_provider.languages.errors import DocumentError
from jsim_provider.languages.jsdl.allotment import allot, cpu_limit
from jsim_provider.languages.jsdl.confinement import read_fault_tolerance, read_network
from jsim_provider.languages.jsdl.fields import with_fields
from jsim_provider.languages.jsdl.lifetime import read_lifetime
from jsim_provider.languages.jsdl.program import program_of, read_application
from jsim_provider.languages.jsdl.resources import read_resources
from jsim_provider.languages.jsdl.section import Bindings, Section
from jsim_provider.languages.jsdl.staging import read_staged_file
from jsim_provider.languages.jsdl.sweep import SweepReader
from jsim_provider.languages.jsdl.terms import TOTALS
from jsim_provider.languages.reading import Element, Reading, invalid, namespace_of, unrecognised

JSDL = "http://schemas.ggf.org/jsdl/2005/11/jsdl"


def read_jsdl(root: Element, reading: Reading) -> JobSpec:
    """The job that a JSDL 1.0 document (GFD.136) describes. Raises DocumentError; warnings go to `reading`.

    A document with a Sweep is changed in place, into its first job.
    """
    namespace = namespace_of(root)
    if namespace and "jsdl" not in namespace.lower():
        cause = f"JobDefinition is in the namespace {namespace}, and JSDL's is {JSDL}"
        raise DocumentError(cause, root.sourceline, "JobDefinition")
    definition = Section(root, reading, Bindings(), "JobDefinition")
    if not definition.all("JobDescription"):
        raise invalid(root, "is missing from JobDefinition", "JobDescription")
    sweeps = None
    if definition.all("Sweep"):
        sweeps = SweepReader(definition)
    description = definition.section("JobDescription")
    application = description.section("Application")
    spec = _read_description(description, application)
    if sweeps:
        sweep = sweeps.sweep()
        spec = replace(spec, sweep=sweep, array=Array(1, job_count(sweep.levels)))
    spec = with_fields(spec, description)
    if not spec.executable and not spec.application:
        _check_only_stages(spec, application)
    _warn_of_unknown_schemes(spec, root, description)
    return spec


def _warn_of_unknown_schemes(spec: JobSpec, root: Element, description: Section) -> None:
    first_uses: dict[str, Element] = {}
    for uri in root.iter("{*}URI"):
        first_uses.setdefault(scheme_of((uri.text or "").strip()), uri)
    for scheme in sorted(transfer_schemes(spec) - SCHEMES):
        use = first_uses.get(scheme, description.element)
        description.reading.warn(use, f"no file can be transferred by the URI scheme {scheme}")


def _read_description(description: Section, application: Section) -> JobSpec:
    identification = description.section("JobIdentification")
    resources = description.section("Resources")
    for term in TOTALS:  # some documents have these in Application
        for leaf in application.all(term.name):
            if resources.leaves.setdefault(term.name, [leaf]) != [leaf]:
                raise invalid(leaf.element, "is in both Application and Resources")
    program = program_of(application)
    fields = read_application(application, program)
    cpus, hosts, parallel = allot(resources, program, fields["parallel"])
    fields["parallel"] = parallel
    fields["cpu_milliseconds"] = cpu_limit(resources, hosts, fields["cpu_milliseconds"])
    stagings = description.sections("DataStaging")
    return JobSpec(
        **fields,
        **read_resources(description, resources, hosts),
        **read_lifetime(description.section("LifeTime")),
        cpus=cpus,
        name=identification.value("JobName"),
        description=identification.value("Description"),
        annotations=identification.values("JobAnnotation"),
        projects=identification.values("JobProject"),
        transfers=tuple([read_staged_file(staging, index) for index, staging in enumerate(stagings)]),
        network=read_network(resources),
        fault_tolerance=read_fault_tolerance(description.section("JobFaultTolerance"), bool(resources.all("Network"))),
        delegation=bool(description.value("delegation")),
        open_session=bool(description.value("opensession")),
    )


def _check_only_stages(spec: JobSpec, application: Section) -> None:
    """A job may have no program, but not because we could not read the one that it has."""
    if application.ignored:
        raise unrecognised(application.ignored[0], "is not a kind of application that we know, and there is no other")
    if spec.arguments or spec.parallel or not spec.transfers:
        raise invalid(application.element, "is missing, and so is ApplicationName: nothing to run", "Executable")
