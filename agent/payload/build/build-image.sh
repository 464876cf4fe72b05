#!/bin/bash
# Builds an image on a node, as the node's user, with that user's Docker login and cache.
#
#   build-image NAME ORIGIN docker ARGUMENT...           runs `docker build`
#   build-image NAME ORIGIN SCRIPT KEY ARGUMENT...       runs the source's own script, which must take -j and -t
#
# The source is $SPARKD_MODS/source, or else the working folder.
set -euo pipefail

name=$1 label="sparkd.built-from=$2" how=$3
shift 3
copy=$SPARKD_MODS/source
builds=$HOME/.cache/sparkd/builds

SPARKD_BUILD_DOCKER=$(command -v docker) || { echo "docker: command not found" >&2 && exit 127; }
export SPARKD_BUILD_DOCKER PATH=$SPARKD_DIR/build:$PATH BUILDKIT_PROGRESS=plain

mkdir -p "$builds"
exec 9>"$builds/lock"
flock --nonblock 9 || { echo "sparkd: waiting for the node's other build" && flock 9; }
echo "sparkd: building $name, which may run $SPARKD_BUILD_JOBS compilers at once"

if [[ $how == docker ]]; then
  [[ ! -d $copy ]] || cd "$copy"
  exec docker build --tag "$name" --label "$label" "$@" .
fi

# The script keeps wheels beside itself, which save hours at the next build. So it has a lasting folder, in which only
# the source's own files are replaced.
if [[ -d $copy ]]; then
  mkdir -p "$builds/$1"
  cd "$builds/$1"
  [[ ! -f .sparkd-files ]] || xargs -0 rm -f -- <.sparkd-files
  (cd "$copy" && find . ! -type d -print0) >.sparkd-files
  cp -RP "$copy/." .
fi
bash "./$how" -j "$SPARKD_BUILD_JOBS" "${@:2}" -t "$name"
docker image inspect "$name" &>/dev/null || { echo "error: $how has made no image $name" >&2 && exit 1; }
docker build --quiet --tag "$name" --label "$label" - <<<"FROM $name" >/dev/null
