"""What the sections of the configuration are made of."""

from typing import Annotated

from msgspec import Meta, Struct

AbsolutePath = Annotated[str, Meta(pattern="^/")]
# `load_config` makes these absolute. A program without a slash is looked for in PATH.
FilePath = Annotated[str, Meta(extra={"path": "file"})]
Program = Annotated[str, Meta(extra={"path": "program"})]
Positive = Annotated[int, Meta(ge=1)]


class Duration(float):
    """Seconds, written as a number or like "90s"."""


class Size(int):
    """Bytes, written as a number or like "4G"."""


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of the file. An unknown key is refused; further checks raise ValueError in `__post_init__`."""

    def require_above_zero(self, *names: str) -> None:
        """Raise ValueError, naming the setting, if one of these is zero or less."""
        for name in names:
            if getattr(self, name) <= 0:
                raise ValueError(f"`{name}` must be more than 0")
