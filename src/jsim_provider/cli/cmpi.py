"""`jsim cmpi build`."""

import importlib.util
import re
from pathlib import Path

import click

from jsim_provider.cli.common import chosen_config, command
from jsim_provider.errors import InvalidError, RefusedError

_NAMESPACE = re.compile(r"\w+(/\w+)*", re.ASCII)
_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.group()
def cmpi() -> None:
    """Serve jsim's classes from OpenPegasus or sfcb."""


@command(parent=cmpi)
@click.option("--headers", type=_FOLDER, required=True, help="The folder of the server's cmpift.h.")
@click.option("--output", type=_FOLDER, default="jsim-cmpi", show_default=True, help="Where the files go.")
@click.option(
    "--login",
    "login_folder",
    type=_FOLDER,
    default="/etc/jsim-cmpi",
    show_default=True,
    help="The state folder in which `jsim login` saves the gateway's token.",
)
@click.option("--namespace", default="root/jsim", show_default=True, help="The server's namespace for the classes.")
@click.option(
    "--config",
    "config_file",
    type=click.Path(path_type=Path),
    help="The configuration whose schema and providers count. Default: the state folder's.",
)
def build(headers: Path, output: Path, login_folder: Path, namespace: str, config_file: Path | None) -> None:
    """Make the CMPI library, with the classes and each server's registration. It needs a C compiler."""
    from jsim_provider.cmpi.building import compile_library
    from jsim_provider.cmpi.names import LIBRARY
    from jsim_provider.cmpi.registration import registration_files

    if not _NAMESPACE.fullmatch(namespace):
        raise InvalidError(f"{namespace!r} is not the name of a namespace, such as root/jsim")
    if importlib.util.find_spec("cffi") is None:
        raise RefusedError("To build the provider, install jsim with the extra `cmpi`")
    files = registration_files(chosen_config(config_file).cim, namespace)
    output.mkdir(parents=True, exist_ok=True)
    library = output / f"lib{LIBRARY}.so"
    compile_library(library, headers, login_folder.absolute(), namespace)
    click.echo(library)
    for name, content in files.items():
        (output / name).write_text(content, encoding="utf-8")
        click.echo(output / name)
