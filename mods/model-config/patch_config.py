"""Usage: patch_config.py SOURCE TARGET PATCH"""

import json
import sys
from pathlib import Path


def merge(original: object, patch: object) -> object:
    if not isinstance(patch, dict):
        return patch
    merged = dict(original) if isinstance(original, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = merge(merged.get(key), value)
    return merged


def main(source: Path, target: Path, text: str) -> None:
    try:
        patch = json.loads(text)
    except ValueError as error:
        sys.exit(f"MOD_CONFIG_PATCH is not JSON: {error}")
    if not isinstance(patch, dict):
        sys.exit("MOD_CONFIG_PATCH is not a JSON object")
    config = source / "config.json"
    if not config.is_file():
        sys.exit(f"There is no {config}: download the model on this node, or set MOD_CONFIG_SOURCE")
    target.mkdir()
    for entry in source.absolute().iterdir():
        if entry.name != config.name:
            (target / entry.name).symlink_to(entry)
    (target / config.name).write_text(json.dumps(merge(json.loads(config.read_bytes()), patch), indent=2))
    print(f"Wrote {target.absolute() / config.name}; changed: {', '.join(patch) or 'nothing'}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
