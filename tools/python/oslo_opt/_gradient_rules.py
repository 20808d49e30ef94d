"""What a model tells autograd, which a graph of its forward pass does not hold."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from ._errors import ExportError

_DATA: Any = torch.Tensor.data
_WRITE_TO_DATA = (
    "a graph cannot record this write to .data; update a buffer with buffer.copy_(new.detach()), "
    "and an activation with x + (new - x).detach()"
)


class GradientRules(TorchFunctionMode):
    """Notes hooks on tensors in `lost`, and reads `.data` as `detach()`."""

    def __init__(self, lost: set[str]) -> None:
        super().__init__()
        self._lost = lost
        # Through these, a write would change a tensor behind the back of its gradient.
        self._aliases = WeakIdKeyDictionary()

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function == _DATA.__get__:
            alias = args[0].detach()
            if args[0].requires_grad:
                self._aliases[alias] = True
            return alias
        if function == _DATA.__set__:
            raise ExportError(_WRITE_TO_DATA)
        if function is torch.Tensor.register_hook:
            self._lost.add(f"the tensor hook {getattr(args[1], '__qualname__', args[1])}")
        if args and isinstance(args[0], torch.Tensor) and args[0] in self._aliases:
            return self._read(args[0], lambda: function(*args, **(kwargs or {})))
        return function(*args, **(kwargs or {}))

    def _read(self, alias: torch.Tensor, call: Callable[[], Any]) -> Any:
        version = alias._version
        result = call()
        if alias._version != version:
            raise ExportError(_WRITE_TO_DATA)
        if isinstance(result, torch.Tensor) and result._is_view():
            self._aliases[result] = True
        return result


def list_hooks(model: torch.nn.Module) -> Iterator[str]:
    for name, module in model.named_modules():
        if module._backward_hooks or module._backward_pre_hooks:
            yield f"the backward hook of {name or type(module).__name__}"
    for name, parameter in model.named_parameters():
        if parameter._backward_hooks or parameter._post_accumulate_grad_hooks:
            yield f"the hook of {name}"


def list_custom_backwards(loss: torch.Tensor) -> Iterator[str]:
    """Of the `autograd.Function`s that the gradient passes through, other than PyTorch's."""
    pending: list[Any] = [loss.grad_fn]
    seen = {None}
    while pending:
        if (node := pending.pop()) in seen:
            continue
        seen.add(node)
        pending += [source for source, _ in node.next_functions]
        if function := getattr(node, "_forward_cls", None):
            package = function.__module__.partition(".")[0]
            if package == "keras":
                yield "the rule of a custom_gradient"
            elif package != "torch":
                yield f"{function.__name__}.backward"
