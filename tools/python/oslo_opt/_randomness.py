"""Oslo's one random op is dropout. This brings other uses of chance into that form."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from ._errors import ExportError

_BELOW = (torch.Tensor.__lt__, torch.Tensor.lt, torch.lt)


class Randomness(TorchFunctionMode):
    """Answers LayerDrop's `torch.rand([]) < 0`, and draws Bernoulli masks through dropout."""

    def __init__(self) -> None:
        super().__init__()
        self._coins = WeakIdKeyDictionary()
        self._fills = WeakIdKeyDictionary()

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function in _BELOW and args[0] in self._coins and isinstance(args[1], int | float):
            return _toss(args[1])
        if function is torch.bernoulli and len(args) == 1 and args[0] in self._fills:
            return _draw_mask(args[0], self._fills[args[0]])
        if function is torch.Tensor.bernoulli_:
            chance = args[1] if len(args) > 1 else kwargs.get("p", 0.5)
            if isinstance(chance, float):
                return args[0].copy_(_draw_mask(args[0], chance))
        result = function(*args, **kwargs)
        if function is torch.rand and result.ndim == 0:
            self._coins[result] = True
        if function is torch.full and len(args) > 1 and isinstance(args[1], float):
            self._fills[result] = args[1]
        return result


def _toss(chance: float) -> bool:
    if 0 < chance < 1:
        raise ExportError(
            f"LayerDrop skips a layer with probability {chance}, but a plan runs the same layers "
            "in every step; set the probability to 0"
        )
    return chance >= 1


def _draw_mask(like: torch.Tensor, chance: float) -> torch.Tensor:
    ones = torch.ones_like(like, dtype=torch.float32)
    return (torch.nn.functional.dropout(ones, 1 - chance) > 0).to(like.dtype)


def rejoin_dropout(graph: Any) -> None:
    """vmap takes dropout apart, into `x * (bernoulli(keep) / keep)`."""
    aten = torch.ops.aten
    for product in graph.find_nodes(op="call_function", target=aten.mul.Tensor):
        kept, scaled = product.args
        if getattr(scaled, "target", None) is aten.div.Scalar:
            mask, keep = scaled.args
            is_mask = mask.target is aten.bernoulli.p and mask.args[1] == keep
            if is_mask and kept.meta["val"].shape == mask.meta["val"].shape:
                product.target, product.args = aten.dropout.default, (kept, 1 - keep, True)
