"""Asking HTCondor's commands for ClassAds."""

import asyncio
from contextlib import suppress
from typing import TypeVar

import msgspec

from jsim_provider.backends.cluster.tools import ToolError, Tools
from jsim_provider.config import Config

HTCONDOR = "htcondor"  # the name of the backend, and of the one queue that a watched pool has


class Ad(msgspec.Struct, rename="pascal"):
    """A subclass names the attributes to ask for."""


_Kind = TypeVar("_Kind", bound=Ad)


def condor_tools(config: Config) -> Tools:
    """HTCondor's commands, from the folder and with the settings that the site has configured."""
    return Tools(config.clusters.htcondor, "CONDOR_CONFIG", passed_on=r"_(CONDOR|condor)_(?!INHERIT|PRIVATE_).*")


async def read_ads(tools: Tools, kind: type[_Kind], *command: str) -> list[_Kind]:
    """Those that the command lists."""
    printed = await tools.run([*command, "-json", "-attributes", ",".join(kind.__struct_encode_fields__)])
    try:
        return await asyncio.to_thread(_decoded, printed, kind)
    except msgspec.DecodeError as error:
        raise ToolError(f"The answer of {command[0]} can't be read: {error}") from error


def _decoded(printed: str, kind: type[_Kind]) -> list[_Kind]:
    ads = []
    for text in msgspec.json.decode(printed.strip() or "[]", type=list[msgspec.Raw]):
        with suppress(msgspec.ValidationError):  # an owner can edit an ad, which must not hide the others
            ads.append(msgspec.json.decode(text, type=kind))
    return ads
