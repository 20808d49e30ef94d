"""Reads text and JSON records piece by piece, from files as people save them."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from .._errors import OsloError

_BLOCK = 1 << 16
_COMPRESSIONS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh91AY&SY": bz2, b"\xfd7zXZ": lzma}
# The mark of UTF-32 LE starts with that of UTF-16 LE.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# A decoder reads ahead, so it marks a fault where it lies in place of raising.
_FAULT = "\udc80"
codecs.register_error("oslo-mark", lambda error: (_FAULT, error.end))  # type: ignore[attr-defined]
_SPACE = re.compile(r"\s*")


class TextError(OsloError):
    """The text, or the model that it is for, cannot be used."""


@dataclass(frozen=True)
class Record:
    path: Path
    line: int
    fields: dict[str, Any]

    def refuse(self, reason: str) -> TextError:
        return _blame(self.path, self.line, reason)

    def string(self, key: str) -> str:
        value = self.fields.get(key)
        if not isinstance(value, str):
            raise self.refuse(f'"{key}" is {brief(value)}, wanted a string')
        return self.checked(value)

    def checked(self, text: str) -> str:
        try:
            text.encode()
        except UnicodeEncodeError as error:
            half = f"\\u{ord(text[error.start]):x}"
            raise self.refuse(f"{half} is half of a character; remove it") from None
        return text


def brief(value: Any) -> str:
    text = json.dumps(value)
    return text if len(text) <= 60 else text[:57] + "..."


def _blame(path: Path, line: int, reason: str) -> TextError:
    return TextError(f"{path}:{line}: {reason}")


def holds_records(path: Path) -> bool:
    name = re.sub(r"\.(gz|bz2|xz)$", "", path.name.lower())
    return name.endswith((".jsonl", ".ndjson", ".json"))


def _decompress(file: io.BufferedReader) -> BinaryIO:
    head = re.sub(rb"^BZh[1-9]", b"BZh9", file.peek())
    module = next((each for magic, each in _COMPRESSIONS.items() if head.startswith(magic)), None)
    return module.open(file) if module else file


def _guess_encoding(head: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows in the zero halves of its ASCII characters.
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > 2 * min(even, odd) + len(head) // 8:
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8-sig"


def read_blocks(path: Path) -> Iterator[str]:
    """The file's text, with "\\n" for any line's end."""
    line = 1
    try:
        with path.open("rb") as file, _decompress(file) as stream:
            encoding = _guess_encoding(stream.read(1024))
            stream.seek(0)
            text = io.TextIOWrapper(stream, encoding, errors="oslo-mark")
            while block := text.read(_BLOCK):
                if faults := [at for at in map(block.find, (_FAULT, "\0")) if at >= 0]:
                    name = encoding.removesuffix("-sig").upper()
                    reason = f"this is no {name} text; convert it to UTF-8, with iconv for example"
                    raise _blame(path, line + block.count("\n", 0, min(faults)), reason)
                line += block.count("\n")
                yield block
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        cause = getattr(error, "strerror", None) or error
        raise _blame(path, line, f"cannot read on from here: {cause}") from None


class _Scanner:
    """JSON values from a stream of blocks. It holds little more than the value that it reads."""

    def __init__(self, path: Path) -> None:
        self._path, self._blocks = path, read_blocks(path)
        self._text, self._at, self.line = "", 0, 1
        self._decoder = json.JSONDecoder()

    def _read_more(self) -> bool:
        """Doubles what is held, so that a long value is parsed only a few times."""
        rest = self._text[self._at :]
        more = [next(self._blocks, "") for _ in range(len(rest) // _BLOCK + 1)]
        self._text, self._at = "".join([rest, *more]), 0
        return bool(more[0])

    def _advance(self, end: int) -> None:
        self.line += self._text.count("\n", self._at, end)
        self._at = end

    def peek(self) -> str:
        """The next character that is no space, or "" at the end."""
        while True:
            self._advance(_SPACE.match(self._text, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def take(self, character: str) -> bool:
        if found := self.peek() == character:
            self._at += 1
        return found

    def read_record(self) -> Record:
        # Files that were joined with cat have such marks inside.
        self.take("\ufeff")
        self.peek()
        while True:
            try:
                value, end = self._decoder.raw_decode(self._text, self._at)
                break
            except json.JSONDecodeError as error:
                # No string spans lines, so a fault before a line's end is not for lack of text.
                if self._text.find("\n", error.pos) < 0 and self._read_more():
                    continue
                raise self.refuse(f"this record is no JSON ({error.msg.lower()})") from None
            except (RecursionError, ValueError):
                raise self.refuse("this record is too deep, or has too long a number") from None
        if not isinstance(value, dict):
            raise self.refuse(f'found {brief(value)}, wanted an object such as {{"text": "..."}}')
        record = Record(self._path, self.line, value)
        self._advance(end)
        return record

    def refuse(self, reason: str) -> TextError:
        return _blame(self._path, self.line, reason)


def read_records(path: Path) -> Iterator[Record]:
    """Of JSON Lines, or of one JSON array."""
    scanner = _Scanner(path)
    if scanner.take("["):
        while not scanner.take("]"):
            yield scanner.read_record()
            if not scanner.take(",") and scanner.peek() != "]":
                raise scanner.refuse("wanted , or ] after a record of the array")
    while scanner.peek():
        yield scanner.read_record()
