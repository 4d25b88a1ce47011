"""Containers and firewalls for local jobs.

The server side is `plan`, `capabilities`, `cgroups` and `firewall`. `container` and `linux` run in the runners, and
import only the standard library.
"""
