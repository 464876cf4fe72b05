#!/bin/bash
# Keeps dropping model files from the page cache while the rank lives, since a Spark's GPU needs the same memory. It
# needs no privilege, and leaves other files and mapped pages alone.
#
#   MOD_DROP_FOLDER      where the files are (default: the Hugging Face cache)
#   MOD_DROP_INTERVAL_S  the pause between rounds (default: 10)
set -euo pipefail

folder=${MOD_DROP_FOLDER:-${HF_HOME:?}}
interval=${MOD_DROP_INTERVAL_S:-10}
[[ -d $folder ]] || { echo "$folder is not a folder" >&2 && exit 1; }
[[ $interval =~ ^[1-9][0-9]*$ ]] || { echo "MOD_DROP_INTERVAL_S is not a whole number of seconds" >&2 && exit 1; }

while true; do
  find -H "$folder" -type f -size +1M -exec dd if={} iflag=nocache count=0 status=none \; || true
  sleep "$interval"
done &>/dev/null &
echo "Dropping $folder from the page cache every $interval s"
