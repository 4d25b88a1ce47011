"""The site's applications, launchers and file systems, and what it says of this host."""

from typing import Annotated

from msgspec import Meta, field

from jsim_provider.batch.site import SiteApplication
from jsim_provider.config.section import AbsolutePath, Positive, Section


class SiteConfig(Section, frozen=True):
    """`[site]`: what a job description may ask for by name."""

    applications: tuple[SiteApplication, ...] = ()
    launchers: dict[str, Annotated[tuple[str, ...], Meta(min_length=1)]] = field(default_factory=dict)
    mount_points: dict[str, AbsolutePath] = field(default_factory=dict)
    bandwidth: Positive | None = None  # bits a second, for a host whose interfaces don't tell
    attributes: dict[str, bool | int | float | str] = field(default_factory=dict)

    @property
    def file_systems(self) -> dict[str, str]:
        """With JSDL's well-known names, apart from HOME, which is each owner's."""
        return {"ROOT": "/", "TMP": "/tmp"} | self.mount_points
