"""The features that a job needs, by name, so that a backend can refuse those it lacks."""

from collections.abc import Iterator
from operator import attrgetter

from jsim_provider.batch.expansion import representative_texts, tokens_of
from jsim_provider.batch.option_values import BLANK
from jsim_provider.batch.site import is_plain
from jsim_provider.batch.slurm_terms import NEEDS_CLUSTER
from jsim_provider.batch.spec import JobSpec
from jsim_provider.batch.transfers import scheme_of
from jsim_provider.options.lookup import SPEC_OPTIONS
from jsim_provider.options.table import REDIRECTION

_WITH_FEATURES = [
    (option.spec_field, getattr(BLANK, option.spec_field), option.feature.name, option)
    for option in SPEC_OPTIONS
    if option.feature
]
_values_with_features = attrgetter(*(field for field, *_ in _WITH_FEATURES))
_DEFAULTS_WITH_FEATURES = _values_with_features(BLANK)


def needed_features(spec: JobSpec) -> list[str]:
    """What any job of the spec needs beyond running a command. Empty for a plain one."""
    transfers = [f"transfer:{scheme}" for scheme in sorted(transfer_schemes(spec))]
    return [*_features_of_documents(spec), *_features_of_options(spec), *transfers]


def _features_of_options(spec: JobSpec) -> list[str]:
    if _values_with_features(spec) == _DEFAULTS_WITH_FEATURES:  # as for most jobs
        return []
    names = []
    for field, default, name, option in _WITH_FEATURES:
        value = getattr(spec, field)
        if value == default or (option.zero_is_unlimited and value == 0):
            continue
        if name not in names:
            names.append(name)
    return names


def _features_of_documents(spec: JobSpec) -> list[str]:
    """For what only a job file or a script can ask."""
    wanted = spec.requirements
    templated = spec.substitutions or (spec.sweep and any(tokens_of(spec.sweep)))
    in_cgroup = spec.fault_tolerance and spec.fault_tolerance.container == "cgroup"
    needs = {
        "script": spec.script is not None,
        REDIRECTION.name: spec.stdin is not None and spec.stdout is None and spec.stderr is None,  # those are options
        "rlimits": spec.rlimits,
        "PipeSizeLimit": any(limit.name == "PIPE" for limit in spec.rlimits),
        "ThreadCountLimit": any(limit.name == "THREADS" for limit in spec.rlimits) and not in_cgroup,
        "SPMD": spec.parallel,
        "multiple hosts": spec.host_count > 1,
        "requirements": wanted and wanted.rules_out_hosts,
        NEEDS_CLUSTER: spec.slurm and spec.slurm.needs_cluster,
        "staging": spec.transfers,
        "FileSweep": templated,
    }
    return [name for name, needed in needs.items() if needed]


def has_sandbox(spec: JobSpec) -> bool:
    """Of one job with the site's names resolved. A plain command has none, nor has a job with a folder of its own."""
    if spec.working_directory is None:
        return bool(spec.transfers or spec.substitutions)
    return not spec.working_directory.startswith(b"/")


def is_staged(spec: JobSpec) -> bool:
    """Whether anything is done with files before or after the program runs."""
    return bool(spec.transfers or spec.substitutions) or has_sandbox(spec)


def is_uniform(spec: JobSpec) -> bool:
    """Whether an array's jobs differ only in ID and index, with nothing to look up, add or stage for each."""
    if spec.lines or spec.delegation or (spec.slurm and spec.slurm.first_identity):
        return False
    return is_plain(spec) and not is_staged(spec)


def transfer_schemes(spec: JobSpec) -> set[str]:
    """The URI schemes of all the job's sources and targets."""
    return set(map(scheme_of, _uris(spec)))


def _uris(spec: JobSpec) -> Iterator[str]:
    for file in spec.transfers:
        yield from file.sources + file.targets
    if spec.sweep:
        for index, place in enumerate(spec.sweep.places):
            if place.type == "URI":
                yield from representative_texts(spec.sweep, index)
