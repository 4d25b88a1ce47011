"""Submissions that involve the user's files: a job document, a Slurm script, or inputs."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import click

from jsim_provider.batch.expansion import client_files
from jsim_provider.cli.documents import parse_file, read_file, transfer_bar
from jsim_provider.cli.parameters import job_settings
from jsim_provider.client import Client, Submitted
from jsim_provider.errors import InvalidError
from jsim_provider.staging.places import names_below


def request_with_files(
    words: tuple[str, ...], file: str | None, inputs: tuple[str, ...], typed: dict[str, Any]
) -> Callable[[Client], Submitted]:
    uploads, named = _inputs(inputs), dict[str, str]()
    content = read_file(file) if file else b""
    submit: Callable[..., Submitted]
    if file and not content.startswith(b"#!"):
        if words:
            raise click.UsageError("A job document takes no command")
        # Only what was typed is added: a document means the same from any shell and folder.
        settings = job_settings(typed, is_new=False, inherits=False)
        for name, is_needed in client_files(parse_file(file, content).spec).items():
            path = os.path.join(os.path.dirname(file), name)
            path = path if os.path.exists(path) else name
            if name not in uploads and (is_needed or os.path.exists(path)):
                named[name] = path
        submit = partial(Client.submit_document, document=content, files=named)
    else:
        settings = job_settings(typed)
        if uploads and not typed["cwd"]:
            del settings["working_directory"]
            settings["environment"].pop("PWD", None)
        submit = partial(Client.submit, command=[os.path.abspath(file), *words] if file else words)

    def request(client: Client) -> Submitted:
        paths = filter(os.path.exists, [*uploads.values(), *named.values()])
        with transfer_bar("Uploading", sum(map(os.path.getsize, paths))) as moved:
            return submit(client, inputs=uploads, moved=moved, **settings)

    return request


def _inputs(paths: tuple[str, ...]) -> dict[str, str]:
    """Each goes by the last part of its path, as with `cp`."""
    found: dict[str, str] = {}
    for path in paths:
        top = os.path.basename(os.path.abspath(path))
        below = (
            {f"{top}/{name}": f"{path}/{name}" for name in names_below(path)} if os.path.isdir(path) else {top: path}
        )
        for name, source in below.items():
            if found.setdefault(name, source) != source:
                raise InvalidError(f"Two inputs would both be called {name}")
    return found
