"""PyTorch's gathers and scatters keep their meaning, and keep the samples apart."""

import functools
from collections.abc import Callable
from pathlib import Path

import pytest
import torch
from test_gradients import (
    BATCH,
    LOSS_TOLERANCE,
    Step,
    Tensors,
    assert_same_gradients,
    step_with_oslo,
    step_with_torch,
)
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import GATConv, GCNConv, SAGEConv
from torch_geometric.utils import scatter, softmax

import oslo_opt
from product import FAILED, run
from standins import use_standins

NODES, EDGES, WIDTH = 7, 9, 4


def draw_data() -> Tensors:
    """No edge ends in the last node, and some end in the same."""
    torch.manual_seed(0)
    return {
        "x": torch.randn(BATCH, NODES, WIDTH),
        "e": torch.randn(BATCH, EDGES, WIDTH),
        "to": torch.randint(NODES - 1, (BATCH, EDGES)),
        "each": torch.randint(NODES - 1, (BATCH, EDGES, WIDTH)),
        "once": torch.rand(BATCH, NODES).argsort()[:, :3].contiguous(),
    }


class Operands:
    """`x` and `e` have samples and a gradient, and `table` is a parameter."""

    def __init__(self, data: Tensors, scale: Tensor, table: Tensor) -> None:
        self.x, self.e, self.table = data["x"] * scale + table, data["e"] * scale, table
        self.to, self.each, self.once = data["to"], data["each"], data["once"]

    @property
    def rows(self) -> Tensor:
        return self.to[..., None].expand_as(self.e)

    @property
    def samples(self) -> Tensor:
        return torch.arange(self.x.shape[0])[:, None]

    @property
    def edge_index(self) -> Tensor:
        return torch.stack([self.each[..., 0], self.to], dim=-2)


Case = Callable[[Operands], Tensor]


def reduce(kind: str, include_self: bool) -> Case:
    return lambda o: o.x.scatter_reduce(1, o.rows, o.e, kind, include_self=include_self)


def write(select: Callable[[Operands], object], value: Callable[[Operands], object]) -> Case:
    def case(o: Operands) -> Tensor:
        x = o.x.clone()
        x[select(o)] = value(o)  # type: ignore[index, assignment]
        return x

    return case


def bag(mode: str) -> Case:
    return lambda o: functional.embedding_bag(o.to, o.table, mode=mode, padding_idx=2)


def fixed(*numbers: int) -> Tensor:
    return torch.tensor(numbers)


