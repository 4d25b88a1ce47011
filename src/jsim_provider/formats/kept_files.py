"""How a job's files are described to whoever fetches them."""

from typing import Literal

from msgspec import Struct

# JSDL's CreationFlag: what to do when the file exists.
Creation = Literal["overwrite", "append", "dontOverwrite"]


class KeptFile(Struct, frozen=True):
    """A file that the client can fetch."""

    name: str
    size: int
    is_input: bool
    is_executable: bool
    save_as: str
    creation: Creation
