"""Reports the version of the package that the first argument names, without importing it, to the progress file.

The other arguments are flags. Each is reported as unmet unless the files that define the package's arguments have it.
"""

import importlib.util
import os
import sys

if spec := importlib.util.find_spec(sys.argv[1]):
    from importlib import metadata
    from pathlib import Path

    version = next((it.version for it in metadata.distributions(name=sys.argv[1])), "0")
    os.write(3, f"engine {version}\n".encode())

    folders = map(Path, spec.submodule_search_locations or [])
    files = [it for folder in folders for pattern in ("*/*arg*.py", "*/*arg*/**/*.py") for it in folder.glob(pattern)]
    sources = b"".join(it.read_bytes() for it in files).replace(b"_", b"-")
    # Every engine has --dtype, so files without it are not the right ones.
    for flag in sys.argv[2:] if b"dtype" in sources else []:
        if flag.removeprefix("--").encode() not in sources:
            os.write(3, f"unmet flag {flag}\n".encode())
