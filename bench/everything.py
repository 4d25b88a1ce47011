"""Measures jsim beside its peers and targets, and prints one table. The exit code is 1 if a measure broke."""

import argparse
import importlib
import os
import signal
import sys
import time
import traceback
from pathlib import Path

import reads
from raw_http import RawConnection
from table import Row, render

# Each is a module with `rows(options)`.
CORE = ("reads", "jobs", "commands", "slurm_commands", "footprint", "scale")
FEATURES = (
    *("backlog", "queries", "indications", "documents", "staging", "slurm"),
    *("ssh", "soap", "confinement", "interactive", "console", "ldif", "fixtures", "usage", "cmpi"),
)
SETS = {"core": CORE, "features": FEATURES}


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    reads.add_options(parser)
    defaults = parser.parse_args([])
    known = f"core: {' '.join(CORE)}; features: {' '.join(FEATURES)}"
    parser.add_argument(
        "groups", nargs="*", metavar="GROUP", help=f"a group or a set of them; by default, all ({known})"
    )
    parser.add_argument("--markdown", action="store_true", help="print the table as Markdown")
    parser.add_argument("--verbose", action="store_true", help="also tell each figure as it is taken")
    options = parser.parse_args(namespace=argparse.Namespace(defaults=defaults))
    options.groups = [group for name in options.groups or SETS for group in SETS.get(name, [name])]
    if unknown := set(options.groups) - {*CORE, *FEATURES}:
        parser.error(f"there is no group {', '.join(sorted(unknown))} ({known})")
    if options.url and "reads" in options.groups:
        try:
            RawConnection(options.url).socket.close()
        except OSError as error:
            parser.error(f"{options.url} does not answer: {error}")
    return options


def main():
    options, groups, broken = parse_options(), {}, []
    os.environ["PATH"] += ":/usr/sbin"
    sys.path.append(str(Path(__file__).parents[1] / "tests"))  # which can start Slurm and sshd
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    for name in options.groups:
        began, rows = time.monotonic(), []
        module = importlib.import_module(name)
        groups[module.__doc__.rstrip(".")] = rows
        try:
            for row in module.rows(options):
                rows.append(row)
                if options.verbose:
                    print(f"{time.monotonic() - began:5.0f} s", *filter(None, row.cells()), sep="  ", file=sys.stderr)
        except KeyboardInterrupt:
            print(render(groups, options.markdown))
            sys.exit(130)
        except Exception as error:
            traceback.print_exc()
            rows.append(Row(f"The rest of this group: {type(error).__name__}", "BROKEN"))
            broken.append(name)
        print(f"{name}: {time.monotonic() - began:.0f} s", file=sys.stderr)
    print(render(groups, options.markdown))
    sys.exit(f"Broken: {', '.join(broken)}" if broken else 0)


if __name__ == "__main__":
    main()
