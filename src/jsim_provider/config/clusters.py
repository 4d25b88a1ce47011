"""Slurm and HTCondor."""

from jsim_provider.config.section import Section


class ClustersConfig(Section, frozen=True):
    pass
