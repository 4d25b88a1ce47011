"""For `pywbemcli -m jsim_mock.py -m demo_data.py`: adds a queue named demo with a few real jobs, once."""

import os
from typing import Any

from pywbem import CIMInstance, Uint32


def setup(conn: Any, server: Any, verbose: bool) -> None:
    refusal = SystemExit("The demo's jobs are real, so set JSIM_STATE_DIR to an empty folder, as `mktemp -d` makes")
    if not os.environ.get("JSIM_STATE_DIR"):
        raise refusal
    queues = [path["Name"] for path in conn.EnumerateInstanceNames("CIM_BatchQueue")]
    if "demo" in queues:
        return
    if queues != ["default"] or conn.EnumerateInstanceNames("CIM_BatchJob"):
        raise refusal
    conn.CreateInstance(CIMInstance("CIM_BatchQueue", {"Name": "demo", "MaxRunningJobs": Uint32(1)}))
    for name, command, hold in [
        ("greeting", ["echo", "hello"], False),
        ("failure", ["sh", "-c", "exit 3"], False),
        ("nap", ["sleep", "60"], False),
        ("later", ["date", "-u"], True),
    ]:
        job = {"Name": name, "Executable": command[0], "Arguments": command[1:], "Hold": hold}
        conn.InvokeMethod("SubmitJob", "JSIM_BatchService", QueueName="demo", **job)
