"""JAX functions as models.

model = oslo_opt.jax.Model(loss_fn, params)
oslo_opt.fit(model, data, batch=32, steps=100)
trained = model.params
"""

import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core
from jax.interpreters import mlir
from safetensors.numpy import load_file, save_file

from ._errors import ExportError, OsloError
from ._weights import list_weight_files

__all__ = ["Model", "dropout"]


class Model:
    """`loss(params, batch)`, which gives a scalar, and the tree of parameters to train.

    `oslo_opt.fit` replaces `params` by the trained tree.
    """

    def __init__(self, loss: Callable[[Any, Any], Any], params: Any):
        self.loss = loss
        self.params = params

    def lower(self, batch: Any) -> str:
        """StableHLO for batches of this shape, as the compiler reads it."""
        arguments = _name_leaves(self.params, "params"), _name_leaves(batch, "batch")
        if not all(arguments):
            raise ExportError("the parameters or the example hold no arrays")

        def forward(params: dict[str, Any], inputs: dict[str, Any]) -> Any:
            result = self.loss(
                _replace_leaves(self.params, "params", params),
                _replace_leaves(batch, "batch", inputs),
            )
            # As with has_aux, the loss may come first in a tuple.
            return result[0] if isinstance(result, tuple) else result

        traced, shape = jax.make_jaxpr(forward, return_shape=True)(*arguments)

        def model(params: dict[str, Any], batch: dict[str, Any]) -> Any:
            results = core.jaxpr_as_fun(_add_marks(traced))(*jax.tree.leaves((params, batch)))
            return jax.tree.unflatten(jax.tree.structure(shape), results)

        lowered = (
            jax.jit(model, keep_unused=True).trace(*arguments).lower(lowering_platforms=("cpu",))
        )
        module: Any = lowered.compiler_ir()
        return str(module.operation.get_asm(print_generic_op_form=True, enable_debug_info=True))


def dropout(x: Any, rate: float) -> Any:
    """Dropout with Oslo's random bits. When JAX itself runs it, it gives `x`."""
    return _compose("oslo.dropout", lambda x: x, x, rate=np.float32(rate)) if rate else x


class JaxSubject:
    """What `export` and `fit` need of a `Model`."""

    def __init__(self, model: Model, example: Any):
        self._model = model
        self._batch = example
        self.example = self._name_inputs(example)

    def write(self, file: Path) -> None:
        file.write_text(self._model.lower(self._batch))

    def optimizer_flags(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return {}

    def name_data(self, data: Any) -> dict[str, Any]:
        arrays = self._name_inputs(data)
        if missing := [name for name in self.example if name not in arrays]:
            raise OsloError(
                f"the data holds {list(arrays)} but not {missing}; nest it like the example"
            )
        return {name: _to_storable(array) for name, array in arrays.items()}

    def has_weights(self) -> bool:
        leaves = jax.tree.leaves(self._model.params)
        return not any(isinstance(leaf, jax.ShapeDtypeStruct) for leaf in leaves)

    def save_weights(self, file: Path) -> Path:
        arrays = _name_leaves(self._model.params, "params")
        save_file({name: _to_storable(array) for name, array in arrays.items()}, file)
        return file

    def load_weights(self, folder: Path) -> None:
        arrays = _name_leaves(self._model.params, "params")
        for file in list_weight_files(folder):
            trained = load_file(file)
            for name in arrays.keys() & trained.keys():
                arrays[name] = jnp.asarray(trained[name]).astype(jnp.result_type(arrays[name]))
        self._model.params = _replace_leaves(self._model.params, "params", arrays)

    def _name_inputs(self, batch: Any) -> dict[str, Any]:
        """As the compiler does, which keeps them apart from the parameters."""
        taken = _name_leaves(self._model.params, "params")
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


def _compose(name: str, function: Callable[[Any], Any], x: Any, **attributes: Any) -> Any:
    """A `stablehlo.composite`, which is `function` to anything but Oslo."""
    return jax.lax.composite(lambda x, **_: function(x), name=name)(x, **attributes)


def _make_mark(build: Callable[..., Any]) -> core.Primitive:
    mark = core.Primitive("oslo_mark")
    mark.def_abstract_eval(lambda x, **_: x)
    mlir.register_lowering(mark, mlir.lower_fun(build, multiple_results=False))
    return mark


# Lowering drops the first two, and expands the last to a long polynomial.
_MARKS = {
    core.primitives.stop_gradient_p: _make_mark(
        lambda x: _compose("oslo.stop_gradient", lambda x: x, x)
    ),
    core.primitives.name_p: _make_mark(
        lambda x, name: _compose("oslo.name", lambda x: x, x, activation=name)
    ),
    core.primitives.erfc_p: _make_mark(lambda x, **_: _compose("chlo.erfc", jax.lax.erfc, x)),
}


def _add_marks(value: Any) -> Any:
    """A copy of a jaxpr, or of a parameter of an equation, with `_MARKS` for their keys."""
    if type(value) is tuple:
        return tuple(map(_add_marks, value))
    if isinstance(value, core.Jaxpr):
        return value.replace(eqns=[_mark_equation(equation) for equation in value.eqns])
    if isinstance(value, core.ClosedJaxpr):
        return value.map_jaxpr(_add_marks)
    return value


def _mark_equation(equation: Any) -> Any:
    if equation.primitive.name.startswith("custom_vjp"):
        warnings.warn(
            "the loss calls a custom_vjp function, whose rule StableHLO does not hold; "
            "Oslo differentiates its forward computation",
            stacklevel=1,
        )
    return equation.replace(
        primitive=_MARKS.get(equation.primitive, equation.primitive),
        params={name: _add_marks(value) for name, value in equation.params.items()},
    )
