"""A `torch.nn.Module` as the exporter's subject."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from ._errors import ExportError
from ._gradient_rules import list_hooks
from ._per_sample import PerSample
from ._subject import Subject, Tensors, as_tuple
from ._trees import map_arrays, name_arrays, stand_in_loss


class TorchSubject(Subject):
    def __init__(
        self, model: Any, example: Any, loss: Callable[..., Any] | None, per_sample: bool
    ) -> None:
        # The example is then the model's arguments, as if it returned its loss.
        self._stands_in = loss is stand_in_loss
        loss = None if self._stands_in else loss
        self.model, self._loss, self._per_sample = model, loss, per_sample
        self._is_dict = isinstance(example, Mapping)
        parts = [] if self._is_dict else _name_parts(model, as_tuple(example), loss)
        super().__init__(type(model).__name__, _make_root(model, loss), parts, example)
        for owner in model, loss:
            if isinstance(owner, torch.nn.Module):
                self.lost_rules.update(list_hooks(owner))
        device = next((tensor.device for tensor in model.parameters()), None)
        self.example = {name: tensor.to(device) for name, tensor in self.example.items()}

    @contextmanager
    def in_mode(self, training: bool) -> Iterator[None]:
        before = {part: part.training for part in (self.model, *self.root.modules())}
        self.root.train(training)
        self.model.train(training)
        try:
            with _refusing_cumulative_averages(self.model):
                yield
        finally:
            for part, was_training in before.items():
                part.training = was_training

    def compute(self, inputs: Tensors, training: bool) -> tuple[Any, Any]:
        named = self.fill(inputs)
        parts = tuple(named.values())
        if not self._loss:
            outputs = self._call(named if self._is_dict else parts)
            if self._stands_in:
                return stand_in_loss(outputs), outputs
            loss = _find_loss(outputs, rank=int(self._per_sample))
            return (loss.mean() if self._per_sample else loss), outputs
        if self._is_dict:
            outputs = self._call(named)
            return self._loss(outputs, named), outputs
        outputs = self._call(parts[0])
        return self._loss(outputs, *parts[1:]), outputs

    def finish(self, program: Any) -> Any:
        # Export leaves vmap's own markers in the graph. Tracing again applies them.
        return program.run_decompositions({}) if self._per_sample else program

    def _call(self, arguments: Any) -> Any:
        def call(arrays: Tensors) -> Any:
            args, kwargs = self._bind(map_arrays(lambda name, _: arrays[name], arguments))
            return self.model(*args, **kwargs)

        def call_on_sample(arrays: Tensors) -> Any:
            with PerSample(next(iter(arrays.values()))):
                return call(arrays)

        mapped = torch.vmap(call_on_sample, randomness="different") if self._per_sample else call
        return mapped(name_arrays(arguments))

    def _bind(self, arguments: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Spreads a tuple or a dict over the parameters of `forward`, unless it wants it whole."""
        parameters = inspect.signature(self.model.forward).parameters
        kinds = {parameter.kind for parameter in parameters.values()}
        if isinstance(arguments, Mapping):
            named = {key: value for key, value in arguments.items() if key in parameters}
            if inspect.Parameter.VAR_KEYWORD in kinds and (named or len(parameters) <= 2):
                return (), dict(arguments)
            return ((), named) if named else ((arguments,), {})
        is_whole = len(parameters) == 1 and inspect.Parameter.VAR_POSITIONAL not in kinds
        if type(arguments) is not tuple or (is_whole and len(arguments) > 1):
            return (arguments,), {}
        return arguments, {}


@contextmanager
def _refusing_cumulative_averages(model: torch.nn.Module) -> Iterator[None]:
    """Such a batch norm reads its count of batches into Python."""
    names = {
        part: name
        for name, part in model.named_modules()
        if isinstance(part, torch.nn.modules.batchnorm._BatchNorm)
        if part.training and part.track_running_stats and part.momentum is None
    }

    def refuse(norm: Any, _: Any) -> None:
        raise ExportError(
            f"the {type(norm).__name__} '{names[norm]}' has momentum=None, a cumulative average "
            "that a graph cannot record; give it a momentum, such as 0.1"
        )

    with ExitStack() as hooks:
        for norm in names:
            hooks.enter_context(norm.register_forward_pre_hook(refuse))
        yield


def _make_root(model: Any, loss: Any) -> torch.nn.Module:
    """A module with the model's own children, so that no name or path gains a prefix."""
    root = torch.nn.Module()
    root._parameters, root._buffers = model._parameters, model._buffers
    root._non_persistent_buffers_set = model._non_persistent_buffers_set
    root._modules = dict(model._modules)
    if isinstance(loss, torch.nn.Module) and loss not in model.modules():
        name = "loss"
        while hasattr(root, name):
            name += "_"
        root.add_module(name, loss)
    return root


def _positional_names(function: Any) -> list[str]:
    try:
        parameters = inspect.signature(getattr(function, "forward", function)).parameters
    except ValueError:  # A built-in function.
        return []
    return [name for name, each in parameters.items() if each.kind < each.VAR_POSITIONAL]


def _name_parts(model: Any, parts: tuple[Any, ...], loss: Any) -> list[str]:
    """After the parameters that take them."""
    names = _positional_names(model)
    if loss:
        is_one = names and (len(names) == 1 or not isinstance(parts[0], Mapping | tuple))
        names = [names[0] if is_one else "inputs", *_positional_names(loss)[1:]]
    unique: list[str] = []
    for index in range(len(parts)):
        is_free = index < len(names) and names[index] not in unique
        unique.append(names[index] if is_free else f"input{index}")
    return unique


def _find_loss(outputs: Any, rank: int) -> torch.Tensor:
    tensors = name_arrays(outputs)
    for tensor in [tensors["loss"]] if "loss" in tensors else tensors.values():
        if tensor.is_floating_point() and (tensor.ndim == rank or "loss" in tensors):
            return tensor
    raise ExportError(
        "the model returns no loss, which is an output called 'loss' or a float scalar; give it "
        "labels, or pass loss=function"
    )
