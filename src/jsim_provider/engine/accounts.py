"""Who has which role, and the accounts that sign in with a token that the server issued."""

import hashlib
import hmac
import os
import pwd
import secrets
from typing import get_args

from msgspec import Struct
from msgspec.structs import replace

from jsim_provider.batch.queue import check_name
from jsim_provider.engine.access import Caller, Permit, Role
from jsim_provider.engine.core import Core
from jsim_provider.engine.delegation import JobCredentials
from jsim_provider.engine.updates import Update
from jsim_provider.errors import AlreadyExistsError, DeniedError, InvalidError, NotFoundError, RefusedError
from jsim_provider.host.unix_users import has_expired, is_unix_account, may_log_in, own_name, password_stamp, unix_user
from jsim_provider.state_folder import write_private
from jsim_provider.store.present_accounts import ACCOUNT, REMOVED_ACCOUNT
from jsim_provider.wire.proof import boot_id

TOKEN_PREFIX = "jsim_"
LOCAL_TOKEN_PREFIX = f"{TOKEN_PREFIX}local_"
_NO_TOKEN = b""  # no token has this digest


class Account(Struct, frozen=True):
    """A name that an administrator has given a role, and perhaps a token."""

    name: str
    role: Role
    token_digest: bytes  # tokens are random and long, so a fast hash is enough
    had_login: bool = False  # a Unix account of this name could log in when this one was made


def _has_lapsed(account: Account) -> bool:
    """Whether the Unix account behind it has been closed. One for a service never had a shell, and needs none."""
    if account.name == own_name() or os.geteuid() != 0:
        return False
    if account.had_login:
        return not may_log_in(account.name)
    if account.role == "viewer":
        return False
    return not is_unix_account(account.name) or has_expired(account.name)


def _has_login(name: str) -> bool:
    return os.geteuid() == 0 and is_unix_account(name) and may_log_in(name)


def _new_token() -> str:
    return TOKEN_PREFIX + secrets.token_hex(24)


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="surrogatepass")).digest()


