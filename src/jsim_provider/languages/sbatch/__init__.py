"""Slurm scripts: the options of `sbatch`, and the job that they describe."""
