#!/bin/bash
# Debian 12's CRIU fails on recent kernels. This unpacks Debian 13's, with its libraries, into a folder of its own.
set -euo pipefail
prefix=/opt/jsim-criu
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
"${apt[@]}" install --download-only --no-install-recommends --yes criu
printf '%s\0' "$work"/archives/{criu,lib}*.deb | xargs -0 -P 2 -I{} dpkg-deb --extract {} "$prefix"

libraries=$(dirname "$prefix"/usr/lib/*-linux-gnu/libc.so.6)
patchelf --force-rpath --set-rpath "$libraries" "$prefix/usr/sbin/criu"
patchelf --set-interpreter "$libraries"/ld-linux*.so.? "$prefix/usr/sbin/criu"
chmod -R ug-s "$prefix"
touch "$prefix/ready"