class Accounts:
    """Turns a proved name into a Caller, and lets administrators manage names."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._users = core.config.users
        if own_name() in self._users.gateways:
            raise InvalidError(f"users.gateways: {own_name()} runs the server; give the gateway an account of its own")
        if not core.folder.credential.exists():
            write_private(core.folder.credential, _new_token().encode())
        self.owner_token = core.folder.credential.read_text().strip()
        if not self.owner_token:
            raise RefusedError(f"{core.folder.credential} is empty; delete it to have a new credential made")
        self._accounts = {account.name: account for account in core.store.documents(ACCOUNT, Account)}
        self._accounts[own_name()] = Account(own_name(), "administrator", _digest(self.owner_token))
        self._removed = set(core.store.documents(REMOVED_ACCOUNT, str))
        self.takes_local_tokens = False  # until the server has been shared with its host
        self.job_credentials = JobCredentials(core, self.owner_token)
        core.backends.credential_of = self.job_credentials.variables

    def authenticate(self, name: str, token: str) -> Caller | None:
        """None unless the token is that account's, and the account still stands."""
        if self._is_issued_token(name, token) or self._is_local_token(name, token):
            return self.caller_named(name)
        return None

    def _is_issued_token(self, name: str, token: str) -> bool:
        account = self._accounts.get(name)
        return account is not None and hmac.compare_digest(account.token_digest, _digest(token.strip()))  # as pasted

    def is_gateway(self, name: str) -> bool:
        """Whether the configuration lets this account speak for others."""
        return name in self._users.gateways

    def spoken_for(self, gateway: str, token: str, principal: str) -> Caller:
        """The user whom a gateway has authenticated; `principal` is empty if it has not. Raises DeniedError."""
        if not (self.is_gateway(gateway) and self._is_issued_token(gateway, token)):
            raise DeniedError("Only an account in users.gateways may speak for others, and only with its issued token")
        if not principal:
            if self._users.anonymous_viewer is None:
                raise DeniedError("The WBEM server has not authenticated you, and users.anonymous_viewer is not set")
            viewer = self.caller_named(self._users.anonymous_viewer)
            if viewer is None or viewer.role != "viewer":
                raise DeniedError("users.anonymous_viewer must name an account that has the role viewer")
            return viewer
        caller = self.caller_named(principal)
        if caller is None or self.is_gateway(principal):
            raise DeniedError(f"jsim does not admit {principal[:64]!r}; ask its administrator")
        return caller

    def _is_local_token(self, name: str, token: str) -> bool:
        if not (self.takes_local_tokens and token.startswith(LOCAL_TOKEN_PREFIX) and is_unix_account(name)):
            return False
        return hmac.compare_digest(_digest(self._local_token(name)), _digest(token))

    def local_login(self, uid: int) -> tuple[str, str]:
        """A name and a token for a user of this host, for whom the kernel vouches. Raises DeniedError."""
        try:
            name = pwd.getpwuid(uid).pw_name
        except KeyError:
            raise DeniedError(f"The user ID {uid} has no account on this host") from None
        if self.role_of(name) is None:
            raise DeniedError(f"This host's shared server does not admit {name}; ask its administrator")
        return name, self._local_token(name)

    def _local_token(self, name: str) -> str:
        """Nothing is stored. It lasts until the host restarts, or the user's password or issued token changes."""
        issued = _NO_TOKEN
        if name in self._accounts:
            issued = self._accounts[name].token_digest
        facts = repr(("local token", name, pwd.getpwnam(name).pw_uid, boot_id(), password_stamp(name), issued))
        return LOCAL_TOKEN_PREFIX + hmac.digest(self.owner_token.encode(), facts.encode(), "sha256").hex()

    def authenticate_job(self, name: str, token: str) -> Caller | None:
        """A job's credential is worth nothing once its owner may no longer submit."""
        delegation = self.job_credentials.authenticate(name, token.strip())
        if delegation is None or not self.may_submit(name):
            return None
        return delegation.caller

    def may_submit(self, name: str) -> bool:
        """For what goes on in a user's name without their login."""
        return self.role_of(name) not in (None, "viewer")

    def role_of(self, name: str) -> Role | None:
        """The one rule that gives a name its role, however it was proved. None shuts it out.

        What an administrator has set or removed comes first, then the configuration, then being a Unix user.
        """
        account = self._accounts.get(name)
        if account is not None:
            if _has_lapsed(account):
                return None
            if self.is_gateway(name):
                return "viewer"  # all of its server's subscribers hear what it hears
            return account.role
        if name in self._removed or self.is_gateway(name) or not self._takes_password_of(name):
            return None
        if name in self._users.administrators:
            return "administrator"
        if name in self._users.viewers:
            return "viewer"
        return "user"

    def caller_named(self, name: str) -> Caller | None:
        """For someone who has proved their name."""
        role = self.role_of(name)
        if role is None:
            return None
        return Caller(name, role)

    def caller_by_password(self, name: str) -> Caller | None:
        """For someone whose Unix password was right."""
        if not self._takes_password_of(name):
            return None
        return self.caller_named(name)

    def _takes_password_of(self, name: str) -> bool:
        return self._users.pam and _has_login(name)

    def find(self, caller: Caller, name: str) -> Caller | None:
        """An issued account, or a Unix user who needs none. Others than administrators find only their own."""
        if not (caller.is_administrator or caller.name == name):
            return None
        if name in self._accounts:
            return Caller(name, self._accounts[name].role)
        return self.caller_named(name)

    def all(self, caller: Caller) -> list[Caller]:
        """Every issued account for an administrator, and for others their own."""
        visible = (each for each in self._accounts.values() if caller.is_administrator or each.name == caller.name)
        return [Caller(account.name, account.role) for account in visible]

    async def add(self, caller: Caller, name: str, role: str) -> str:
        """Returns the token, which is not kept."""
        permit = caller.require_administrator("add an account")
        check_name("An account's name", name)
        if ":" in name:
            raise InvalidError("An account's name can't hold a colon, which HTTP logins reserve")
        if name in self._accounts:
            raise AlreadyExistsError(f"There is already an account named {name!r}")
        token = _new_token()
        checked_role = self._checked_role(caller, name, role)
        account = Account(name, checked_role, _digest(token), _has_login(name))
        await self._save(permit, "add", account)
        return token

    async def issue_token(self, caller: Caller, name: str) -> str:
        """The earlier token stops working."""
        permit = caller.require_administrator("issue a token")
        account = self._changeable(name)
        self._checked_role(caller, name, account.role)
        token = _new_token()
        await self._save(permit, "issue a token for", replace(account, token_digest=_digest(token)))
        return token

    async def set_role(self, caller: Caller, name: str, role: str) -> None:
        """The role holds for the name's token, password and certificate alike."""
        permit = caller.require_administrator("change a role")
        account = self._changeable(name)
        checked_role = self._checked_role(caller, name, role)
        await self._save(permit, "set the role of", replace(account, role=checked_role))

    async def remove(self, caller: Caller, name: str) -> None:
        """Shut the name out, Unix password and all, until it is added again."""
        permit = caller.require_administrator("remove an account")
        self._changeable(name)
        async with Update(self._core, permit, "remove", f"account {name!r}") as update:
            self._accounts.pop(name, None)
            self._removed.add(name)
            update.delete_document(ACCOUNT, name)
            update.put_document(REMOVED_ACCOUNT, name, name)

    def _checked_role(self, caller: Caller, name: str, wanted: str) -> Role:
        roles: tuple[Role, ...] = get_args(Role)
        role = next((each for each in roles if each == wanted), None)
        if role is None:
            raise InvalidError(f"The role must be one of {', '.join(roles)}, not {wanted[:80]!r}")
        if self.is_gateway(name):
            # Whoever holds its token can be anyone, the server's account too.
            caller.require_server_owner("issue a gateway's token")
            if role != "viewer":
                raise RefusedError(f"{name} is in users.gateways, so its own role can only be viewer")
        if role != "viewer":
            if os.geteuid() != 0:
                raise RefusedError("This server is not run by root, so others can only be given the role viewer")
            # Whoever holds such a token runs commands as that Unix account.
            caller.require_server_owner("issue a token that can submit jobs")
            unix_user(name)
        return role

    def _changeable(self, name: str) -> Account:
        if name == own_name():
            raise RefusedError(f"{name} runs the server; that credential is the state folder's `credential` file")
        if name in self._accounts:
            return self._accounts[name]
        role = self.role_of(name)
        if role is None:
            raise NotFoundError(f"There is no account named {name!r}")
        return Account(name, role, _NO_TOKEN, had_login=True)

    async def _save(self, permit: Permit, verb: str, account: Account) -> None:
        async with Update(self._core, permit, verb, f"account {account.name!r} ({account.role})") as update:
            self._accounts[account.name] = account
            self._removed.discard(account.name)
            update.put_document(ACCOUNT, account.name, account)
            update.delete_document(REMOVED_ACCOUNT, account.name)
