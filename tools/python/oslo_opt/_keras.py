"""A Keras 3 model on the torch back end as the exporter's subject."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import keras
import torch
from keras.src.random.seed_generator import global_seed_generator
from torch.fx.traceback import annotate, preserve_node_meta

from ._archive import explain
from ._errors import ExportError
from ._keras_modes import Means, Unseeded
from ._keras_optimizer import read_optimizer
from ._subject import Subject, Tensors

_PARTS = ("x", "y", "sample_weight")


class KerasSubject(Subject):
    """Keras keeps variables outside torch's view, so `root` lends it tensors in their place."""

    def __init__(self, model: Any, example: Any, loss: Callable[..., Any] | None) -> None:
        if keras.backend.backend() != "torch":
            raise ExportError(
                f"Keras runs on {keras.backend.backend()}, wanted torch; set KERAS_BACKEND=torch "
                "before importing keras"
            )
        if not loss and not getattr(model, "compiled", False):
            raise ExportError("the model has no loss; compile it, or pass loss=function")
        if isinstance(example, Mapping) and not ("x" in example and example.keys() <= {*_PARTS}):
            raise ExportError(f"the example has the keys {list(example)}, wanted a tuple {_PARTS}")
        super().__init__(model.name, torch.nn.Module(), _PARTS, example)
        self._model, self._loss = model, loss
        self._global_seed = global_seed_generator().state.value
        try:
            self._lend_variables()
        except Exception as error:
            raise ExportError(explain(error)) from error
        _warn_of_what_is_left_out(model)

    @torch.no_grad()
    def _lend_variables(self) -> None:
        """A trial builds the model and its loss, and shows which variables a step assigns."""
        rows = {name: tensor[:2] for name, tensor in self.example.items()}
        if not self._model.built:
            self._model(self.fill(rows)["x"])
        self._variables = {f"v{index}": each for index, each in enumerate(self._model.weights)}
        values = {name: variable.value.detach() for name, variable in self._variables.items()}
        _, assigned = self._run_with(values, rows, training=True)
        trainable = {id(variable) for variable in self._model.trainable_variables}
        for name, value in values.items():
            if name in assigned:
                self.root.register_buffer(name, value)
            else:
                is_trained = id(self._variables[name]) in trainable
                self.root.register_parameter(name, torch.nn.Parameter(value, is_trained))

    def _run_with(self, values: Tensors, inputs: Tensors, training: bool) -> tuple[Any, Tensors]:
        """The results, and the new values of the variables that were assigned."""
        lent = [(variable, values[name]) for name, variable in self._variables.items()]
        with keras.StatelessScope(lent, collect_losses=True) as scope:
            before = [scope.get_current_value(variable) for variable, _ in lent]
            results = self._run(inputs, training)
        after = [scope.get_current_value(variable) for variable, _ in lent]
        changes = zip(self._variables, before, after, strict=True)
        return results, {name: new for name, old, new in changes if new is not old}

    def _run(self, inputs: Tensors, training: bool) -> tuple[Any, Any]:
        parts = self.fill(inputs)
        outputs = self._model(parts["x"], training=training)
        if self._loss:
            targets = [parts[name] for name in _PARTS[1:] if name in parts]
            return sum(self._model.losses, self._loss(outputs, *targets)), outputs
        x, y, weights = map(parts.get, _PARTS)
        return self._model._compute_loss(x, y, outputs, weights, training), outputs

    def compute(self, inputs: Tensors, training: bool) -> tuple[Any, Any]:
        values = {name: getattr(self.root, name) for name in self._variables}
        weights = {id(variable) for variable in self._variables.values()}
        seeds = [each.value for each in self._model.variables if id(each) not in weights]
        seeds.append(self._global_seed)
        with Unseeded(seeds), Means(), preserve_node_meta():
            (loss, outputs), assigned = self._run_with(values, inputs, training)
        for name, value in assigned.items():
            values[name].copy_(value.detach())
        return loss, outputs

    @contextmanager
    def in_mode(self, training: bool) -> Iterator[None]:
        """Marks each op with its layer's path."""
        marks: list[Any] = []

        def enter(layer: Any, _: Any) -> None:
            marks.append(annotate({"layer": _dotted(layer.path or layer.name)}))
            marks[-1].__enter__()

        def leave(*_: Any) -> None:
            marks.pop().__exit__(None, None, None)

        with ExitStack() as hooks:
            for layer in self._model._flatten_layers(include_self=False):
                hooks.enter_context(layer.register_forward_pre_hook(enter))
                hooks.enter_context(layer.register_forward_hook(leave, always_call=True))
            yield

    def finish(self, program: Any) -> Any:
        for node in program.graph.nodes:
            path = node.meta.pop("custom", {}).get("layer")
            if path and node.op == "call_function":
                node.meta["nn_module_stack"][path] = (path, "keras.Layer")
            _skip_conversion(node)
        return program

    def stored_names(self) -> dict[str, list[str]]:
        paths: dict[str, str] = {}
        for name, variable in self._variables.items():
            path = _dotted(variable.path)
            paths[f"{path}.{name}" if path in paths else path] = name
        return {name: [path] for path, name in paths.items()}

    def optimizer_flags(self, given: Mapping[str, Any]) -> dict[str, Any]:
        optimizer = getattr(self._model, "optimizer", None)
        if optimizer is None or "optimizer" in given:
            return {}
        paths = self.stored_names()
        trained = {
            paths[name][0]: self._variables[name]
            for name, parameter in self.root.named_parameters()
            if parameter.requires_grad
        }
        return read_optimizer(optimizer, trained, given)


def _is_conversion(node: Any) -> bool:
    return getattr(node.target, "overloadpacket", None) is torch.ops.aten.to


def _skip_conversion(node: Any) -> None:
    """Keras converts every operand, and takes labels through floats, which hides their range."""
    if not _is_conversion(node) or any(user.op == "output" for user in node.users):
        return
    source, wanted = node.args[0], node.meta["val"].dtype
    if (
        _is_conversion(source)
        and source.meta["val"].dtype == torch.float32
        and wanted == torch.int64
    ):
        origin = source.args[0]
        if not origin.meta["val"].is_floating_point():
            node.replace_input_with(source, origin)
    elif source.meta["val"].dtype == wanted:
        node.replace_all_uses_with(source)


def _warn_of_what_is_left_out(model: Any) -> None:
    parts = [
        f"the constraint of {each.path}" for each in model.trainable_weights if each.constraint
    ]
    if getattr(type(model), "train_step", keras.Model.train_step) is not keras.Model.train_step:
        parts.append("the model's own train_step")
    if parts:
        warnings.warn(f"Oslo trains without {', '.join(parts)}", stacklevel=5)


def _dotted(path: str) -> str:
    return path.replace("/", ".")
