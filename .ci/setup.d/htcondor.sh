#!/bin/bash
# Debian 12 has no HTCondor. This unpacks Debian 13's, with the libraries it needs, into a folder of its own.
set -euo pipefail
prefix=/opt/jsim-htcondor
[ -e "$prefix/ready" ] && exit

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
mkdir -p "$work"/{lists,archives}/partial "$prefix"
touch "$work/status"
# shellcheck disable=SC2016
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Identifier: Packages' | sed -n 1p)
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" > "$work/sources.list"
apt=(apt-get -qq -o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=- -o "Dir::Cache=$work"
     -o "Dir::State=$work" -o "Dir::State::status=$work/status")
"${apt[@]}" update
"${apt[@]}" install --download-only --no-install-recommends --yes condor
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
