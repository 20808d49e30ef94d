"""Arrays nested in dicts, tuples, lists and dataclasses. An array's name is its dotted path."""

import dataclasses
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ._errors import OsloError


def is_instance(value: Any, module: str, name: str) -> bool:
    """Without importing a framework that the user has not."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def map_arrays(function: Callable[[str, Any], Any], tree: Any, path: str = "") -> Any:
    """The same tree with `function(name, array)` for each array. Other leaves stay."""

    def visit(key: object, child: Any) -> Any:
        return map_arrays(function, child, f"{path}.{key}" if path else str(key))

    if hasattr(tree, "__array__") and not np.isscalar(tree):
        return function(path, tree)
    if isinstance(tree, Mapping):
        return {key: visit(key, child) for key, child in tree.items()}
    if isinstance(tree, tuple) and hasattr(tree, "_fields"):
        return type(tree)(*map(visit, tree._fields, tree))
    if isinstance(tree, tuple | list):
        return type(tree)(visit(index, child) for index, child in enumerate(tree))
    if dataclasses.is_dataclass(tree) and not isinstance(tree, type):
        names = [field.name for field in dataclasses.fields(tree) if field.init]
        return dataclasses.replace(tree, **{key: visit(key, getattr(tree, key)) for key in names})
    return tree


def name_arrays(tree: Any) -> dict[str, Any]:
    arrays: dict[str, Any] = {}

    def add(name: str, array: Any) -> Any:
        if name in arrays:
            raise OsloError(f"two arrays are both named '{name}'; rename one")
        arrays[name] = array
        return array

    map_arrays(add, tree)
    return arrays


def check_inputs(arrays: Mapping[str, Any], example: Mapping[str, Any], partial: bool) -> None:
    """With `partial`, some of the example's names are enough."""
    missing = [name for name in example if name not in arrays]
    if missing and (not partial or len(missing) == len(example)):
        raise OsloError(
            f"the data holds {list(arrays)} but not {missing}; nest it like the example"
        )


def to_numpy(array: Any) -> np.ndarray[Any, Any]:
    if hasattr(array, "detach"):
        array = array.detach().cpu()
        # NumPy has no bf16.
        if array.is_floating_point() and array.element_size() < 4:
            array = array.float()
        array = array.numpy()
    array = np.asarray(array)
    return np.asarray(array, array.dtype.newbyteorder("="), order="C")


def stand_in_loss(outputs: Any, *_: Any) -> Any:
    """For a model that only predicts: a scalar that depends on all that it returns."""
    return sum(array.float().mean() for array in name_arrays(outputs).values())
