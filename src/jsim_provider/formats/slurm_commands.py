"""The folder of our Slurm commands, and telling it from the other folders of a PATH."""

import os

FOLDER_NAME = "jsim-slurm"  # within a state folder
COMMANDS = ("sbatch", "srun", "squeue", "scancel", "sacct", "scontrol", "sinfo")


def without_our_commands(path: str) -> str:
    """A value for PATH that leads to a real Slurm, if there is one."""
    folders = path.split(os.pathsep)
    return os.pathsep.join(each for each in folders if os.path.basename(each.rstrip("/")) != FOLDER_NAME)
