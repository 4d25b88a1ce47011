"""Job documents: reading one, `jsim validate` and `jsim jsdl`."""

import os
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING

import click

from jsim_provider.cli.common import command, connect, json_option
from jsim_provider.cli.printing import counted_jobs, print_json, warn
from jsim_provider.cli.selecting import job_id_argument
from jsim_provider.errors import InvalidError, UnsupportedError
from jsim_provider.formats.printable import printable

if TYPE_CHECKING:
    from jsim_provider.languages.document import Document


def read_file(path: str) -> bytes:
    """Enough of it to tell that it is too large."""
    from jsim_provider.languages.document import LARGEST_DOCUMENT

    try:
        with click.open_file(path, "rb") as file:
            content: bytes = file.read(LARGEST_DOCUMENT + 1)
    except OSError as error:
        raise InvalidError(f"{path}: {error.strerror}") from None
    return content


def parse_file(path: str, content: bytes) -> "Document":
    """The JSDL or JDML document in `content`. Raises InvalidError, which names `path`."""
    from jsim_provider.batch.admission import check_spec
    from jsim_provider.languages.document import read_document

    try:
        document = read_document(content)
        with suppress(UnsupportedError):  # that is for a server to say
            check_spec(document.spec)
    except InvalidError as error:
        raise InvalidError(f"{path}: {error}") from None
    return document


def _parse_either(path: str, content: bytes) -> "Document":
    from jsim_provider.batch.spec import JobSpec
    from jsim_provider.languages.document import Document
    from jsim_provider.languages.sbatch.directives import is_script, read_directives
    from jsim_provider.languages.sbatch.job import Choices, with_directives

    if not is_script(content):
        return parse_file(path, content)
    named = JobSpec(executable=os.fsencode(path), script=content, working_directory=os.getcwdb())
    try:
        directives = read_directives(content, os.environ)
        spec = with_directives(named, directives, Choices(implicit_directory=True), datetime.now())
    except InvalidError as error:
        raise InvalidError(f"{path}: {error}") from None
    return Document("script", spec, tuple(directives.warnings))


@command()
@click.argument("file")
@json_option
def validate(file: str, as_json: bool) -> None:
    """Read a JSDL or JDML file or a Slurm script, with no server.

    Exits with 0, or with 2 and the line and cause. What this host could run does not matter.
    """
    from jsim_provider.batch.admission import check_without_host

    document = _parse_either(file, read_file(file))
    spec, warnings = document.spec, document.warnings
    try:
        check_without_host(spec)
    except InvalidError as error:
        raise InvalidError(f"{file}: {error}") from None
    except UnsupportedError as error:  # the document is sound, and another system may run it
        warnings = (*warnings, f"jsim would refuse this job: {error}")
    if not as_json:
        warn(file, warnings)
        return click.echo(f"{printable(file)}: valid {document.language}, {counted_jobs(document.count)}")
    facts = {
        "language": document.language,
        "count": document.count,
        "warnings": warnings,
        "name": spec.name,
        "executable": _text(spec.executable) or None,
        "application": spec.application and spec.application.name,
        "arguments": list(map(_text, spec.arguments)),
        "environment": dict(_text(entry).partition("=")[::2] for entry in spec.environment),
    }
    return print_json(facts)


def _text(word: bytes) -> str:
    """A document's words are UTF-8, whatever the locale."""
    return word.decode(errors="surrogateescape")


@command()
@job_id_argument
def jsdl(job_id: str) -> None:
    """Print a job or a whole array as JSDL, with its environment and any passwords."""
    click.echo(connect().export_jsdl(job_id).encode(), nl=False)
