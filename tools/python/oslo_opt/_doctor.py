"""Tells `oslo doctor` which packages this Python has. It imports none of them.

The request lists those without which it should fail, so that the next Python is asked.
"""

import json
import platform
import sys
from importlib import metadata
from pathlib import Path

_USES = {
    "torch": "exporting PyTorch and Hugging Face models",
    "transformers": "tokenizers, and Hugging Face families that are not built in",
    "keras": "exporting Keras models",
    "jax": "exporting JAX functions",
}


def _describe(name: str) -> dict[str, str]:
    try:
        return {"name": name, "version": metadata.version(name)}
    except metadata.PackageNotFoundError:
        return {"name": name, "remedy": f"for {_USES[name]}, run 'pip install {name}'"}


if __name__ == "__main__":
    for required in json.loads(Path(sys.argv[1], "request.json").read_bytes()):
        metadata.version(required)
    reply = {
        "python": f"{platform.python_version()}, {sys.executable}",
        "packages": [_describe(name) for name in _USES],
    }
    Path(sys.argv[1], "reply.json").write_text(json.dumps(reply))
