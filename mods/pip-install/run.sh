#!/bin/bash
# Installs Python packages, with pip or else uv. With the local executor they stay in the user's environment.
#
#   MOD_PIP_INSTALL  the arguments of `pip install`, split at blanks; a wheel may lie beside this script
set -euo pipefail

read -ra arguments <<<"${MOD_PIP_INSTALL:?name the packages to install}"
if python3 -m pip --version &>/dev/null; then
  exec python3 -m pip install --disable-pip-version-check "${arguments[@]}"
elif command -v uv >/dev/null; then
  exec uv pip install --python "$(command -v python3)" "${arguments[@]}"
fi
echo "There is neither pip nor uv here" >&2
exit 1
