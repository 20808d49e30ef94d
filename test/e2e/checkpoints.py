"""Reads a checkpoint as docs/checkpoints.md describes it, with none of the product's code."""

import json
from pathlib import Path

import numpy as np

TYPES = {"F32": "<f4", "F16": "<f2", "BF16": "<u2", "I64": "<i8", "BOOL": "?"}


def list_checkpoints(out: str = "run") -> list[Path]:
    """The oldest comes first."""
    return sorted(Path(out, "checkpoints").glob("step-" + "[0-9]" * 8))


def saved_steps(out: str = "run") -> list[int]:
    return [int(path.name.removeprefix("step-")) for path in list_checkpoints(out)]


def read_checkpoint(out: str = "run") -> dict[str, np.ndarray]:
    """The newest, with each state of the optimizer as "optimizer/STATE/PARAMETER"."""
    folder = list_checkpoints(out)[-1]
    manifest = json.loads((folder / "manifest.json").read_text())
    tensors = {}
    for section in (manifest["changing"], manifest["frozen"]):
        for record in section["tensors"]:
            view, tile, kind = record["view"], record["tile"], TYPES[record["dtype"]]
            grid = [-(-size // step) for size, step in zip(view, tile, strict=True)]
            tiles = np.zeros(grid + tile, kind)
            for begin, end, part, offset in record["pieces"]:
                file = folder / section["parts"][part]["name"]
                tiles.reshape(-1)[begin:end] = np.fromfile(file, kind, end - begin, offset=offset)
            order = [axis for dim in range(len(view)) for axis in (dim, dim + len(view))]
            padded = tiles.transpose(order).reshape(np.multiply(grid, tile).astype(int))
            whole = padded[tuple(map(slice, view))].reshape(record["shape"])
            for name in record["names"] or [f"optimizer/{record['state']}/{record['parameter']}"]:
                tensors[name] = whole
    return tensors


def assert_same_checkpoint(out: str, other: str) -> None:
    found, wanted = read_checkpoint(out), read_checkpoint(other)
    assert any(name.startswith("optimizer/") for name in wanted)
    assert found.keys() == wanted.keys()
    for name, tensor in wanted.items():
        assert found[name].tobytes() == tensor.tobytes(), name
