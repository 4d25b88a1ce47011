"""Containers and firewalls for local jobs.

The server side is `plan`, `capabilities`, `cgroups` and `firewall`. `container`, `linux` and `pings` run in the
runners, and import only the standard library.
"""
