"""A tokenizer's folder, as transformers should see it."""

import codecs
import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from .files import TextError, read_blocks

_TEXTS = ("*.json", "*.jinja", "vocab.txt", "merges.txt", "additional_chat_templates/*")
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_SETTINGS = ("config.json", "tokenizer_config.json")
# The settings whose values transformers may open as files.
_FILE_KEY = re.compile(r"vocab|merges|\w+_(files?|spm)")


@contextmanager
def show_cleanly(folder: Path) -> Iterator[Path]:
    """The folder, or a stand-in whose text is plain UTF-8 and names no file outside it."""
    texts = {
        file.relative_to(folder): text
        for pattern in _TEXTS
        for file in folder.glob(pattern)
        if file.is_file() and (text := _clean(file)) is not None
    }
    if not texts:
        yield folder
        return
    with tempfile.TemporaryDirectory(prefix="oslo-") as scratch:
        for file in [*folder.iterdir(), *folder.glob(_TEXTS[-1])]:
            name = file.relative_to(folder)
            if file.is_dir():
                Path(scratch, name).mkdir()
            elif name in texts:
                Path(scratch, name).write_text(texts[name], "utf-8")
            else:
                Path(scratch, name).symlink_to(file.absolute())
        yield Path(scratch)


def _clean(file: Path) -> str | None:
    """None if it may stay as it is."""
    with file.open("rb") as stream:
        is_marked = stream.read(3).startswith(_MARKS)
    if file.name not in _SETTINGS:
        return "".join(read_blocks(file)) if is_marked else None
    try:
        settings = json.loads("".join(read_blocks(file)))
    except ValueError as error:
        raise TextError(f"{file} is not valid JSON: {error}") from None
    if not isinstance(settings, dict):
        raise TextError(f"{file} holds no JSON object")
    # Many a published file still has the paths of its author's cache, so they are no error.
    kept = {
        key: value
        for key, value in settings.items()
        if not (_FILE_KEY.fullmatch(key) and _leads_outside(value))
    }
    return json.dumps(kept) if is_marked or len(kept) < len(settings) else None


def _leads_outside(name: Any) -> bool:
    if isinstance(name, list):
        return any(map(_leads_outside, name))
    return isinstance(name, str) and (name.startswith("/") or ".." in PurePosixPath(name).parts)
