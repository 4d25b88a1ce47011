"""The directory that is kept in step."""

from jsim_provider.config.section import Section


class LdapConfig(Section, frozen=True):
    pass
