"""docs/reference/limits.md says what the code does."""

import pkgutil
import re
from operator import attrgetter

from jsim_provider.config import Config
from jsim_provider.soap.wsdl import SCHEMA
from support import ROOT

UNITS = {"": 1, "s": 1, "h": 3600, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}
# In the table's order, for the rows without a setting. A number is libxml2's own, which test_refusals.py tries.
CONSTANTS = {
    "HTTP": [
        "server.exchange:SLOWEST_BYTES_A_SECOND",
        "server.protocol:MAX_HEAD_BYTES",
        "server.protocol:MAX_PIPELINED",
    ],
    "Logins": [
        "server.throttle:FREE_FAILURES LONGEST_PAUSE_SECONDS FORGET_AFTER_SECONDS MAX_WAITING",
        "formats.proxy_certificates:MAX_CERTIFICATES",
        "staging.delegated_proxies:MAX_CHAIN_BYTES",
    ],
    "XML": [256, "formats.safe_xml:MAX_MARKUP", 10_000_000],
    "CIM-XML": [
        "server.cimom:MAX_REQUEST_BYTES",
        "repository.storage:MAX_BYTES",
        "cim.declaring:MAX_NAME_LENGTH",
        "cim.limits:MAX_OPEN_A_USER DEFAULT_TIMEOUT_SECONDS MAX_TIMEOUT_SECONDS",
        "providers.jobs:MAX_WAIT_SECONDS",
        "engine.output:MAX_READ_BYTES",
        "engine.maintenance:MAX_AUDIT_ENTRIES",
        "providers.controlling:_MAX_CONTROLLED",
        "cimxml.cache:CACHE_BYTES",
    ],
    "Queries": [
        "cim.query.parser:MAX_LENGTH MAX_NESTING MAX_PATTERNS",
        "cim.query.patterns:MAX_PATTERN_ITEMS",
        "cim.query.parser:MAX_ITEMS_OF_PATTERNS",
        "cim.query.patterns:MAX_GROUP_NESTING",
        "cim.query.cpu_budget:MAX_ROW_MILLISECONDS",
        "cim.query.matchers:MAX_MATCH_STEPS",
    ],
    "Jobs": [
        "batch.admission:MAX_ARRAY_JOBS MAX_ARRAY_STRETCHES",
        "options.limits:MAX_LINES MAX_LINE_BYTES",
        "batch.each_line:MAX_ARGUMENTS MAX_PLACEHOLDERS",
        "batch.admission:MAX_STRING_BYTES MAX_COMMAND_BYTES MAX_JOB_NAME_LENGTH",
        "engine.submitting:MAX_REQUEST_ID_LENGTH",
        "formats.units:MAX_CPU_MILLISECONDS",
        "batch.admission:MIN_MEMORY_BYTES",
        "options.limits:MAX_RETRIES MAX_DEPENDENCIES MAX_WINDOWS MAX_REQUEUES MAX_MAIL_ADDRESSES",
        "batch.mail:MAX_JOBS_THAT_MAIL",
        "batch.admission:MAX_NETWORK_COMBINATIONS",
        "backends.forward.route:MAX_HOPS",
        "server.terminal:MAX_LINES_A_USER",
        "batch.steps:MAX_STEPS",
        "slurm.step_plan:MAX_TASKS",
        "options.limits:MAX_RESTARTED_ATTEMPTS",
    ],
    "Queues": ["engine.queues:MAX_QUEUES", "batch.queue:MAX_NAME_LENGTH"],
    "Recurring": ["engine.recurring:MAX_RECURRENCES_A_USER", "batch.schedule:MAX_CRON_LENGTH"],
    "Documents": [
        "languages.document:LARGEST_DOCUMENT",
        "languages.reading:MOST_WARNINGS",
        "languages.limits:MAX_ANCHORS MAX_REQUIREMENTS_BYTES",
        "batch.classad:LONGEST_PATTERN",
        "languages.jdml.expressions:DEEPEST_EXPRESSION",
        "batch.classad:LONGEST_STRING",
        "options.limits:MAX_SCRIPT_BYTES",
        "languages.sbatch.directives:MAX_DIRECTIVE_BYTES",
        "languages.sbatch.values:MAX_HOST_NAMES",
        "languages.sbatch.hosts:MAX_CONSTRAINT_WORDS",
    ],
    "Sweeps": [
        "languages.jsdl.sweep:MOST_PARAMETERS MOST_CHECKS",
        "languages.jsdl.sweep_match:LONGEST_MATCH MOST_SEARCHED DEEPEST_SEARCHED SEARCH_SECONDS",
    ],
    "Files": [
        "batch.admission:MAX_STAGED_FILES",
        "staging.uploads:UNCLAIMED_SECONDS",
        "staging.listing:MAX_LISTED",
        "staging.stager:MAX_TEMPLATE_BYTES",
    ],
    "SOAP": [
        "soap.messages:MAX_ENVELOPE_BYTES",
        "soap.memory_budget:MAX_UNAUTHENTICATED_BYTES",
        "soap.mime:MAX_HEAD_BYTES MAX_HEAD_LINES",
        int(re.search(r'name="inputFile"[^>]*maxOccurs="(\d+)"', SCHEMA)[1]),
        "soap.signatures:MAX_REFERENCES MAX_CERTIFICATES MAX_PATH_BYTES",
        "soap.security:MAX_AGE_SECONDS CLOCK_SKEW_SECONDS",
    ],
    "Subscriptions": [
        "engine.delivery.posting:MAX_URL_LENGTH",
        "indications.providers:MAX_TEXT_LENGTH",
        "engine.delivery.posting:MAX_REPLY_BYTES",
    ],
    "Console": [
        "web.visit:MAX_FORM_BYTES _MAX_FIELDS",
        "web.sessions:MAX_A_USER IDLE_SECONDS PASSWORD_SECONDS LINK_SECONDS",
    ],
}


def rows():
    """The area, the setting and the values of each."""
    lines = [line for line in (ROOT / "docs/reference/limits.md").read_text().splitlines() if line.startswith("| ")]
    for area, _, values, setting, _ in (map(str.strip, line.split("|")[1:-1]) for line in lines[1:]):
        amounts = (value.strip().partition(" ") for value in values.split(";"))
        yield area, setting.strip("`"), [int(number.replace(",", "")) * UNITS[unit] for number, _, unit in amounts]


def values_of(source):
    if isinstance(source, int):
        return [source]
    module, _, names = source.partition(":")
    return [pkgutil.resolve_name(f"jsim_provider.{module}:{name}") for name in names.split()]


def test_fixed_limits_are_the_codes_constants():
    stated = {}
    for area, setting, values in rows():
        stated.setdefault(area, []).extend([] if setting else values)
    assert stated == {
        area: [value for source in sources for value in values_of(source)] for area, sources in CONSTANTS.items()
    }


def test_settings_show_their_defaults():
    stated = {setting: values for _, setting, values in rows() if setting}
    assert "server.client_timeout" in stated
    assert stated == {setting: [attrgetter(setting)(Config())] for setting in stated}
