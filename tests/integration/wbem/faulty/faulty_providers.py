"""Providers with the faults that a stranger's might have."""

import sys
from datetime import UTC, datetime

from jsim_provider.cim.provider import MethodProvider, Provider

GOOD = {
    "Small": 255,
    "Flag": False,
    "Text": "\x01",
    "Words": ("a",),
    "Time": datetime(2020, 1, 2, tzinfo=UTC),
    "Ratio": 1,
}
BAD = {
    "too large": {"Small": 256},
    "text for a number": {"Small": "1"},
    "text for a boolean": {"Flag": "no"},
    "bytes for text": {"Text": b"x"},
    "text for an array": {"Words": "abc"},
    "NULL in an array": {"Words": [None]},
    "text for a time": {"Time": "today"},
}


class Values(Provider):
    def rows(self, request):
        return [{"Name": name, **GOOD, **changes} for name, changes in {"good": {}, **BAD}.items()]


class Raising(Provider):
    def rows(self, request):
        raise RuntimeError("a secret")


class Long(Provider):
    """Fails when much has been sent."""

    def rows(self, request):
        return range(5000)

    def columns(self):
        return {"Number": int, "Text": lambda number: "x" * (100 if number < 4000 else 1 // 0)}


class Methods(MethodProvider):
    def methods(self):
        return {"Misbehave": self.misbehave}

    async def misbehave(self, request, target, arguments):
        if arguments["How"] == "exit":
            sys.exit(1)
        return {
            "not": {"ReturnValue": 7, "Words": [target.row["Name"]]},
            "result": {"ReturnValue": -1},
            "output": {"Words": "abc"},
            "name": {"Nope": 1},
            "shape": 5,
        }[arguments["How"]]


class Rebooting(MethodProvider):
    def methods(self):
        return {"Reboot": self.decline}

    async def decline(self, request, target, arguments):
        return {"ReturnValue": len(target.provider.read(target.row, "Name"))}
