#!/bin/bash
# Copies the tuned MoE files (E=….json) that you put beside this script into the recipe's own VLLM_TUNED_CONFIG_FOLDER.
# A recipe that does not set that variable needs no mod: use `sparkd tuned add`.
set -euo pipefail
shopt -s nullglob

folder=${VLLM_TUNED_CONFIG_FOLDER:?set it in the recipe, or use sparkd tuned add}
files=(E=*.json)
mkdir -p "$folder"
if ((${#files[@]} == 0)); then
  echo "This mod holds no tuned files; vLLM uses those already in $folder, or its defaults"
else
  cp --verbose "${files[@]}" "$folder/"
fi
