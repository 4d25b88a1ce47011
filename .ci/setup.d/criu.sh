#!/bin/bash
# Debian 12's CRIU fails on recent kernels. This unpacks Debian 13's, with its libraries, into a folder of its own.
set -euo pipefail
prefix=/opt/jsim-criu
package=criu
source "$(dirname "$0")/debian13.inc"
printf '%s\0' "$work"/archives/{criu,lib}*.deb | xargs -0 -P 2 -I{} dpkg-deb --extract {} "$prefix"

libraries=$(dirname "$prefix"/usr/lib/*-linux-gnu/libc.so.6)
patchelf --force-rpath --set-rpath "$libraries" "$prefix/usr/sbin/criu"
patchelf --set-interpreter "$libraries"/ld-linux*.so.? "$prefix/usr/sbin/criu"
chmod -R ug-s "$prefix"
touch "$prefix/ready"
