"""The schema, and other people's providers."""

from jsim_provider.config.section import Section


class CimConfig(Section, frozen=True):
    pass
