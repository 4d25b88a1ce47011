"""Credentials for jobs that submit jobs. What one opens is decided in `access`.

A credential is computed from the attempt, so nothing is stored, and it holds for as long as that attempt runs.
"""

import hmac
import os
import re
import tempfile
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from jsim_provider.batch.features import transfer_schemes
from jsim_provider.batch.job import STARTED, Job
from jsim_provider.batch.network import job_rules
from jsim_provider.batch.spec import JobSpec
from jsim_provider.engine.access import Delegation
from jsim_provider.engine.core import Core
from jsim_provider.errors import DeniedError, RefusedError
from jsim_provider.host.unix_users import own_name, unix_user
from jsim_provider.staging.delegated_proxies import PROXY_VARIABLE

_TOKEN = re.compile(r"jsim_job_([0-9]{1,15})_[0-9a-f]{48}")


def as_child(spec: JobSpec, parent: Job, core: Core) -> JobSpec:
    """A job must not get round its firewall by having another job, or that one's staging, connect for it."""
    allowed = job_rules(parent.spec.network, core.system.queue(parent.queue))
    if allowed is None:
        return spec
    if transfer_schemes(spec) - {"client", "file"}:
        raise DeniedError(f"Job {parent.id} has a firewall, so its children may not stage files over the network")
    if any(rule not in allowed for rule in spec.network or ()):
        raise DeniedError(f"A child of job {parent.id} may have only Network rules that job {parent.id} has")
    if spec.network is None:
        return replace(spec, network=allowed)
    return spec


class JobCredentials:
    """Issues and checks the tokens of started jobs."""

    def __init__(self, core: Core, secret: str) -> None:
        self._jobs = core.system.jobs
        self._proxies = core.backends.staging.proxies
        self._secret = secret.encode()
        self._port_file = core.folder.path / "delegated-port"
        self._url = ""
        self._port = 0
        self._ca_file: str | None = None

    def earlier_port(self) -> int:
        """Where jobs were told to find the server; 0 if none was."""
        try:
            return int(self._port_file.read_text())
        except (FileNotFoundError, ValueError):
            return 0

    def serve_at(self, url: str, port: int, ca_file: str | None) -> None:
        """Say where jobs are to find the server."""
        self._url = url
        self._port = port
        self._ca_file = ca_file

    def _token(self, job: Job) -> str:
        attempt = f"{job.id} {job.attempt} {job.submission.submitted_at!r} {job.owner}"
        return f"jsim_job_{job.id}_{hmac.digest(self._secret, attempt.encode(), 'sha256').hex()[:48]}"

    def variables(self, job: Job) -> tuple[bytes, ...]:
        """For an attempt that is about to start."""
        variables = {"JSIM_URL": self._url, "JSIM_USER": job.owner, "JSIM_PASSWORD": self._token(job)}
        try:
            if self.earlier_port() != self._port:
                self._port_file.write_text(str(self._port))
            if self._ca_file and job.owner == own_name():
                variables["JSIM_CA_FILE"] = self._ca_file
            elif self._ca_file:
                variables["JSIM_CA_FILE"] = self._public_ca_file
            proxy = self._proxies.path_of(unix_user(job.owner))
            if proxy:
                variables[PROXY_VARIABLE] = proxy
        except OSError as error:
            raise RefusedError(f"its credential: {error.strerror}") from None
        return tuple(os.fsencode(f"{name}={value}") for name, value in variables.items())

    @cached_property
    def _public_ca_file(self) -> str:
        """Other users can't read the state folder. Only certificates are copied, never a key that lies beside them."""
        assert self._ca_file
        pattern = rb"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----"
        certificates = re.findall(pattern, Path(self._ca_file).read_bytes(), re.DOTALL)
        descriptor, path = tempfile.mkstemp(".pem", "jsim-ca-", "/tmp")
        with open(descriptor, "wb") as file:
            os.fchmod(descriptor, 0o644)
            file.write(b"\n".join([*certificates, b""]))
        return path

    def authenticate(self, name: str, token: str) -> Delegation | None:
        """None unless the token is that of a started job of this user's."""
        named = _TOKEN.fullmatch(token)
        if named is None:
            return None
        job = self._jobs.get(int(named[1]))
        if job and job.state in STARTED and job.owner == name and hmac.compare_digest(token, self._token(job)):
            return Delegation(job.id, job.owner)
        return None
