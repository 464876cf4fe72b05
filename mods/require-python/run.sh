#!/bin/bash
# Stops the launch if Python lacks something, before the engine can fall back to a slower kernel unnoticed.
#
#   MOD_REQUIRE_PYTHON  words of the form MODULE, MODULE:ATTRIBUTE, or MODULE:FUNCTION(), which must return true
set -euo pipefail

read -ra wanted <<<"${MOD_REQUIRE_PYTHON:?name the modules to check}"
exec python3 - "${wanted[@]}" <<'PYTHON'
import pkgutil
import sys

for name in sys.argv[1:]:
    try:
        found = pkgutil.resolve_name(name.removesuffix("()"))
    except (ImportError, AttributeError, ValueError) as error:
        sys.exit(f"{sys.executable} lacks {name}: {error}")
    if name.endswith("()") and not found():
        sys.exit(f"{name} is false in {sys.executable}")
    print(f"Found {name}")
PYTHON
