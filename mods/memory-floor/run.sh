#!/bin/bash
# Kills the engine when the node's available memory falls below a floor, so that the node itself survives.
#
#   MOD_MEMORY_FLOOR_GIB  the floor (default: 6)
set -euo pipefail

floor=${MOD_MEMORY_FLOOR_GIB:-6}
[[ $floor =~ ^[1-9][0-9]{0,5}$ ]] || { echo "MOD_MEMORY_FLOOR_GIB is not a whole number of GiB" >&2 && exit 1; }

available_kib() {
  local name amount
  while read -r name amount _; do
    if [[ $name == MemAvailable: ]]; then echo "$amount"; fi
  done </proc/meminfo
}

# The parent becomes the engine. Until then the memory may belong to the deployment that this one replaces.
parent_command() { cksum <"/proc/$PPID/cmdline"; }
waiting=$(parent_command)
{
  while [[ $(parent_command) == "$waiting" ]]; do sleep 0.5; done
  while (($(available_kib) >= floor * 1024 * 1024)); do sleep 0.5; done
  echo "memory-floor: less than $floor GiB is available, so the engine is killed"
  kill -KILL "$PPID"
} &
echo "Keeping $floor GiB available"
