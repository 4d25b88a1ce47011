"""The features that a job needs, by name, so that a backend can refuse those it lacks."""

from collections.abc import Iterator

from jsim_provider.batch.expansion import representative_texts, tokens_of
from jsim_provider.batch.spec import JobSpec
from jsim_provider.batch.transfers import scheme_of


def needed_features(spec: JobSpec) -> list[str]:
    """What any job of the spec needs beyond running a command. Empty for a plain one."""
    wanted = spec.requirements
    templated = spec.substitutions or (spec.sweep and any(tokens_of(spec.sweep)))
    in_cgroup = spec.fault_tolerance and spec.fault_tolerance.container == "cgroup"
    needs = {
        "script": spec.script is not None,
        "redirection": (spec.stdin, spec.stdout, spec.stderr) != (None, None, None),
        "rlimits": spec.rlimits,
        "PipeSizeLimit": any(limit.name == "PIPE" for limit in spec.rlimits),
        "ThreadCountLimit": any(limit.name == "THREADS" for limit in spec.rlimits) and not in_cgroup,
        "SPMD": spec.parallel,
        "multiple hosts": spec.host_count > 1,
        "requirements": wanted and wanted.rules_out_hosts,
        "staging": spec.transfers,
        "FileSweep": templated,
        "Network": spec.network is not None,
        "JobFaultTolerance": spec.fault_tolerance,
        "delegation": spec.delegation,
        "opensession": spec.open_session,
        "inout": spec.inout,
        "x11": spec.x11,
    }
    names = [name for name, needed in needs.items() if needed]
    return names + [f"transfer:{scheme}" for scheme in sorted(transfer_schemes(spec))]


def has_sandbox(spec: JobSpec) -> bool:
    """Of one job with the site's names resolved. A plain command has none, nor has a job with a folder of its own."""
    if spec.working_directory is None:
        return bool(spec.transfers or spec.substitutions)
    return not spec.working_directory.startswith(b"/")


def is_staged(spec: JobSpec) -> bool:
    return bool(spec.transfers or spec.substitutions) or has_sandbox(spec)


def transfer_schemes(spec: JobSpec) -> set[str]:
    return set(map(scheme_of, _uris(spec)))


def _uris(spec: JobSpec) -> Iterator[str]:
    for file in spec.transfers:
        yield from file.sources + file.targets
    if spec.sweep:
        for index, place in enumerate(spec.sweep.places):
            if place.type == "URI":
                yield from representative_texts(spec.sweep, index)
