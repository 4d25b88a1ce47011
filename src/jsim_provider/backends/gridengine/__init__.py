"""The backend for Grid Engine."""
