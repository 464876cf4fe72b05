#!/bin/bash
# Usage, as root: build-disk.sh FOLDER SUITE MIRROR PACKAGE,... DEB...
# Fills the folder with a virtual machine's disk, its kernel and initrd, and the owner's SSH key.
set -euo pipefail

folder=$1 suite=$2 mirror=$3 packages=$4
root=$(mktemp -d /var/tmp/sparkd-disk.XXXXXX)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"
mkdir "$folder" "$folder/debs"
cp "${@:5}" "$folder/debs"
ssh-keygen -q -t ed25519 -N '' -f "$folder/key"

# shellcheck disable=SC2016  # mmdebstrap gives each hook the root as $1.
mmdebstrap --variant=apt --include="$packages" \
  --setup-hook="cp -r '$(dirname "$0")/guest/.' \"\$1\"" --dpkgopt=force-confold --dpkgopt=force-unsafe-io \
  --customize-hook="cp -r '$folder/debs' \"\$1\"/tmp" \
  --customize-hook='chroot "$1" sh -c "apt-get install --yes /tmp/debs/*.deb"' \
  --customize-hook='chroot "$1" useradd --create-home --shell /bin/bash --groups docker owner' \
  --customize-hook='chroot "$1" systemctl disable NetworkManager' \
  --customize-hook='chroot "$1" systemctl mask modprobe@.service apt-daily.timer apt-daily-upgrade.timer fstrim.timer \
    dpkg-db-backup.timer getty.target rdma-ndd.service iwpmd.service systemd-binfmt.service systemd-pstore.service' \
  --customize-hook='chroot "$1" mktirfs -o /initrd -m no -M no --include-modules=virtio_pci,virtio_blk,crc32c_generic,ext4 \
    "$(ls "$1/lib/modules")"' \
  "$suite" "$root" "deb $mirror $suite main"

install -D -m 600 -o 1000 "$folder/key.pub" "$root/home/owner/.ssh/authorized_keys"
chmod 600 "$root"/etc/netplan/*.yaml
echo '127.0.0.1 localhost' >"$root/etc/hosts"
rm -rf "$root"/etc/{hostname,resolv.conf,apt/sources.list} "$folder/debs"
cp "$root"/boot/vmlinuz-* "$folder/kernel"
mv "$root/initrd" "$folder"
mke2fs -q -t ext4 -E lazy_itable_init=0,lazy_journal_init=0 -d "$root" "$folder/disk" 12G
