"""How `jsim run` and `jsim attach` pass a job's result on."""

import click

from jsim_provider.client import Job
from jsim_provider.formats.printable import printable
from jsim_provider.formats.status_codes import Code


def exit_code_of(job: Job) -> int:
    """A finished job's code as a shell would give it. Prints the job's status if that says more than the code."""
    code_says_all = job.status_code in (Code.COMPLETED, Code.EXIT_CODE)
    if job.leftovers or not code_says_all:
        click.echo(f"jsim: job {job.id}: {printable(job.status)}", err=True)
    if job.state == "succeeded":
        return 0
    if job.exit_code:
        return job.exit_code
    if job.exit_signal:
        return 128 + job.exit_signal
    return 1
