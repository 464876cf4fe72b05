"""Reports the version of the package that the argument names, without importing it, to the progress file."""

import importlib.util
import os
import sys

if importlib.util.find_spec(sys.argv[1]):
    from importlib import metadata

    version = next((it.version for it in metadata.distributions(name=sys.argv[1])), "0")
    os.write(3, f"engine {version}\n".encode())
