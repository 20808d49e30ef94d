"""`x[mask]` has a size that depends on data. Its usual ends can do without it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

_ELEMENTWISE = {
    *("abs", "add", "clamp", "div", "exp", "float", "log", "long", "mul", "neg", "pow", "radd"),
    *("rmul", "rsub", "sigmoid", "sqrt", "square", "sub", "tanh", "truediv"),
}
_LOSSES = (
    functional.binary_cross_entropy,
    functional.binary_cross_entropy_with_logits,
    functional.huber_loss,
    functional.l1_loss,
    functional.mse_loss,
    functional.smooth_l1_loss,
)


class _Selection(NamedTuple):
    mask: torch.Tensor
    rows: torch.Tensor
    """All of them, selected or not, along dimension 0."""
    by_sample: bool = False
    """Viewed as [samples, those selected of each, ...]."""


class Selections(TorchFunctionMode):
    """Follows a selection through elementwise ops to a sum, a mean or a loss, or to the last one
    of each sample, and computes that from all rows. Any other use keeps the selection itself.
    """

    def __init__(self) -> None:
        super().__init__()
        self._selections = WeakIdKeyDictionary()

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        name = getattr(function, "__name__", "")
        name = name[2:-2] if name.startswith("__") else name
        found = [self._find(each) for each in args]
        if any(found) and (end := _finish(function, name, found, args, kwargs)) is not None:
            return end
        result = function(*args, **kwargs)
        if any(found):
            selection = _follow(function, name, found, args, kwargs)
            if result is args[0]:  # It may have been changed in place.
                self._selections.pop(result, None)
        else:
            selection = _select(*args) if name == "getitem" else None
        if selection:
            self._selections[result] = selection
        return result

    def _find(self, value: Any) -> Any:
        return self._selections.get(value) if isinstance(value, torch.Tensor) else None


def _is_whole(index: Any) -> bool:
    return isinstance(index, slice) and index == slice(None)


def _select(source: torch.Tensor, index: Any) -> _Selection | None:
    mask, *rest = index if isinstance(index, tuple) and index else (index,)
    if getattr(mask, "dtype", None) != torch.bool or not mask.ndim or not all(map(_is_whole, rest)):
        return None
    return _Selection(mask, _hide(mask, source.flatten(0, mask.ndim - 1), 0))


def _hide(mask: torch.Tensor, rows: torch.Tensor, filler: int) -> torch.Tensor:
    """With a select, since what is not selected may be NaN."""
    return rows.masked_fill(~mask.reshape(-1, *[1] * (rows.ndim - 1)), filler)


def _shared_mask(found: list[Any]) -> Any:
    first, *rest = filter(None, found)
    is_shared = all(
        each.mask is first.mask and each.rows.ndim == first.rows.ndim and not each.by_sample
        for each in (first, *rest)
    )
    return first.mask if is_shared else None


def _follow(
    function: Callable[..., Any], name: str, found: list[Any], args: Any, kwargs: Any
) -> _Selection | None:
    first = found[0]
    if name in ("view", "reshape") and first and first.mask.ndim == 2:
        wanted = (first.mask.shape[0], -1, *first.rows.shape[1:])
        if len(args) - 1 == len(wanted) and all(map(_is_same_size, args[1:], wanted)):
            return _Selection(first.mask, first.rows, by_sample=True)
    mask = _shared_mask(found)
    rank = next(filter(None, found)).rows.ndim
    others = [each for each, selection in zip(args, found, strict=True) if not selection]
    are_shared = all(getattr(each, "ndim", 0) < rank for each in (*others, *kwargs.values()))
    if name not in _ELEMENTWISE or mask is None or not are_shared:
        return None
    operands = [each.rows if each else arg for arg, each in zip(args, found, strict=True)]
    return _Selection(mask, _hide(mask, function(*operands, **kwargs), 0))


def _is_same_size(one: Any, other: Any) -> bool:
    return isinstance(one, int | torch.SymInt) and statically_known_true(one == other)


def _finish(
    function: Callable[..., Any], name: str, found: list[Any], args: Any, kwargs: Any
) -> torch.Tensor | None:
    first = found[0]
    if first and first.by_sample:
        index = args[1] if name == "getitem" and isinstance(args[1], tuple) else ()
        is_last = len(index) > 1 and isinstance(index[1], int) and index[1] == -1
        return _last(first) if is_last and all(map(_is_whole, (index[0], *index[2:]))) else None
    if name in ("sum", "mean") and len(args) == 1 and not kwargs:
        return _reduce(first.mask, first.rows, name)
    reduction = kwargs.get("reduction")
    if len(found) != 2 or not all(found) or reduction not in ("sum", "mean"):
        return None
    mask, targets = first.mask, found[1]
    if function in _LOSSES and _shared_mask(found) is not None and kwargs.get("weight") is None:
        terms = function(first.rows, targets.rows, **kwargs | {"reduction": "none"})
        return _reduce(mask, _hide(mask, terms, 0), reduction)
    is_by_class = function in (functional.cross_entropy, functional.nll_loss)
    if is_by_class and targets.mask is mask and not targets.rows.is_floating_point():
        return function(first.rows, _hide(mask, targets.rows, kwargs["ignore_index"]), **kwargs)
    return None


def _reduce(mask: torch.Tensor, rows: torch.Tensor, reduction: str) -> torch.Tensor:
    """`rows` is zero where it is not selected."""
    return rows.sum() / (mask.sum() * rows.shape[1:].numel()) if reduction == "mean" else rows.sum()


def _last(selection: _Selection) -> torch.Tensor:
    mask = selection.mask
    is_last = mask & (mask.cumsum(1) == mask.sum(1, keepdim=True))
    return _hide(is_last, selection.rows, 0).unflatten(0, mask.shape).sum(1)
