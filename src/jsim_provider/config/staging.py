"""File transfers."""

from jsim_provider.config.section import Section


class StagingConfig(Section, frozen=True):
    pass
