"""Containers and firewalls for local jobs."""
