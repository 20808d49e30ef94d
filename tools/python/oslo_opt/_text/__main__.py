"""The compiler's way to a tokenizer: `python -m oslo_opt._text FOLDER`.

FOLDER/request.json has
- "config", "set" and "added" as for oslo_opt._folders; the config is empty if there is none,
- "tokenizer", a folder, and "files", the text,
- "settings", the fields of `tasks.Settings`,
- "inputs", the row's shape of each input that a model takes, and its "vocabulary"; or nulls,
- "output", a .safetensors or .npy; with "blank", one row of padding,
- "watched", whether to show progress on the terminal.

Paths are bytes in hex. FOLDER/reply.json gets an "error", or the lines of a "summary" and what to
"set" in the config, as KEY=VALUE.
"""

import json
import sys
from pathlib import Path


def main(folder: Path) -> None:
    # transformers would take seconds to import it, for nothing.
    sys.modules["torch"] = None  # type: ignore[assignment]
    from .._errors import OsloError
    from .job import run

    try:
        reply = run(json.loads((folder / "request.json").read_bytes()))
    except OsloError as error:
        reply = {"error": str(error)}
    except OSError as error:
        reply = {"error": f"cannot write the tokens: {error}"}
    except Exception as error:
        reply = {"error": f"cannot tokenize: {type(error).__name__}: {error}"}
    if "error" in reply:
        reply["error"] = " ".join(reply["error"].split())
    (folder / "reply.json").write_text(json.dumps(reply, ensure_ascii=False), "utf-8", "replace")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
