"""SSH hosts, and other servers to forward to."""

import os
from typing import Literal
from urllib.parse import urlsplit

from msgspec import field

from jsim_provider.batch.confinement import Port
from jsim_provider.config.section import Duration, FilePath, Positive, Section


class SshAccount(Section, frozen=True):
    """Whom one owner's jobs log in as on an SSH host."""

    user: str | None = None  # the owner's own name if None
    key: FilePath | None = None  # the host's `key` if None


class SshHost(Section, frozen=True):
    """`[hosts.ssh.NAME]`: how to reach a host, and what it offers to jobs."""

    address: str | None = None  # the host's name if None
    port: Port = 22
    slots: Positive = 1
    key: FilePath | None = None
    known_hosts: FilePath = field(default_factory=lambda: os.path.expanduser("~/.ssh/known_hosts"))
    folder: str = ".jsim"
    accounts: dict[str, SshAccount] = field(default_factory=dict)  # by the owner of the job
    attributes: dict[str, bool | int | float | str] = field(default_factory=dict)
    volumes: tuple[str, ...] = ()
    scheduler: str | None = None


class ServerAccount(Section, frozen=True, kw_only=True):
    """The login that one owner's jobs are forwarded with."""

    user: str | None = None  # the owner's own name if None
    password_file: FilePath


class OtherServer(Section, frozen=True, kw_only=True):
    """`[hosts.servers.NAME]`: a server that a queue may forward its jobs to."""

    url: str
    protocol: Literal["cim-xml", "ws-jdml"] = "cim-xml"
    ca_file: FilePath | None = None
    accounts: dict[str, ServerAccount] = field(default_factory=dict)  # by the owner of the job
    volumes: tuple[str, ...] = ()
    scheduler: str | None = None

    def __post_init__(self) -> None:
        url = urlsplit(self.url)
        if url.scheme not in ("http", "https") or not url.hostname:
            raise ValueError("The url must be like https://host:5989")
        if "@" in self.url:
            raise ValueError("The url is shown to every user, so it can't hold a login; use `accounts`")

    @property
    def speaks_soap(self) -> bool:
        """Whether it is reached through WS-JDML."""
        return self.protocol == "ws-jdml"


class HostsConfig(Section, frozen=True):
    """`[hosts]`: the other machines that jobs may run on, by name."""

    ssh: dict[str, SshHost] = field(default_factory=dict)
    servers: dict[str, OtherServer] = field(default_factory=dict)
    give_up_after: Duration = Duration(300)
