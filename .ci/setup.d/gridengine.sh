#!/bin/bash
# Installing Grid Engine's packages would set up a cell for the whole host, so they are only unpacked.
set -euo pipefail
prefix=/opt/jsim-gridengine
[ -e "$prefix/ready" ] && exit

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chown _apt "$work"
cd "$work"
apt-get update -qq
apt-get download -qq gridengine-{master,exec,client,common}
for package in *.deb; do
    dpkg-deb --extract "$package" "$prefix"
done
chmod -R ug-s "$prefix"
# Its programs look for their spooling library only there.
[ -e /usr/lib/gridengine ] || ln -s "$prefix/usr/lib/gridengine" /usr/lib/gridengine
touch "$prefix/ready"
