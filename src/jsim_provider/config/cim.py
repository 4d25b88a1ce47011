"""The schema, and other people's providers."""

from jsim_provider.config.section import Section


class CimConfig(Section, frozen=True):
    providers: tuple[str, ...] = ()  # registration files
    schema: str | None = None  # a folder with DMTF's MOF files, to use in place of our base classes

    def __post_init__(self) -> None:
        for path in (*self.providers, self.schema):
            if path is not None and not path.startswith("/"):
                raise ValueError(f"{path!r} is not an absolute path")
