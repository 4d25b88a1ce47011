"""What a job keeps of having been described in Slurm's terms."""

from msgspec import Struct

NEEDS_CLUSTER = "Slurm's own options"  # the feature of a backend that can apply those that only Slurm can


class SlurmTerms(Struct, frozen=True, omit_defaults=True):
    """A job that has these gets the SLURM_* variables. What its options ask of jsim is in the JobSpec's own fields."""

    options: tuple[tuple[str, str], ...] = ()  # of sbatch: each long name, with the text that was given
    submit_directory: bytes | None = None
    submit_host: bytes | None = None
    needs_cluster: bool = False  # some option is left for a Slurm cluster to apply
    # The variables that say which job it is on the server that first took it, if that was another.
    first_identity: tuple[tuple[str, str], ...] = ()
