"""Firewalls, containers and checkpoints."""

from jsim_provider.config.section import Section


class ConfinementConfig(Section, frozen=True):
    pass
