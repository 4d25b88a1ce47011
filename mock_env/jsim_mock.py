"""For `pywbemcli -m jsim_mock.py`: the live jobs of the state folder in JSIM_STATE_DIR."""

from typing import Any

from jsim_provider.mock import attach


def setup(conn: Any, server: Any, verbose: bool) -> None:
    attach(conn)
    # For a saved connection pywbemcli skips setup() and loads a snapshot, unless a file that the script
    # depends on has changed. This one differs at every read.
    conn.provider_dependent_registry.add_dependents(__file__, "/proc/sys/kernel/random/uuid")

    # pywbemcli 1.4.1's `instance query` can neither iterate over pulled results nor print them, from any server.
    conn.PyWbemcliQueryInstances = lambda language, text, namespace, **_: conn.ExecQuery(language, text, namespace)
