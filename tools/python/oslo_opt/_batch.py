"""Frees the batch size of a graph that has it as a number, after `len(x)` or `torch.vmap`.

`len` can give a symbol. Failing that, of two graphs traced at different batch sizes, each integer
is either the same in both or a multiple of the batch.
"""

import builtins
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch._subclasses import FakeTensorMode
from torch.fx import Node
from torch.utils._pytree import tree_map
from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy

from ._subject import Tensors

# torch.export takes a size of 1 for a constant.
_LEAST = 2
# Beyond the sizes at which a model is likely to clamp or to branch.
_FAR = 1025


def get_batch(program: Any) -> Any:
    """A number, or a symbol."""
    first = program.graph_signature.user_inputs[0]
    return next(node for node in program.graph.nodes if node.name == first).meta["val"].shape[0]


def is_batch_fixed(program: Any) -> bool:
    batch = get_batch(program)
    return isinstance(batch, int) or bool(batch.node.expr.is_number)


def pin_batch(program: Any) -> int:
    """Leaves the program the example's batch size alone, and returns that."""
    batch = get_batch(program)
    if is_batch_fixed(program):
        return int(batch)
    rows: int = batch.node.hint
    program.range_constraints[batch.node.expr] = ValueRanges(rows, rows)
    return rows


@contextmanager
def symbolic_len() -> Iterator[None]:
    """Python makes a number of what `__len__` returns, so `len` itself is replaced."""
    plain = builtins.len

    def measure(sized: Any, /) -> Any:
        return sized.shape[0] if isinstance(sized, torch.Tensor) and sized.ndim else plain(sized)

    builtins.len = measure
    try:
        yield
    finally:
        builtins.len = plain


def list_guards_beyond_range(program: Any) -> Iterator[Any]:
    """What tracing assumed of a symbolic batch size, and its range does not imply."""
    batch = get_batch(program).node
    sizes = batch.shape_env
    for guard in sizes.guards:
        condition = sizes.replace(guard.expr)
        is_on_batch = condition.free_symbols == {batch.expr}
        if is_on_batch and not bound_sympy(condition, sizes.var_to_range).lower:
            yield guard


def describe_limit(program: Any) -> str | None:
    """If a branch, or a slice that left one row, has narrowed the range of a symbolic batch."""
    sizes = program.range_constraints.get(get_batch(program).node.expr)
    if sizes and sizes.upper < _FAR:
        return f"at most {sizes.upper}"
    return f"at least {sizes.lower}" if sizes and sizes.lower > _LEAST else None


def make_other_examples(example: Tensors) -> Iterator[Tensors]:
    """Without values: the next size, the least and a large one."""
    rows = len(next(iter(example.values())))
    for size in sorted({_LEAST, rows + 1, rows + _FAR} - {rows}):
        with FakeTensorMode():
            other = {
                name: torch.empty(size, *each.shape[1:], dtype=each.dtype, device=each.device)
                for name, each in example.items()
            }
        yield other


def free_batch(first: Any, second: Any) -> torch.fx.GraphModule:
    """A module for any batch. Raises ValueError if the programs differ in another way."""
    sizes = int(get_batch(first)), int(get_batch(second))
    if not _have_same_constants(first, second):
        raise ValueError("a constant depends on the batch size")
    module, other = first.module(check_guards=False), second.module(check_guards=False)
    graph = module.graph
    if len(graph.nodes) != len(other.graph.nodes):
        raise ValueError("the ops depend on the batch size")
    pairs = list(zip(graph.nodes, other.graph.nodes, strict=True))
    first_input = graph.find_nodes(op="placeholder")[0]

    def merge(value: Any, twin: Any) -> Any:
        if isinstance(value, Node) or value == twin or value != value:
            return value
        if type(value) is not int or value % sizes[0] or value // sizes[0] * sizes[1] != twin:
            raise ValueError(f"a number is {value} at a batch of {sizes[0]}, and {twin} at another")
        batch = graph.call_function(torch.ops.aten.sym_size.int, (first_input, 0))
        factor = value // sizes[0]
        return batch if factor == 1 else graph.call_function(operator.mul, (batch, factor))

    for node, twin in pairs:
        if node.op != "call_function":
            continue
        if node.target != twin.target:
            raise ValueError("the ops depend on the batch size")
        with graph.inserting_before(node):
            node.args, node.kwargs = tree_map(
                merge, (node.args, dict(node.kwargs)), (twin.args, dict(twin.kwargs))
            )
    module.recompile()
    return module


def _have_same_constants(first: Any, second: Any) -> bool:
    return all(
        one is other or torch.equal(one, other)
        for one, other in zip(first.constants.values(), second.constants.values(), strict=True)
    )
