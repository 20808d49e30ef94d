"""Lays samples out in rows, and writes those to a file, whatever their number."""

import bisect
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from .tokenizer import Ids, as_ids

IGNORED = -100
# Arrays by the name of an input. They may be shorter than its rows.
Sample = dict[str, NDArray[Any]]

_OPEN_ROWS = 1024
_TYPE_NAMES = {"uint8": "U8", "uint16": "U16", "int32": "I32", "float32": "F32"}


@dataclass(frozen=True)
class Column:
    shape: tuple[int, ...]
    dtype: str
    padding: int = 0


def cut(parts: Iterable[Ids], length: int) -> Iterator[Ids]:
    """The tokens of all parts in pieces of `length`. The last may be shorter."""
    held = as_ids([])
    for part in parts:
        held = as_ids(held, part)
        whole = len(held) - len(held) % length
        yield from held[:whole].reshape(-1, length)
        held = held[whole:]
    if len(held):
        yield held


def pack(samples: Iterable[Sample], length: int) -> Iterator[Sample]:
    """Puts each sample, whole, into the fullest of the open rows that has room for it."""
    rows: list[tuple[int, list[Sample]]] = []
    for sample in samples:
        size = len(sample["input_ids"])
        place = bisect.bisect_left(rows, size, key=_room)
        room, members = rows.pop(place) if place < len(rows) else (length, [])
        members.append(sample)
        bisect.insort(rows, (room - size, members), key=_room)
        if len(rows) > _OPEN_ROWS or not _room(rows[0]):
            yield _join(rows.pop(0)[1])
    for _, members in rows:
        yield _join(members)


def _room(row: tuple[int, list[Sample]]) -> int:
    return row[0]


def _join(samples: list[Sample]) -> Sample:
    return {name: np.concatenate([each[name] for each in samples]) for name in samples[0]}


def write(
    path: Path, columns: dict[str, Column], rows: Iterable[Sample], metadata: dict[str, str]
) -> int:
    """Writes a .safetensors, or the one column of a .npy, and gives the number of rows.

    The header needs that number, so each column first waits in a file that has no name. The result
    appears whole or not at all, and not if there are no rows.
    """
    # Wider types come first, so that each is aligned.
    names = sorted(columns, key=lambda name: -np.dtype(columns[name].dtype).itemsize)
    columns = {name: columns[name] for name in names}
    with ExitStack() as stack:
        spools = [stack.enter_context(tempfile.TemporaryFile(dir=path.parent)) for _ in columns]
        count = 0
        for row in rows:
            for (name, column), spool in zip(columns.items(), spools, strict=True):
                padded = np.full(column.shape or 1, column.padding, column.dtype)
                padded[: len(row[name])] = row[name]
                spool.write(padded.tobytes())
            count += 1
        if not count:
            return 0
        draft = path.with_name(f".{path.name}.{os.getpid()}")
        stack.callback(draft.unlink, missing_ok=True)
        with draft.open("wb") as file:
            if path.suffix == ".npy":
                _write_npy_header(file, columns[names[0]], count)
            else:
                _write_safetensors_header(file, columns, count, metadata)
            for spool in spools:
                spool.seek(0)
                shutil.copyfileobj(spool, file)
                spool.close()
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    return count


def _write_npy_header(file: IO[bytes], column: Column, count: int) -> None:
    header = {"descr": np.dtype(column.dtype).str, "fortran_order": False}
    np.lib.format.write_array_header_1_0(file, header | {"shape": (count, *column.shape)})


def _write_safetensors_header(
    file: IO[bytes], columns: dict[str, Column], count: int, metadata: dict[str, str]
) -> None:
    header: dict[str, Any] = {"__metadata__": metadata}
    end = 0
    for name, column in columns.items():
        shape = (count, *column.shape)
        start, end = end, end + int(np.prod(shape)) * np.dtype(column.dtype).itemsize
        dtype = _TYPE_NAMES[column.dtype]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    file.write(len(text).to_bytes(8, "little") + text)