BATCHED: dict[str, Case] = {
    "gather_rows": lambda o: o.x.gather(1, o.rows),
    "gather_each": lambda o: o.x.gather(1, o.each),
    "gather_fewer": lambda o: o.x.gather(-1, o.each[:, :5, :2] % WIDTH),
    "gather_integers": lambda o: o.table[o.to.gather(1, o.once)],
    "take_along_dim": lambda o: o.x.take_along_dim(o.to[..., None], dim=1),
    "take": lambda o: o.table.take(o.each - 3),
    "index_select": lambda o: o.x.index_select(1, fixed(5, 0, 0, 3)),
    "index_table": lambda o: o.table[o.to - 3],
    "index_rows": lambda o: o.x[o.samples, o.to - 3],
    "index_one_row": lambda o: o.x[o.samples[:, 0], o.to[:, 0]],
    "index_elements": lambda o: o.x[o.samples, o.to, o.each[..., 0] % WIDTH],
    "index_apart": lambda o: o.x[o.samples, :, o.to % WIDTH],
    "index_grid": lambda o: o.x[:, fixed(1, -1, 4)[:, None], fixed(3, 0)],
    "index_diagonal": lambda o: o.x[:, :WIDTH][:, torch.arange(WIDTH), torch.arange(WIDTH)],
    "scatter": lambda o: o.x.scatter(1, o.once[..., None].expand(-1, -1, WIDTH), o.e[:, :3]),
    "scatter_value": lambda o: o.x.scatter(1, o.each, 2.5),
    "scatter_add_rows": lambda o: o.x.scatter_add(1, o.rows, o.e),
    "scatter_add_each": lambda o: o.x.scatter_add(1, o.each, o.e),
    "scatter_integers": lambda o: o.x[..., 0] * o.to[:, :NODES].scatter_add(1, o.to, o.to),
    **{
        f"{kind}{'_with_self' * include_self}": reduce(kind, include_self)
        for kind in ("sum", "mean", "amax", "amin")
        for include_self in (False, True)
    },
    "amax_ties": lambda o: o.x.scatter_reduce(1, o.rows, o.x[:, :1].expand_as(o.e), "amax"),
    "index_add": lambda o: o.x.index_add(1, fixed(5, 0, 0), o.e[:, :3], alpha=0.5),
    "index_reduce": lambda o: o.x.index_reduce(1, fixed(5, 0, 0), o.e[:, :3], "amax"),
    "index_copy": lambda o: o.x.index_copy(1, fixed(5, 0, 2), o.e[:, :3]),
    "index_fill": lambda o: o.x.index_fill(2, fixed(3, 1), -1.0),
    "index_put": write(lambda o: (o.samples, o.once), lambda o: o.e[:, :3]),
    "index_put_sum": lambda o: o.x.index_put((o.samples, o.to), o.e, accumulate=True),
    "index_put_mask": write(lambda o: o.to[:, :NODES] > 2, lambda o: o.table[0]),
    **{f"bag_{mode}": bag(mode) for mode in ("sum", "mean", "max")},
    "one_hot": lambda o: functional.one_hot(o.to, NODES).to(o.table.dtype) @ o.table,
    "bucketize": lambda o: o.table[torch.bucketize(o.to, fixed(1, 2, 4), right=True)],
    "cumsum": lambda o: o.x.cumsum(1),
    "cumsum_mask": lambda o: o.e * (o.each > 2).cumsum(1),
    "detach": lambda o: o.x * o.x.detach(),
}


PER_GRAPH: dict[str, Case] = {
    "softmax": lambda o: softmax(o.e, o.to, num_nodes=NODES),
    "softmax_of_numbers": lambda o: softmax(o.e[:, 0], o.to, num_nodes=NODES),
    **{
        kind: functools.partial(
            lambda kind, o: scatter(o.e, o.to, dim_size=NODES, reduce=kind), kind
        )
        for kind in ("sum", "mean", "max", "min")
    },
    "index": lambda o: o.x[o.to] * o.x[o.to, o.each[:, 0] % WIDTH][:, None],
    "index_add": lambda o: o.x.index_add(0, o.to, o.e, alpha=2),
    "accumulator": lambda o: torch.zeros(NODES, WIDTH, dtype=o.e.dtype).index_add_(0, o.to, o.e),
}


class Probe(nn.Module):
    """Weighs each element of a case's result differently."""

    def __init__(self, case: Case | nn.Module) -> None:
        super().__init__()
        self.case = case
        self.scale = nn.Parameter(0.5 + torch.rand(WIDTH))
        self.table = nn.Parameter(torch.randn(NODES, WIDTH))

    def forward(self, data: Tensors) -> Tensor:
        o = Operands(data, self.scale, self.table)
        result = self.case(o.x, o.edge_index) if isinstance(self.case, nn.Module) else self.case(o)
        rows = result.flatten(o.to.dim() - 1)
        return (rows * torch.arange(1, rows.shape[-1] + 1).sqrt()).sum(-1)


class Cases(nn.ModuleDict):
    def forward(self, data: Tensors) -> Tensor:
        return functools.reduce(torch.add, [probe(data) for probe in self.values()])


def build_cases(kind: str) -> Cases:
    torch.manual_seed(0)
    cases: dict[str, Case | nn.Module] = dict(BATCHED)
    if kind == "per graph":
        cases = PER_GRAPH | {
            "gcn": GCNConv(WIDTH, WIDTH, add_self_loops=False),
            "gat": GATConv(WIDTH, WIDTH, heads=2, add_self_loops=False),
            "sage": SAGEConv(WIDTH, WIDTH, aggr=["mean", "max", "min"]),
        }
    return Cases({f"case_{name}": Probe(case) for name, case in cases.items()})


