#!/bin/bash
# Debian 12 has no HTCondor. This unpacks Debian 13's, with the libraries it needs, into a folder of its own.
set -euo pipefail
prefix=/opt/jsim-htcondor
package=condor
source "$(dirname "$0")/debian13.inc"
printf '%s\0' "$work"/archives/{condor,lib,zlib}*.deb | xargs -0 -P 2 -I{} dpkg-deb --extract {} "$prefix"

# Its programs start one another, so each must find the newer C library by itself.
libraries=$(dirname "$prefix"/usr/lib/*-linux-gnu/libc.so.6)
search=$libraries:$prefix/usr/lib:$prefix/usr/lib/condor
for file in "$prefix"/usr/{bin,sbin,libexec/condor}/* "$prefix"/usr/lib/{,condor/}lib{condor,classad}*.so*; do
    [ -f "$file" ] && [ ! -L "$file" ] && [ "$(head -c 4 "$file" | tr -dc A-Z)" = ELF ] || continue
    patchelf --force-rpath --set-rpath "$search" "$file"
    [[ $file == *.so* ]] || patchelf --set-interpreter "$libraries"/ld-linux*.so.? "$file"
done
chmod -R ug-s "$prefix"
touch "$prefix/ready"
