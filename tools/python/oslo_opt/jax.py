"""JAX functions as models.

model = oslo_opt.jax.Model(loss_fn, params)
oslo_opt.fit(model, data, batch=32, steps=100)
trained = model.params
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core
from safetensors.numpy import load_file, save_file

from ._errors import ExportError, OsloError
from ._jaxprs import add_marks, compose, find_scanned
from ._trees import check_inputs
from ._weights import list_weight_files

__all__ = ["Model", "dropout"]


class Model:
    """`loss(params, batch)`, which gives a scalar, and the tree of parameters to train.

    It may give `(scalar, outputs)` instead, for `oslo_opt.predict`.
    `oslo_opt.fit` replaces `params` by the trained tree.
    """

    def __init__(self, loss: Callable[[Any, Any], Any], params: Any):
        self.loss = loss
        self.params = params


def dropout(x: Any, rate: float) -> Any:
    """Dropout with Oslo's random bits. When JAX itself runs it, it gives `x`."""
    return compose("oslo.dropout", lambda x: x, x, rate=np.float32(rate)) if rate else x


class JaxSubject:
    """What `export` and `fit` need of a `Model`.

    An array that the loss scans over becomes one parameter for each layer, which the planner can
    place by itself.
    """

    def __init__(self, model: Model, example: Any):
        self._model = model
        self._arguments = _name_leaves(model.params, "params"), _name_leaves(example, "batch")
        if not all(self._arguments):
            raise ExportError("the parameters or the example hold no arrays")

        def forward(params: dict[str, Any], inputs: dict[str, Any]) -> Any:
            result = model.loss(
                _replace_leaves(model.params, "params", params),
                _replace_leaves(example, "batch", inputs),
            )
            # As with has_aux, the loss may come first in a tuple.
            if not isinstance(result, tuple):
                return result
            outputs = _name_leaves(result[1] if len(result) == 2 else result[1:], "output")
            return outputs | {"loss": result[0]}

        self._jaxpr, self._result = jax.make_jaxpr(forward, return_shape=True)(*self._arguments)
        params, inputs = self._arguments
        scanned = set(find_scanned(self._jaxpr.jaxpr, [*sorted(params), *[None] * len(inputs)]))
        self._layers = {
            name: [f"{name}.{layer}" for layer in range(params[name].shape[0])] for name in scanned
        }
        self.example = self._name_inputs(example)

    def write(self, file: Path) -> None:
        def model(params: dict[str, Any], batch: dict[str, Any]) -> Any:
            leaves = jax.tree.leaves((self._stack(params), batch))
            results = core.jaxpr_as_fun(add_marks(self._jaxpr))(*leaves)
            return jax.tree.unflatten(jax.tree.structure(self._result), results)

        params, inputs = self._arguments
        shapes = jax.eval_shape(self._unstack, params)
        traced = jax.jit(model, keep_unused=True).trace(shapes, inputs)
        module = traced.lower(lowering_platforms=("cpu",)).compiler_ir().operation
        file.write_text(module.get_asm(print_generic_op_form=True, enable_debug_info=True), "utf-8")

    def optimizer_flags(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return {}

    def name_data(self, data: Any, partial: bool = False) -> dict[str, Any]:
        """With `partial`, some inputs are enough."""
        arrays = self._name_inputs(data)
        check_inputs(arrays, self.example, partial)
        return {name: _to_storable(array) for name, array in arrays.items()}

    def has_weights(self) -> bool:
        leaves = jax.tree.leaves(self._model.params)
        return not any(isinstance(leaf, jax.ShapeDtypeStruct) for leaf in leaves)

    def save_weights(self, file: Path) -> Path:
        save_file(self._read_params(), file)
        return file

    def load_weights(self, folder: Path) -> None:
        arrays = self._read_params()
        for file in list_weight_files(folder):
            arrays |= load_file(file)
        stacked, before = self._stack(arrays), _name_leaves(self._model.params, "params")
        trained = {
            name: jnp.asarray(stacked[name]).astype(jnp.result_type(array))
            for name, array in before.items()
        }
        self._model.params = _replace_leaves(self._model.params, "params", trained)

    def _read_params(self) -> dict[str, Any]:
        arrays = _name_leaves(self._model.params, "params")
        return self._unstack({name: _to_storable(array) for name, array in arrays.items()})

    def _unstack(self, arrays: Mapping[str, Any]) -> dict[str, Any]:
        parts = {name: array for name, array in arrays.items() if name not in self._layers}
        for name, layers in self._layers.items():
            parts |= {part: arrays[name][layer, ...] for layer, part in enumerate(layers)}
        return parts

    def _stack(self, parts: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: jnp.stack([parts[part] for part in self._layers[name]])
            if name in self._layers
            else parts[name]
            for name in self._arguments[0]
        }

    def _name_inputs(self, batch: Any) -> dict[str, Any]:
        """As the compiler does, which keeps them apart from the parameters."""
        taken = self._arguments[0].keys() - self._layers.keys()
        arrays = _name_leaves(batch, "batch")
        return {f"batch.{name}" if name in taken else name: arrays[name] for name in arrays}


def _to_storable(array: Any) -> np.ndarray[Any, Any]:
    is_float = jnp.issubdtype(array.dtype, jnp.floating)
    return np.asarray(array, dtype=np.float32 if is_float else None, order="C")


def _name_path(path: Any, root: str) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".") or root


def _name_leaves(tree: Any, root: str) -> dict[str, Any]:
    """The arrays by their paths. `root` names a tree that is one array."""
    arrays: dict[str, Any] = {}
    for path, leaf in jax.tree.leaves_with_path(tree):
        if not hasattr(leaf, "dtype"):
            continue
        name = _name_path(path, root)
        if name in arrays:
            raise OsloError(f"two arrays are both named '{name}'; rename one")
        arrays[name] = leaf
    return arrays


def _replace_leaves(tree: Any, root: str, arrays: Mapping[str, Any]) -> Any:
    return jax.tree.map_with_path(lambda path, leaf: arrays.get(_name_path(path, root), leaf), tree)
