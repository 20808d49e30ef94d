"""LayerDrop branches on `torch.rand([]) < p`, which cannot be traced even if `p` is 0."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from ._errors import ExportError

_BELOW = (torch.Tensor.__lt__, torch.Tensor.lt, torch.lt)


class NoLayerDrop(TorchFunctionMode):
    """Answers that comparison where it is certain, and refuses a branch on it otherwise."""

    def __init__(self) -> None:
        super().__init__()
        self._draws = WeakIdKeyDictionary()
        self._chances = WeakIdKeyDictionary()

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is torch.Tensor.__bool__ and args[0] in self._chances:
            return _toss(self._chances[args[0]])
        result = function(*args, **(kwargs or {}))
        if function is torch.rand and result.ndim == 0:
            self._draws[result] = True
        if function in _BELOW and args[0] in self._draws and isinstance(args[1], int | float):
            self._chances[result] = args[1]
        return result


def _toss(chance: float) -> bool:
    if 0 < chance < 1:
        raise ExportError(
            f"LayerDrop skips a layer with probability {chance}, but a plan runs the same layers "
            "in every step; set the probability to 0"
        )
    return chance >= 1
