"""The schema, and other people's providers."""

from jsim_provider.config.section import FilePath, Section


class CimConfig(Section, frozen=True):
    """`[cim]`: what to compile and register beside the built-in classes and providers."""

    providers: tuple[FilePath, ...] = ()  # registration files
    schema: FilePath | None = None  # a folder with DMTF's MOF files, to use in place of our base classes
