"""Running a cluster's command-line tools."""

import asyncio
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from jsim_provider.config.clusters import ToolsConfig
from jsim_provider.errors import RefusedError, UnsupportedError
from jsim_provider.formats.slurm_commands import without_our_commands
from jsim_provider.host.unix_users import UnixUser, own_name, unix_user

TIMEOUT_SECONDS = 60
_MAX_MESSAGE_LENGTH = 500
_MAX_TOOLS_AT_ONCE = 8
# The server's own credentials and choices, which the tools get only when they run for the server's user.
_PERSONAL_VARIABLES = r"KRB5CCNAME|X509_USER_PROXY|BEARER_TOKEN_FILE|SLURM_JWT|SBATCH_(ACCOUNT|QOS|WCKEY)"


class ToolError(RefusedError):
    """A tool said no. The message is the start of `complaint`, on one line."""

    complaint = ""  # all that it printed about that


class NoAnswerError(ToolError):
    """What was asked may or may not have been done."""


class RetryingError(ToolError):
    """The tool was ended as it said that it would sleep and try again, which it might have kept up for minutes."""


def _becoming(user: UnixUser) -> list[str]:
    """The words to put before a command. Popen could change the user itself, but only by forking the whole server."""
    if user.is_self:
        return []
    groups = ",".join(map(str, user.groups))
    return ["setpriv", f"--reuid={user.uid}", f"--regid={user.gid}", f"--groups={groups}", "--"]


def _server_variables(pattern: str) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if re.fullmatch(pattern, name)}


def _kill(process: subprocess.Popen[bytes]) -> None:
    """With its children, for a site's wrapper may have the real tool as one."""
    if process.returncode is None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


def _communicate_until(notice: re.Pattern[str], process: subprocess.Popen[bytes], stdin: bytes) -> tuple[bytes, bytes]:
    """For a tool that reads and prints less than a pipe holds. Raises RetryingError if it prints the notice."""
    assert process.stdin
    assert process.stdout
    assert process.stderr
    with suppress(BrokenPipeError), process.stdin:
        process.stdin.write(stdin)
    complaint = b""
    for line in process.stderr:
        words = line.decode(errors="replace").strip()
        if notice.fullmatch(words):
            _kill(process)
            retrying = RetryingError(words)
            retrying.complaint = words
            raise retrying
        complaint += line
    return process.stdout.read(), complaint


class Tools:
    """Runs one cluster's commands, a few at once and each with a time limit, off the event loop."""

    def __init__(self, config: ToolsConfig, configuration_variable: str, passed_on: str) -> None:
        """The tools get that variable, and those of the server's whose names match `passed_on`."""
        self._folder = config.tools
        self._found: dict[str, str] = {}
        self.retry_notices: Mapping[str, re.Pattern[str]] = {}  # by tool: the line that it prints before it sleeps
        # Tools hang in an outage, and must not take up the threads that the rest of the server shares.
        self._threads = ThreadPoolExecutor(_MAX_TOOLS_AT_ONCE)
        configuration = config.configuration or os.environ.get(configuration_variable)
        self.variables = _server_variables(passed_on) | config.environment
        self._personal_variables = _server_variables(_PERSONAL_VARIABLES)
        if configuration:
            self.variables[configuration_variable] = configuration

    def find(self, name: str) -> str:
        """A tool's path, which is never that of our own stand-in. Raises UnsupportedError if it is not installed."""
        if name not in self._found:
            folders = self._folder or os.environ.get("PATH", os.defpath)
            path = shutil.which(name, path=without_our_commands(folders))
            if path is None:
                raise UnsupportedError(f"The command {name} is not in {self._folder or 'PATH'} on the server")
            self._found[name] = path
        return self._found[name]

    async def run(
        self,
        command: Sequence[str],
        owner: str | None = None,
        stdin: bytes = b"",
        variables: Mapping[str, str] | None = None,
        keep_open: Sequence[int] = (),
    ) -> str:
        """What the tool printed, run as `owner` or else as the server's own user."""
        started: list[subprocess.Popen[bytes]] = []

        def run() -> tuple[bytes, bytes]:
            user = unix_user(owner or own_name())
            added = {**self.variables, **(variables or {})}
            if user.is_self:
                added |= self._personal_variables
            with subprocess.Popen(
                [*_becoming(user), self.find(command[0]), *command[1:]],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=user.login_environment | {name.encode(): os.fsencode(value) for name, value in added.items()},
                cwd="/",
                pass_fds=keep_open,
                start_new_session=True,
            ) as process:
                started.append(process)
                if command[0] in self.retry_notices:
                    return _communicate_until(self.retry_notices[command[0]], process, stdin)
                return process.communicate(stdin)

        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                printed, complaint = await asyncio.wrap_future(self._threads.submit(run))
        except TimeoutError:
            raise NoAnswerError(f"{command[0]} gave no answer in {TIMEOUT_SECONDS} seconds") from None
        except OSError as error:
            raise NoAnswerError(f"{command[0]} could not be run: {error}") from error
        finally:
            for process in started:
                _kill(process)
        status = started[0].returncode
        if not status:
            return printed.decode(errors="replace")
        words = (complaint or printed).decode(errors="replace")
        message = " ".join(words.split())[:_MAX_MESSAGE_LENGTH]
        message = message or f"{command[0]} ended with status {status}"
        if status < 0:  # a signal ended it
            raise NoAnswerError(message)
        refusal = ToolError(message)
        refusal.complaint = words
        raise refusal
