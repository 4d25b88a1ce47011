"""Starts a server on a scratch state folder, runs real jobs, and watches them through pywbemcli."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from jsim_provider.client import Client

BIN = Path(sys.executable).parent


def run(line, quietly=False, codes=(0,)):
    program, *arguments = shlex.split(line)
    done = subprocess.run([BIN / program, *arguments], stdout=subprocess.PIPE, text=True)
    if not quietly:
        print(f"\n$ {line}\n{done.stdout}", end="", flush=True)
    if done.returncode not in codes:
        sys.exit(f"{program} exited with {done.returncode}")
    return done.stdout.strip()


def say(text):
    print(f"\n== {text}", flush=True)


def tour():
    for line in run("jsim env", quietly=True).splitlines():
        name, _, value = shlex.split(line)[1].partition("=")
        os.environ[name] = value
    list_jobs = "pywbemcli -o table instance enumerate CIM_BatchJob --pl JobID,ElementName,BatchJobStatus,JobStatus"

    say("A queue that runs one job at a time, made by a client that knows only the draft's classes")
    run("pywbemcli instance create CIM_BatchQueue -p Name=demo -p MaxRunningJobs=1")

    say("Three jobs: one runs, one waits for its turn, one is held")
    long = run("jsim submit --queue demo --name long -- sleep 600")
    greeting = run("jsim submit --queue demo --name greeting -- echo hello from a real process")
    broken = run("jsim submit --queue demo --name broken --hold -- sh -c 'exit 3'")
    run(list_jobs)
    run("pywbemcli -o table instance enumerate CIM_BatchQueue --pl Name,NumberOnQueue,RunningJobs,WaitingJobs")

    say("From the queue to its jobs, and their places in it")
    paths = run("pywbemcli instance enumerate CIM_BatchQueue --names-only", quietly=True).splitlines()
    queue = shlex.quote(next(path for path in paths if 'Name="demo"' in path))
    run(f"pywbemcli -o table instance associators {queue} --ac CIM_OwningBatchQueue --pl JobID,ElementName,JobState")
    run(f"pywbemcli -o table instance references {queue} --rc CIM_OwningBatchQueue --pl Dependent,QueuePosition")

    say("Cancel the first and release the last")
    run(f"pywbemcli class invokemethod JSIM_BatchService ControlJobs -p JobID={long} -p Action=cancel")
    run(f"jsim release {broken}")
    run(f"jsim wait {long} {greeting} {broken}", codes=(1,))
    run(list_jobs)
    run(f"jsim logs {greeting}")


def main():
    with tempfile.TemporaryDirectory(prefix="jsim-demo-") as scratch:
        for name in [name for name in os.environ if name.startswith(("JSIM_", "PYWBEMCLI_"))]:
            del os.environ[name]
        os.environ.update(JSIM_STATE_DIR=f"{scratch}/state", PYWBEMTOOLS_TERMWIDTH="120", NO_PROXY="127.0.0.1")
        # In a session of its own, so that Ctrl-C leaves it for the clean-up below.
        command = [BIN / "jsim", "serve", "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as server:
            say(server.stdout.readline().strip() or sys.exit("The server did not start"))
            try:
                tour()
            finally:
                with Client() as client:
                    client.kill_all()
                server.terminate()
    say("The server is stopped and its state folder is gone")


if __name__ == "__main__":
    main()
