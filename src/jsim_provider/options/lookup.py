"""The table of options, in the forms in which its readers need it."""

from typing import get_args

from jsim_provider.options.declaration import Backends, Option
from jsim_provider.options.table import ARGUMENTS, EXECUTABLE, JobOptions, RunOptions


def _by_keyword(table: type) -> dict[str, Option]:
    options = {}
    for keyword, annotation in table.__annotations__.items():
        _python_type, option = get_args(annotation)
        options[keyword] = option
    return options


# By the client's keyword, in the table's order.
OPTIONS = _by_keyword(JobOptions)
RUN_OPTIONS = _by_keyword(RunOptions)
SINGLE_JOB_OPTIONS = {keyword: option for keyword, option in OPTIONS.items() if keyword not in RUN_OPTIONS}
CHANGEABLE_OPTIONS = {keyword: option for keyword, option in OPTIONS.items() if option.is_changeable}
DETAILS = {keyword: option for keyword, option in OPTIONS.items() if option.detail}
RUNNER_OPTIONS = {keyword: option for keyword, option in OPTIONS.items() if option.is_for_runner}

# All that a JobSpec keeps, the command included.
SPEC_OPTIONS = (EXECUTABLE, ARGUMENTS, *(option for option in OPTIONS.values() if option.field))


def features_offered_by(backends: Backends) -> frozenset[str]:
    """The names of the options' features that these backends of ours offer."""
    features = (option.feature for option in SPEC_OPTIONS if option.feature)
    return frozenset(feature.name for feature in features if backends in feature.offered_by)
