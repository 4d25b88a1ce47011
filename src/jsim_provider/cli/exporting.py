"""The model in each representation. No server is needed."""

from pathlib import Path

import click

from jsim_provider.cli.common import command, options, state_folder

_model_options = options(
    click.option(
        "--config",
        "config_file",
        type=click.Path(path_type=Path),
        help="The configuration whose schema and providers count. Default: the state folder's.",
    ),
    click.option("--without-base", is_flag=True, help="Leave out DMTF's qualifiers and base classes."),
)


@click.group()
def export() -> None:
    """Print the model as MOF or as CIM-XML."""


def _print_model(as_xml: bool, config_file: Path | None, without_base: bool) -> None:
    from jsim_provider.cim.mof import as_mof
    from jsim_provider.cimxml.classes import declarations_xml
    from jsim_provider.config import folder_config, load_config
    from jsim_provider.providers.assembly import base_class_names, configured_schema

    config = load_config(config_file) if config_file else folder_config(state_folder())
    schema = configured_schema(config.cim)
    left_out = set(base_class_names()) if without_base else set()
    classes = [each for each in schema.in_dependency_order() if each.name not in left_out]
    qualifiers = [] if without_base else list(schema.qualifiers.values())
    click.echo((declarations_xml(qualifiers, classes) if as_xml else as_mof(schema, qualifiers, classes)).encode())


@command(parent=export)
@_model_options
def mof(config_file: Path | None, without_base: bool) -> None:
    """Print the qualifiers and classes as one MOF file."""
    _print_model(False, config_file, without_base)


@command(parent=export)
@_model_options
def cimxml(config_file: Path | None, without_base: bool) -> None:
    """Print the qualifiers and classes as a CIM-XML declaration."""
    _print_model(True, config_file, without_base)
