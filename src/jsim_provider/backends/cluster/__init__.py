"""What the backends for Slurm and HTCondor share."""
