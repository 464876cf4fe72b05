#!/bin/bash
# Changes fields of the model's config.json, and leaves the cache's own copy alone. $SPARKD_MODS/model-config/model gets
# the new file and links to the model's others: serve that folder, or give it to vLLM as --hf-config-path.
#
#   MOD_CONFIG_PATCH   a JSON merge patch: objects merge, and null removes a field
#   MOD_CONFIG_SOURCE  the model's folder (default: its snapshot in the node's cache)
set -euo pipefail

exec python3 patch_config.py "${MOD_CONFIG_SOURCE:-${SPARKD_MODEL_PATH-}}" model "${MOD_CONFIG_PATCH:?set it to a JSON object}"