@functools.cache
def prepare(kind: str) -> tuple[oslo_opt.Exported, Tensors, Step]:
    model, data = build_cases(kind), draw_data()
    is_mapped = kind == "per graph"
    exported = oslo_opt.export(
        model, data, loss=lambda terms, _: terms.mean(), per_sample=is_mapped
    )

    def loss_of(weights: Tensors, data: Tensors) -> Tensor:
        graphs = [{name: data[name][i] for name in data} for i in range(BATCH)]
        parts = graphs if is_mapped else [data]
        return torch.stack(
            [torch.func.functional_call(model, weights, (part,)) for part in parts]
        ).mean()

    weights = dict(model.state_dict())
    return exported, weights, step_with_torch(loss_of, weights, data)


@pytest.mark.parametrize(
    ("kind", "layout", "device"),
    [
        ("batched", "1:microbatch=4,remat=full", "local"),
        ("batched", "4:dp=4", "local"),
        ("batched", "1", "h100"),
        ("per graph", "4:dp=2,pp=2,microbatch=1", "local"),
        ("per graph", "2:tp=2", "local"),
        ("per graph", "2:dp=2,microbatch=2", "h100"),
    ],
)
def test_gradients(kind: str, layout: str, device: str, monkeypatch: pytest.MonkeyPatch) -> None:
    if device != "local":
        use_standins(monkeypatch)
    exported, weights, wanted = prepare(kind)
    model = Path("model.mlir")
    run(f"oslo import {exported.path} --batch {BATCH} --dtype f32 -o {model}")
    found = step_with_oslo(model, weights, draw_data(), layout, device)
    assert_same_gradients(found, wanted)
    assert found.loss == pytest.approx(wanted.loss, rel=LOSS_TOLERANCE)


def test_broadcast_indices_move_whole_rows() -> None:
    text = run(f"oslo import {prepare('per graph')[0].path} --batch {BATCH}").stdout
    lookups = [
        line for line in text.splitlines() if "oslo.gather" in line or "oslo.scatter" in line
    ]
    assert lookups
    assert all(f"tensor<{BATCH}x{EDGES}xi32>" in line for line in lookups)


def test_a_scatter_by_product_is_refused() -> None:
    cases = Cases({"product": Probe(reduce("prod", include_self=True))})
    exported = oslo_opt.export(cases, draw_data(), loss=lambda terms, _: terms.mean())
    message = run(f"oslo import {exported.path}", FAILED).stderr
    assert "reduces by 'prod', wanted sum, mean, amax or amin (in product)" in message


class ManyEdges(nn.Module):
    """A mask, positions and a scalar are made in the first layer, and used in the last."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(NODES, WIDTH)
        self.layers = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(3))
        self.temperature = nn.Parameter(torch.tensor(0.7))

    def forward(self, kind: Tensor, to: Tensor) -> Tensor:
        edges = self.layers[0](self.embedding(kind))
        mask, best, scale = edges > 0, edges[:, :NODES].argmax(-1), self.temperature.exp()
        rows, empty = to[..., None].expand_as(edges), edges.new_zeros(to.shape[0], NODES, WIDTH)
        nodes = empty.scatter_reduce(1, rows, edges, "amax", include_self=False)
        nodes = scale * self.layers[1](nodes).tanh()
        edges = self.layers[2](torch.where(mask, nodes.gather(1, rows), edges))
        sums = empty.scatter_add(1, rows, mask * edges) / to.shape[1]
        return (scale * (sums + nodes.gather(2, best[..., None]))).square().mean()


def test_many_edges(monkeypatch: pytest.MonkeyPatch) -> None:
    """So many that CUDA scatters them in parts."""
    torch.manual_seed(0)
    model = ManyEdges()
    data = {name: torch.randint(NODES - 1, (2, 8192)) for name in ("kind", "to")}
    exported, weights = oslo_opt.export(model, data), dict(model.state_dict())
    wanted = step_with_torch(
        lambda w, d: torch.func.functional_call(model, w, (), d), weights, data
    )
    path = Path("model.mlir")
    run(f"oslo import {exported.path} --batch 2 -o {path}")
    assert_same_gradients(step_with_oslo(path, weights, data, "4:tp=2,pp=2"), wanted)
    use_standins(monkeypatch)
    assert_same_gradients(step_with_oslo(path, weights, data, "2:dp=2", "h100"), wanted)
