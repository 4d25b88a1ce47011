#!/bin/bash
# conda-forge's Python is built for an old C library, so it lacks some calls. Its version is that of the tests' Python,
# whose packages it borrows.
set -euo pipefail
version=$("${PYTHON:-python3}" -c 'import sysconfig; print(sysconfig.get_python_version())')
prefix=/opt/jsim-conda-$version
[ -e "$prefix/ready" ] && exit
command -v micromamba >/dev/null || exit 0 # its tests then say what is missing

rm -rf "$prefix"
micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "python=$version" >/dev/null
touch "$prefix/ready"
