"""The niceness and soft limits that a local job is given: its submitter's, within what its account may have."""

import resource
from functools import lru_cache

from jsim_provider.batch.process_settings import UNLIMITED, SoftLimits
from jsim_provider.host.login_limits import Login
from jsim_provider.host.unix_users import UnixUser
from jsim_provider.options.limits import LOWEST_NICENESS

# For the server's own account, which has no login to ask. A runner cuts each down to its hard limit.
_DEFAULTS = dict.fromkeys(SoftLimits.__struct_fields__, UNLIMITED) | {"NOFILE": 1024, "STACK": 8 << 20, "CORE": 0}
_NICENESS_BASE = 20  # RLIMIT_NICE counts down from it


@lru_cache(maxsize=64)  # jobs from one shell share their limits
def soft_limits_for(asked: SoftLimits | None, is_own_account: bool) -> tuple[tuple[int, int], ...]:
    """Each kind of limit with its value. Those that are left out stay as the account's login has them."""
    limits: dict[str, int] = {}
    if is_own_account:
        limits |= _DEFAULTS
    if asked:
        limits |= asked.given()
    return tuple((getattr(resource, f"RLIMIT_{name}"), value) for name, value in limits.items())


def niceness_for(asked: int | None, user: UnixUser, login: Login) -> int:
    """No lower than the account could reach from a login of its own."""
    if asked is None:
        return login.niceness
    if user.is_self or user.uid == 0:  # the kernel knows what the runner itself may have
        return asked
    allowed = next(hard for kind, _, hard in login.limits if kind == resource.RLIMIT_NICE)
    lowest = LOWEST_NICENESS
    if allowed != UNLIMITED:
        lowest = _NICENESS_BASE - allowed
    return max(asked, min(lowest, login.niceness))
