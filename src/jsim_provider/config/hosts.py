"""SSH hosts, and other servers to forward to."""

from jsim_provider.config.section import Section


class HostsConfig(Section, frozen=True):
    pass
