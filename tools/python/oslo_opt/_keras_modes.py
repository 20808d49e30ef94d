"""Keras's back end is written for eager tensors. These modes make what it does traceable."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

_ARITHMETIC = {
    **dict.fromkeys((torch.Tensor.add, torch.Tensor.__add__, torch.Tensor.__radd__), torch.add),
    **dict.fromkeys((torch.Tensor.mul, torch.Tensor.__mul__, torch.Tensor.__rmul__), torch.mul),
}


class Unseeded(TorchFunctionMode):
    """Keras reads its seeds into Python. Oslo has its own seed, so any answer will do."""

    def __init__(self, seeds: list[torch.Tensor]) -> None:
        super().__init__()
        self._seeds = WeakIdKeyDictionary()
        for seed in seeds:
            self._seeds[seed] = True

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        is_seed = any(_look_up(self._seeds, each) for each in args)
        if is_seed and function is torch.Tensor.__int__:
            return 0
        options = {key: value for key, value in (kwargs or {}).items() if key != "generator"}
        result = function(*args, **options)
        for tensor in result if isinstance(result, tuple) else [result]:
            if is_seed and isinstance(tensor, torch.Tensor):
                self._seeds[tensor] = True
        return result


class Means(TorchFunctionMode):
    """Keras takes a mean as `divide_no_nan(sum(x), prod(tensor(x.shape)))`.

    That would fix the batch size, and miscount a short batch. This follows sizes through the
    tensors that hold them, and records a mean.
    """

    def __init__(self) -> None:
        super().__init__()
        self._sizes = WeakIdKeyDictionary()
        self._recipes = WeakIdKeyDictionary()
        self._falsehoods = WeakIdKeyDictionary()

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        first = args[0] if args else None
        if function is torch.as_tensor and (sizes := _as_sizes(first)):
            return self._hold(sizes, isinstance(first, torch.SymInt), kwargs)
        if function is torch.where and _look_up(self._falsehoods, first):
            return args[2]
        if function is torch.divide and _look_up(self._recipes, first):
            sizes = _look_up(self._sizes, args[1])
            if sizes and args[1].ndim == 0:
                return self._divide(first, sizes[0])
        result = function(*args, **kwargs)
        if function is torch.sum and result.ndim == 0:
            self._recipes[result] = (torch.sum, first)
        if function in _ARITHMETIC and result.ndim == 0 and not kwargs:
            self._recipes[result] = (_ARITHMETIC[function], *args)
        if sizes := _look_up(self._sizes, first):
            if function is torch.Tensor.to:
                self._sizes[result] = sizes
            elif function is torch.prod:
                self._sizes[result] = [math.prod(sizes)]
            elif function is torch.Tensor.__eq__ and type(args[1]) is int and args[1] == 0:
                self._falsehoods[result] = result.ndim == 0
        return result

    def _hold(self, sizes: list[Any], is_scalar: bool, kwargs: Any) -> torch.Tensor:
        scalars = [torch.full((), size, **kwargs) for size in sizes]
        tensor = scalars[0] if is_scalar else torch.stack(scalars)
        self._sizes[tensor] = sizes
        return tensor

    def _divide(self, total: Any, size: Any) -> Any:
        """Moves the division down to the sums, which a regulariser has scaled and added."""
        match _look_up(self._recipes, total):
            case (torch.sum, summed) if statically_known_true(summed.numel() % size == 0):
                factor = summed.numel() // size
                mean = summed.mean(dtype=total.dtype)
                return mean if statically_known_true(factor == 1) else mean * factor
            case (torch.add, left, right):
                return self._divide(left, size) + self._divide(right, size)
            case (torch.mul, left, right):
                if _look_up(self._recipes, left):
                    return self._divide(left, size) * right
                return left * self._divide(right, size)
        return total / size


def _look_up(table: Any, key: Any) -> Any:
    return table.get(key) if isinstance(key, torch.Tensor) else None


def _as_sizes(data: Any) -> list[Any]:
    """Empty unless one of them is symbolic."""
    items = list(data) if isinstance(data, tuple | list) else [data]
    is_flat = all(isinstance(item, int | torch.SymInt) for item in items)
    return items if is_flat and any(isinstance(item, torch.SymInt) for item in items) else []
