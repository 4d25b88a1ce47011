"""This computer and its operating system."""

import platform
import time
from collections.abc import Iterable, Mapping
from typing import Any

import psutil

from jsim_provider.cim.provider import Provider, Request
from jsim_provider.providers.base import HEALTHY, SYSTEM_CLASS, SYSTEM_NAME

_LINUX = 36  # OSType


class ComputerSystemProvider(Provider[str]):
    def rows(self, request: Request) -> Iterable[str]:
        return [SYSTEM_NAME]

    def columns(self) -> Mapping[str, Any]:
        return {
            "CreationClassName": SYSTEM_CLASS,
            "Name": SYSTEM_NAME,
            "NameFormat": "IP",
            "ElementName": SYSTEM_NAME,
            "Description": f"{platform.machine()}, {psutil.cpu_count()} CPUs",
            "EnabledState": 2,
            **HEALTHY,
        }


def _distribution() -> str:
    try:
        return platform.freedesktop_os_release()["PRETTY_NAME"]
    except OSError:
        return platform.system()


class OperatingSystemProvider(Provider[str]):
    def rows(self, request: Request) -> Iterable[str]:
        return [SYSTEM_NAME]

    def columns(self) -> Mapping[str, Any]:
        memory, swap = psutil.virtual_memory, psutil.swap_memory
        return {
            "CSCreationClassName": SYSTEM_CLASS,
            "CSName": SYSTEM_NAME,
            "CreationClassName": self.cim_class.name,
            "Name": platform.system(),
            "ElementName": _distribution(),
            "OSType": _LINUX,
            "Version": platform.release(),
            "EnabledState": 2,
            **HEALTHY,
            "LastBootUpTime": psutil.boot_time(),
            "LocalDateTime": lambda _: time.time(),
            "CurrentTimeZone": lambda _: time.localtime().tm_gmtoff // 60,
            "NumberOfUsers": lambda _: len(psutil.users()),
            "NumberOfProcesses": lambda _: len(psutil.pids()),
            # CIM counts memory in kilobytes.
            "TotalVisibleMemorySize": lambda _: memory().total // 1024,
            "FreePhysicalMemory": lambda _: memory().available // 1024,
            "TotalSwapSpaceSize": lambda _: swap().total // 1024,
            "FreeSpaceInPagingFiles": lambda _: swap().free // 1024,
            "TotalVirtualMemorySize": lambda _: (memory().total + swap().total) // 1024,
            "FreeVirtualMemory": lambda _: (memory().available + swap().free) // 1024,
        }
