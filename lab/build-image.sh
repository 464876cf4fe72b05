#!/bin/sh
# Usage, as root: build-image.sh TARBALL PACKAGE,... SUITE [MIRROR]
set -eu

tarball=$1 packages=$2 suite=$3 mirror=${4:-}

# Not beside the tarball: debootstrap refuses the nodev mounts that often hold home folders.
root=$(mktemp -d /var/tmp/sparkd-image.XXXXXX)
trap 'rm -rf --one-file-system "$root"' EXIT
trap 'exit 1' HUP INT TERM
umask 022
chmod 755 "$root"

debootstrap --variant=minbase --include="$packages" "$suite" "$root" ${mirror:+"$mirror"}
mkdir -p "$root/workspace/vllm" "$root/opt/engine/bin"
rm -rf "$root"/var/cache/apt/archives/*.deb "$root"/var/lib/apt/lists/* "$root"/usr/share/doc/*
tar --create --numeric-owner --one-file-system --file "$tarball" --directory "$root" .
