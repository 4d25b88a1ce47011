# Sourced with $prefix and $package set: downloads that Debian 13 package and all it needs into $work/archives.
# Ends the script if $prefix is ready.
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
"${apt[@]}" install --download-only --no-install-recommends --yes "$package"
