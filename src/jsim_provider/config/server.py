"""Where and how the server listens."""

from typing import Annotated

from msgspec import Meta

from jsim_provider.config.section import Section


class ServerConfig(Section, frozen=True):
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 5988
