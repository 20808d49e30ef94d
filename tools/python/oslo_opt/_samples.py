"""Makes batches of the samples and the batches that a dataset gives."""

from collections.abc import Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np

from ._errors import OsloError
from ._trees import map_arrays, name_arrays, to_numpy

Arrays = dict[str, np.ndarray[Any, Any]]


def as_batch_of_one(sample: Any) -> Any:
    """Numbers and lists of them become arrays, and a dict loses its strings."""
    if _is_numbers(sample):
        return np.asarray(sample)[None]
    if isinstance(sample, Mapping):
        return {
            key: as_batch_of_one(part) for key, part in sample.items() if not isinstance(part, str)
        }
    if type(sample) in (tuple, list):
        return tuple(map(as_batch_of_one, sample))
    if hasattr(sample, "_fields"):
        return type(sample)(*map(as_batch_of_one, sample))
    return map_arrays(lambda _, array: array[None], sample)


def _is_numbers(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and _is_numbers(value[0])
    return isinstance(value, Number | np.bool_)


def looks_like_sample(item: Any) -> bool:
    """Whether it cannot be a batch, whose arrays all have the samples first."""
    if isinstance(item, Mapping):
        parts = list(item.values())
    else:
        parts = list(item) if isinstance(item, tuple | list) else [item]
    shapes = {name: tuple(array.shape) for name, array in name_arrays(item).items()}
    leading = {shape[:1] for shape in shapes.values()}
    tokens = shapes.get("input_ids", shapes.get("", ()))
    return any(map(_is_numbers, parts)) or len(leading) > 1 or () in leading or len(tokens) == 1


def count_rows(arrays: Mapping[str, Any]) -> int:
    leading = {tuple(array.shape[:1]) for array in arrays.values()}
    if len(leading) != 1 or () in leading:
        shapes = ", ".join(f"{name} {list(array.shape)}" for name, array in arrays.items())
        raise OsloError(
            f"the data gave {shapes or 'no arrays'}, but every array must have the samples first"
        )
    return int(leading.pop()[0])


def conform(arrays: Mapping[str, Any], first: Arrays) -> Arrays:
    """Copies, in the types of `first`. A dataset may reuse its arrays."""
    if missing := first.keys() - arrays.keys():
        raise OsloError(f"the data began with {sorted(first)}, but later lacks {sorted(missing)}")
    copies = {}
    for name, model in first.items():
        array = to_numpy(arrays[name])
        if array.shape[1:] != model.shape[1:]:
            raise OsloError(
                f"a sample's '{name}' has the shape {list(array.shape[1:])}, but the first had "
                f"{list(model.shape[1:])}; pad all samples to one shape"
            )
        copies[name] = array.astype(model.dtype)
        is_exact = array.dtype == model.dtype or model.dtype.kind == "f"
        if not is_exact and not np.array_equal(copies[name], array):
            raise OsloError(
                f"a sample's '{name}' is {array.dtype}, but the first was {model.dtype}; give all "
                "samples one type"
            )
    return copies


def join(batches: Sequence[Arrays]) -> Arrays:
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def join_trees(batches: Sequence[Any], rows: int) -> Any:
    """The first rows, nested like the first batch."""
    named = [name_arrays(batch) for batch in batches]
    if len(batches) == 1:
        return map_arrays(lambda _, array: array[:rows], batches[0])
    first = {name: to_numpy(array) for name, array in named[0].items()}
    joined = join([conform(arrays, first) for arrays in named])

    def replace(name: str, array: Any) -> Any:
        part = joined[name][:rows]
        return array.new_tensor(part) if hasattr(array, "new_tensor") else part

    return map_arrays(replace, batches[0])
