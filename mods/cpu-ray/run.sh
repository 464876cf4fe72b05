#!/bin/bash
# Lets vLLM's CPU build run on Ray: it asks for the one "GPU" that each Ray node declares, and talks over the network.
# No package is changed: Python finds this folder's sitecustomize.py through the recipe's `PYTHONPATH: $SPARKD_MODS/cpu-ray`.
set -euo pipefail

if [[ :${PYTHONPATH-}: != *":$PWD:"* ]]; then
  echo "Add \`PYTHONPATH: \$SPARKD_MODS/${PWD##*/}\` to the recipe's env" >&2
  exit 1
fi
