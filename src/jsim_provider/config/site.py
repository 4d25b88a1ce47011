"""The site's applications, launchers and file systems."""

from jsim_provider.config.section import Section


class SiteConfig(Section, frozen=True):
    pass
