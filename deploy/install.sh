#!/bin/sh
# Installs sparkd from a release: the folder at ADDRESS that holds this script, the packages and SHA256SUMS.
#
#   curl -fsSL ADDRESS/install.sh | sh -s ADDRESS
#
# With --download after the address, it only saves the checked package here, for `sparkd upgrade`.
set -eu

fail() {
  printf 'error: %s\n  remedy: %s\n' "$2" "$3" >&2
  exit "$1"
}

fetch() {
  curl --fail --silent --show-error --location --globoff --proto-redir -all,https --connect-timeout 20 --retry 2 \
    --speed-limit 1 --speed-time 60 --output "$work/$1" --url "$address/$1" ||
    fail 1 "cannot download $address/$1" "check the address, and this machine's network"
}

# A package fits one architecture and one distribution, since it uses that distribution's libraries.
choose_package() {
  # shellcheck disable=SC1091  # The file belongs to the machine.
  system=$(. /etc/os-release && echo "${UBUNTU_CODENAME:-${VERSION_CODENAME:-$ID}}")_$(dpkg --print-architecture)
  fetch SHA256SUMS
  listed=$(sed -nE 's/^([0-9a-f]{64}) [ *](sparkd_[0-9A-Za-z._+~-]+\.deb)\s*$/\2 \1/p' "$work/SHA256SUMS")
  [ -n "$listed" ] || fail 1 "$address/SHA256SUMS lists no package of sparkd" "give the address of a release's files"
  chosen=$(echo "$listed" | grep -F "_$system.deb " | sort -V | tail -n 1)
  [ -n "$chosen" ] || fail 1 "the release has no package for $system, only $(echo "$listed" | cut -d' ' -f1 | xargs)" \
    "build one on this machine, with \`make package\` in sparkd's source"
  package=${chosen% *} checksum=${chosen#* }
}

download_package() {
  echo "Downloading $package"
  fetch "$package"
  [ "$(sha256sum <"$work/$package")" = "$checksum  -" ] ||
    fail 1 "$package does not match its checksum, so it is not used" "try again, or use another copy of the release"
}

install_package() {
  set -- env DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 apt-get --quiet -o DPkg::Lock::Timeout=300
  [ "$(id -u)" = 0 ] || set -- sudo "$@"
  chmod -R a+rX "$work"
  # One unreachable third-party source fails the update, yet leaves the lists that matter usable.
  "$@" update </dev/null || true
  "$@" install --yes --no-remove "$work/$package" </dev/null ||
    fail 1 "apt cannot install $package" "mend what it says above, as a user who may use sudo, and run this again"
  printf '\n%s is installed. ' "$(/usr/bin/sparkd --version)"
  if [ -e /etc/sparkd/agent.env ]; then
    echo "The engines have kept serving. \`sparkd doctor\` on the head names the nodes that have another version."
  else
    echo "Next, on the head, run

  sudo sparkd init

It prints the line that joins each other node. After that, \`sparkd selftest\` proves the cluster."
  fi
}

# Nothing runs until the last line has arrived.
main() {
  case "$#:${1:-}:${2:-}" in
    1:?*://?*: | 2:?*://?*:--download) address=${1%/} ;;
    *) fail 2 "the script needs the release's address" "write \`sh install.sh https://HOST/PATH [--download]\`" ;;
  esac
  for program in curl dpkg apt-get; do
    command -v "$program" >/dev/null ||
      fail 1 "this machine has no $program" "install it; the packages are for DGX OS, Ubuntu and Debian"
  done
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  trap 'exit 1' HUP INT TERM
  choose_package
  download_package
  if [ $# = 1 ]; then
    install_package
  else
    mv "$work/$package" .
    echo "Next, on the head, run: sparkd upgrade ./$package"
  fi
}

main "$@"
