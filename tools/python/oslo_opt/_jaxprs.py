"""What lowering to StableHLO would lose of a jaxpr."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
from jax.extend import core
from jax.interpreters import mlir


def find_scanned(jaxpr: Any, names: Sequence[str | None]) -> Iterator[str]:
    """Of the arguments that have `names`, those that a `lax.scan` takes a slice at a time."""
    named = {id(variable): name for variable, name in zip(jaxpr.invars, names, strict=True)}
    for equation in jaxpr.eqns:
        operands = [named.get(id(operand)) for operand in equation.invars]
        if equation.primitive.name == "convert_element_type":
            named[id(equation.outvars[0])] = operands[0]
        for body in core.jaxprs_in_params(equation.params):
            if len(body.invars) != len(operands):
                continue
            for name, outer, inner in zip(operands, equation.invars, body.invars, strict=True):
                if name and inner.aval.ndim < outer.aval.ndim:
                    yield name
            yield from find_scanned(body, operands)


def compose(name: str, function: Callable[[Any], Any], x: Any, **attributes: Any) -> Any:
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
        lambda x: compose("oslo.stop_gradient", lambda x: x, x)
    ),
    core.primitives.name_p: _make_mark(
        lambda x, name: compose("oslo.name", lambda x: x, x, activation=name)
    ),
    core.primitives.erfc_p: _make_mark(lambda x, **_: compose("chlo.erfc", jax.lax.erfc, x)),
}


def add_marks(value: Any) -> Any:
    """A copy of a jaxpr, or of a parameter of an equation, with `_MARKS` for their keys."""
    if type(value) is tuple:
        return tuple(map(add_marks, value))
    if isinstance(value, core.Jaxpr):
        return value.replace(eqns=[_mark_equation(equation) for equation in value.eqns])
    if isinstance(value, core.ClosedJaxpr):
        return value.map_jaxpr(add_marks)
    return value


def _find_own_rule(equation: Any) -> str | None:
    """The rules of JAX's own functions, such as `relu`, agree with their forward computation."""
    if equation.primitive.name.startswith("custom_vjp"):
        return "custom_vjp"
    if equation.primitive.name.startswith("custom_jvp"):
        file = equation.params["jvp_jaxpr_fun"].debug_info.func_filename
        if not file or not Path(file).is_relative_to(Path(jax.__file__).parent):
            return "custom_jvp"
    return None


def _mark_equation(equation: Any) -> Any:
    if rule := _find_own_rule(equation):
        warnings.warn(
            f"the loss calls a {rule} function, whose rule StableHLO does not hold; "
            "Oslo differentiates its forward computation, so write a rule that differs from that "
            "with lax.stop_gradient",
            stacklevel=1,
        )
    return equation.replace(
        primitive=_MARKS.get(equation.primitive, equation.primitive),
        params={name: add_marks(value) for name, value in equation.params.items()},
    )
