"""Lets code that was written for one sample, such as one graph, run under `torch.vmap`."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_FILLS = {torch.zeros: 0, torch.ones: 1}
_AS_SCATTERS = {
    torch.index_add: torch.Tensor.scatter_add,
    torch.Tensor.index_add: torch.Tensor.scatter_add,
    torch.Tensor.index_add_: torch.Tensor.scatter_add_,
}


class PerSample(TorchFunctionMode):
    """Gives each sample its own accumulators, and avoids what vmap runs sample by sample."""

    def __init__(self, mapped: torch.Tensor) -> None:
        super().__init__()
        self._mapped = mapped

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function in _AS_SCATTERS:
            return _add_slices(_AS_SCATTERS[function], *args, **kwargs)
        if twin := _find_pointwise_twin(function):
            return args[0].copy_(twin(*args, **kwargs))
        result = function(*args, **kwargs)
        if function in _FILLS and result.ndim:
            return self._mapped.new_full(result.shape, _FILLS[function], dtype=result.dtype)
        return result


def _find_pointwise_twin(function: Callable[..., Any]) -> Any:
    """The out-of-place form of an in-place method such as `clamp_`."""
    name = getattr(function, "__name__", "")
    if not name.endswith("_") or getattr(torch.Tensor, name, None) is not function:
        return None
    op = getattr(torch.ops.aten, name[:-1], None) if not name.startswith("_") else None
    if op and any(torch.Tag.pointwise in getattr(op, each).tags for each in op.overloads()):
        return getattr(torch.Tensor, name[:-1], None)
    return None


def _add_slices(
    scatter: Callable[..., torch.Tensor],
    input: torch.Tensor,
    dim: int,
    index: torch.Tensor,
    source: torch.Tensor,
    alpha: float = 1,
) -> torch.Tensor:
    shape = [-1 if other == dim % source.ndim else 1 for other in range(source.ndim)]
    spread = index.long().reshape(shape).expand_as(source)
    return scatter(input, dim, spread, source if alpha == 1 else alpha * source)
