"""Submissions that involve the user's files: a job document, a Slurm script, or inputs."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import unquote

import click

from jsim_provider.batch.expansion import client_files
from jsim_provider.cli.documents import parse_file, read_file
from jsim_provider.cli.job_options import job_settings
from jsim_provider.cli.transfers import transfer_bar
from jsim_provider.client import Client, Submitted
from jsim_provider.errors import InvalidError
from jsim_provider.host.files import names_below
from jsim_provider.languages.sbatch.directives import is_script
from jsim_provider.options.limits import check_script_size


def request_with_files(
    words: tuple[str, ...], file: str | None, inputs: tuple[str, ...], typed: dict[str, Any]
) -> Callable[..., Submitted]:
    """Read and check the files now. Gives the function that uploads them and submits, once there is a client."""
    uploads = _inputs(inputs)
    named: dict[str, str] = {}
    content = b""
    if file:
        content = read_file(file)
    submit: Callable[..., Submitted]
    if file and not is_script(content):
        if words:
            raise click.UsageError("A job document takes no command")
        # A document takes neither the environment nor the folder of this shell.
        settings = job_settings(typed, is_new=False) | {"inherited_environment": None}
        named = _files_named_by(file, content, uploads)
        submit = partial(Client.submit_document, document=content, files=named)
    else:
        settings = job_settings(typed)
        if uploads and not typed["working_directory"]:
            del settings["working_directory"]
            settings["environment"].pop("PWD", None)
        submit = partial(Client.submit, command=words)
        if file:
            check_script_size(content)
            submit = partial(Client.submit, command=[_script_name(file), *words], script=content)

    def request(client: Client, **more: Any) -> Submitted:
        paths = filter(os.path.exists, [*uploads.values(), *named.values()])
        with transfer_bar("Uploading", sum(map(os.path.getsize, paths))) as moved:
            return submit(client, inputs=uploads, moved=moved, **settings, **more)

    return request


def _files_named_by(file: str, content: bytes, uploads: dict[str, str]) -> dict[str, str]:
    """The paths of the client's files that a document names, apart from those that --input gives."""
    named = {}
    for name, is_needed in client_files(parse_file(file, content).spec).items():
        path = _client_file(os.path.dirname(file), name)
        if name in uploads or not (is_needed or os.path.exists(path)):
            continue
        if os.path.isdir(path):
            raise InvalidError(f"{file}: {name} is a folder; name its files, or give it with --input instead")
        named[name] = path
    return named


def _script_name(file: str) -> str:
    if file == "-" or not os.path.isfile(file):  # a pipe has no name worth showing
        return "script"
    return os.path.abspath(file)


def _client_file(folder: str, name: str) -> str:
    """A name is a file's own, or a URI in which a space is %20."""
    paths = (os.path.join(base, each) for each in (name, unquote(name)) for base in (folder, ""))
    return next(filter(os.path.exists, paths), name)


def _inputs(paths: tuple[str, ...]) -> dict[str, str]:
    """Each goes by the last part of its path, as with `cp`."""
    found: dict[str, str] = {}
    for path in paths:
        top = os.path.basename(os.path.abspath(path))
        if os.path.isdir(path):
            below = _folder(path, top)
        else:
            below = {top: path}
        for name, source in below.items():
            if found.setdefault(name, source) != source:
                raise InvalidError(f"Two inputs would both be called {name}")
    return found


def _folder(path: str, top: str) -> dict[str, str]:
    try:
        below = {f"{top}/{name}": os.path.join(path, name) for name in names_below(path)}
    except OSError as error:
        raise InvalidError(f"{error.filename}: {error.strerror}") from None
    if not below:  # with nothing to upload, the job would get no sandbox and run here
        raise InvalidError(f"{path}: The folder holds no file")
    for source in below.values():
        if os.path.isdir(source):
            raise InvalidError(f"{source}: A link to a folder is followed only when --input names it")
    return below
