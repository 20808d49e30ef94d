"""Builds a model whose parameters take no memory, and notes how it would have drawn them."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten

# A larger tensor that a constructor hands over is taken to be uninitialised.
_LARGEST_MEASURED = 1 << 18
# The default arguments of both normal_ and uniform_.
_STANDARD: tuple[float, ...] = (0.0, 1.0)


class Weightless(TorchDispatchMode):
    """Each parameter is one element, broadcast. Buffers and constants are real.

    The meta device would not do: it mixes with no real tensor, and some initialisers skip it.
    """

    def __init__(self) -> None:
        super().__init__()
        # By the address of a parameter's element. Holding the element keeps the address unique.
        self._elements: dict[int, torch.Tensor] = {}
        self._moments: dict[int, tuple[float, float]] = {}
        self._values: dict[int, torch.Tensor] = {}

    def build(self, make: Callable[[], Any]) -> Any:
        with register_module_parameter_registration_hook(self._replace), self:
            return make()

    def moments(self, parameter: torch.Tensor) -> tuple[float, float]:
        """The mean and the deviation of its initial values."""
        return self._moments.get(_address(parameter), (0.0, 0.0))

    def value(self, parameter: torch.Tensor) -> torch.Tensor | None:
        """If its initialiser computed one, such as a table of sines."""
        return self._values.get(_address(parameter))

    def _replace(self, module: Any, name: str, parameter: Any) -> Any:
        if parameter is None or _address(parameter) in self._moments:
            return parameter
        element = torch.zeros((), dtype=parameter.dtype)
        is_small = parameter.numel() <= _LARGEST_MEASURED
        self._elements[_address(element)] = element
        self._moments[_address(element)] = _measure(parameter) if is_small else (0.0, 0.0)
        return torch.nn.Parameter(element.expand(parameter.shape), parameter.requires_grad)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not op._schema.is_mutable or not isinstance(args[0], torch.Tensor):
            return op(*args, **kwargs)
        target, address = args[0], _address(args[0])
        if address not in self._moments:
            return op(*args, **kwargs)
        # A write to a part, such as the row of the padding token, is passed over.
        if target._base is None or target.numel() == target._base.numel():
            self._note(address, op.overloadpacket, args[1:])
        return target

    def _note(self, address: int, op: Any, args: tuple[Any, ...]) -> None:
        mean, deviation = self._moments[address]
        self._values.pop(address, None)
        if op is aten.normal_:
            mean, deviation = args + _STANDARD[len(args) :]
        elif op is aten.uniform_:
            low, high = args + _STANDARD[len(args) :]
            mean, deviation = (low + high) / 2, (high - low) / math.sqrt(12)
        elif op in (aten.fill_, aten.zero_):
            mean, deviation = float(args[0]) if args else 0.0, 0.0
        elif op is aten.copy_:
            self._values[address] = args[0]
            mean, deviation = _measure(args[0])
        elif op in (aten.mul_, aten.div_) and isinstance(args[0], int | float):
            factor = args[0] if op is aten.mul_ else 1 / args[0]
            mean, deviation = mean * factor, deviation * abs(factor)
        self._moments[address] = mean, deviation


def _address(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage().data_ptr())


def _measure(tensor: torch.Tensor) -> tuple[float, float]:
    deviation, mean = torch.std_mean(tensor.detach().float(), correction=0)
    return (float(mean), float(deviation)) if deviation.isfinite() else (0.0, 0.0)
