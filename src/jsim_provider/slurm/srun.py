"""`srun`: in a job it starts tasks as a step, and outside one it submits a job that does."""

import os
import signal

from jsim_provider.client import Client
from jsim_provider.client.surroundings import submitter_environment
from jsim_provider.errors import InvalidError
from jsim_provider.languages.sbatch.syntax import Given, Takes
from jsim_provider.slurm.command_line import Values
from jsim_provider.slurm.nodes import DEFAULT_PARTITION
from jsim_provider.slurm.reporting import BareError, UsageError, say
from jsim_provider.slurm.srun_options import COMMAND_LINE, FOR_THE_JOB, FOR_THE_STEP, PLACEMENT
from jsim_provider.state_folder import StateFolder

_NO_BINDING = {"q", "quiet", "no", "none"}


def main(words: list[str], folder: StateFolder) -> int:
    """Gives the exit code of the worst task."""
    try:
        given, command = COMMAND_LINE.split(words, stops_at_operand=True)
        options = {each.option.name: each.value() for each in given}
    except InvalidError as error:
        raise UsageError(str(error)) from None
    if not command:
        raise BareError("srun: fatal: No command given to execute.")
    job_id = os.environ.get("JSIM_JOB_ID")
    if "jobid" in options and options["jobid"] != job_id:
        raise InvalidError("--jobid can only be that of the job that srun runs in; `jsim exec` enters another")
    if job_id is None:
        return _run_as_job(given, options, command, folder)

    from jsim_provider.slurm.step import run_step

    for name in PLACEMENT:
        if name in options and not set(options[name].split(",")) <= _NO_BINDING and "quiet" not in options:
            say(f"srun: warning: --{name} is not applied: jsim leaves the placing of tasks to the kernel")
    return run_step(options, command, folder)


def _word(given: Given) -> str:
    if given.option.takes is Takes.VALUE or (given.option.takes is Takes.OPTIONAL_VALUE and given.text):
        return f"--{given.option.name}={given.text}"
    return f"--{given.option.name}"


def _run_as_job(given: list[Given], options: Values, command: list[str], folder: StateFolder) -> int:
    from jsim_provider.cli.following import stay_with

    with Client(state_dir=folder.path) as client:
        partition = options.get("partition", DEFAULT_PARTITION)
        backend = next((queue.backend for queue in client.queues() if queue.name == partition), "local")
        for_the_job, for_the_step = FOR_THE_JOB, FOR_THE_STEP
        if backend == "local":  # the step leaves the variables out, having found the program on our PATH
            for_the_job, for_the_step = FOR_THE_JOB - {"export"}, FOR_THE_STEP | {"export"}
        job_words = [f"--job-name={os.path.basename(command[0])}", "--no-requeue"]
        job_words += [_word(each) for each in given if each.option.name in for_the_job]
        step_words = [_word(each) for each in given if each.option.name in for_the_step]
        if backend == "slurm":
            command = ["srun", *step_words, "--", *command]  # the cluster's own
        elif backend == "local" or step_words or options.keys() & {"ntasks", "ntasks-per-node"}:
            command = [str(folder.slurm_commands / "srun"), *step_words, "--", *command]
        inout = _terminal(options, backend)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        submitted = client.submit(
            command,
            sbatch_options=job_words,
            environment=submitter_environment() | {"SLURM_SUBMIT_HOST": os.uname().nodename},
            explicit_variables=[],
            working_directory=os.getcwd(),
            implicit_directory=True,
            inout=inout,
            will_attach=True,
        )
        for warning in submitted.warnings:
            say(f"srun: warning: {warning}")
        return stay_with(client, folder, submitted)


def _terminal(options: Values, backend: str) -> str | None:
    """How the job's streams are joined to ours. Only a job on the server's host can be given input."""
    if "pty" in options:
        return "tty"
    if backend == "local":
        return "raw"
    if not (os.isatty(0) or os.path.samestat(os.fstat(0), os.stat(os.devnull)) or "input" in options):
        raise InvalidError("A job on another host can't be given srun's input; add </dev/null")
    return None
