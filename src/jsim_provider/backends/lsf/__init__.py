"""The backend for LSF."""
