"""The object manager, with the schema and the providers that are registered."""

from jsim_provider.cim.broker import Broker
from jsim_provider.cim.registration import load_schema, register
from jsim_provider.providers.base import Services
from jsim_provider.shipped import DATA


def assemble(services: Services) -> Broker:
    registrations = sorted((DATA / "providers").glob("*.toml"))
    broker = Broker(load_schema([DATA / "mof/qualifiers.mof", DATA / "mof/base.mof"], registrations))
    register(broker, registrations, services)
    return broker
