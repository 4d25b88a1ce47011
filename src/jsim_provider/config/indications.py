"""Who may subscribe, and how deliveries are retried."""

from jsim_provider.config.section import Section


class IndicationsConfig(Section, frozen=True):
    pass
