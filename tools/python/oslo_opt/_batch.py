"""Frees the batch size of a graph that has it as a number, after `len(x)` or `torch.vmap`.

Of two graphs traced at different batch sizes, each integer is either the same in both or a
multiple of the batch.
"""

import operator
from typing import Any

import torch
from torch.fx import Node
from torch.utils._pytree import tree_map


def get_batch(program: Any) -> Any:
    """A number, or a symbol."""
    first = program.graph_signature.user_inputs[0]
    return next(node for node in program.graph.nodes if node.name == first).meta["val"].shape[0]


def is_batch_fixed(program: Any) -> bool:
    batch = get_batch(program)
    return isinstance(batch, int) or bool(batch.node.expr.is_number)


def free_batch(first: Any, second: Any) -> torch.fx.GraphModule:
    """A module for any batch. Raises ValueError if the programs differ in another way."""
    sizes = int(get_batch(first)), int(get_batch(second))
    if not _have_same_constants(first, second):
        raise ValueError("a constant depends on the batch size")
    module, other = first.module(check_guards=False), second.module(check_guards=False)
    graph = module.graph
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
