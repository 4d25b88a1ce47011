"""The model in each representation. Only its instances need a server."""

from contextlib import closing
from pathlib import Path

import click

from jsim_provider.cli.common import chosen_config, command, options, state_folder
from jsim_provider.cli.printing import print_when_whole

_config_option = click.option(
    "--config",
    "config_file",
    type=click.Path(path_type=Path),
    help="The configuration whose schema and providers count. Default: the state folder's.",
)
_model_options = options(
    _config_option, click.option("--without-base", is_flag=True, help="Leave out DMTF's qualifiers and base classes.")
)


@click.group()
def export() -> None:
    """Print the model as MOF, as CIM-XML or for LDAP."""


def _print_model(config_file: Path | None, without_base: bool, *, as_xml: bool) -> None:
    from jsim_provider.cim.mof import as_mof
    from jsim_provider.cimxml.classes import declarations_xml
    from jsim_provider.providers.assembly import base_class_names, configured_schema

    schema = configured_schema(chosen_config(config_file).cim)
    classes = list(schema.in_dependency_order())
    qualifiers = list(schema.qualifiers.values())
    if without_base:
        base = set(base_class_names())
        classes = [each for each in classes if each.name not in base]
        qualifiers = []
    if as_xml:
        text = declarations_xml(qualifiers, classes)
    else:
        text = as_mof(schema, qualifiers, classes)
    click.echo(text.encode())


@command(parent=export)
@_model_options
def mof(config_file: Path | None, without_base: bool) -> None:
    """Print the qualifiers and classes as one MOF file."""
    _print_model(config_file, without_base, as_xml=False)


@command(parent=export)
@_model_options
def cimxml(config_file: Path | None, without_base: bool) -> None:
    """Print the qualifiers and classes as a CIM-XML declaration."""
    _print_model(config_file, without_base, as_xml=True)


@command("ldap-schema", parent=export)
@_config_option
@click.option(
    "--format",
    "form",
    type=click.Choice(["ldif", "conf"]),
    default="ldif",
    help="An entry for cn=config (the default), or a file to include in slapd.conf.",
)
def ldap_schema(config_file: Path | None, form: str) -> None:
    """Print the classes as an LDAP schema, with OIDs under the setting ldap.oid_arc."""
    from jsim_provider.ldap.schema import as_config_entry, as_slapd_conf
    from jsim_provider.providers.assembly import configured_schema

    config = chosen_config(config_file)
    write = {"ldif": as_config_entry, "conf": as_slapd_conf}[form]
    click.echo(write(configured_schema(config.cim), config.ldap.oid_arc), nl=False)


@command(parent=export)
@click.option("--base", metavar="DN", help="The entry to put them under. Default: ldap.base, or dc=example,dc=org.")
def ldif(base: str | None) -> None:
    """Print the server's instances and associations as LDIF, as a viewer sees them."""
    from jsim_provider.client.connection import find_address
    from jsim_provider.client.ldif import LdifConnection

    with closing(LdifConnection(find_address(state_folder()))) as connection:
        print_when_whole(connection.ldif(base))
