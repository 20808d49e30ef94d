"""Trains a PyTorch Geometric interaction network whose edge activations exceed the budget.

An event is a graph of detector hits, and the network tells which edges join two hits of one
particle. The model is written for one graph. Events are padded to one size, and
`per_sample=True` maps the model over them.

    python docs/examples/particle_tracking.py
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.data import Data
from torch_geometric.nn import MessagePassing

import oslo_opt

LAYERS, WIDTH, ROUNDS = 6, 32, 6
EVENTS, BATCH, STEPS, RATE = 16, 4, 12, 0.05
CLUSTER, BUDGET = "local:2", 10 << 20


def make_event(particles: int) -> Data:
    """Particles bend through the layers. An edge joins close hits on adjacent layers."""
    layer = torch.arange(LAYERS).repeat_interleave(particles)
    particle = torch.arange(particles).repeat(LAYERS)
    start, bend, slope = (2 * torch.rand(3, particles) - 1)[:, particle]
    radius = (layer + 1) / LAYERS
    hits = torch.stack([radius, math.pi * start + 0.3 * bend * radius, slope * radius], dim=1)

    steps = hits[None] - hits[:, None]
    is_close = (layer[None] == layer[:, None] + 1) & (steps[..., 1].abs() < 0.15)
    source, target = is_close.nonzero().T
    return Data(
        x=hits,
        edge_index=torch.stack([source, target]),
        edge_attr=LAYERS * steps[source, target],
        y=(particle[source] == particle[target]).float(),
    )


def make_events() -> list[Data]:
    return [make_event(int(particles)) for particles in torch.randint(60, 130, (EVENTS,))]


def pad(events: list[Data]) -> dict[str, Tensor]:
    """The edges that fill a graph up have the weight 0."""

    def stack(tensors: list[Tensor]) -> Tensor:
        return nn.utils.rnn.pad_sequence(tensors, batch_first=True)

    return {
        "x": stack([event.x for event in events]),
        "edge_index": stack([event.edge_index.T for event in events]).mT.contiguous(),
        "edge_attr": stack([event.edge_attr for event in events]),
        "edge_weight": stack([torch.ones(event.num_edges) for event in events]),
        "y": stack([event.y for event in events]),
    }


def mlp(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, WIDTH), nn.SiLU(), nn.Linear(WIDTH, outputs))


class Interaction(MessagePassing):
    """Updates each edge from its two hits, and then each hit from the edges that end in it."""

    def __init__(self) -> None:
        super().__init__(aggr="sum")
        self.relation, self.object = mlp(3 * WIDTH, WIDTH), mlp(2 * WIDTH, WIDTH)

    def forward(
        self, x: Tensor, edge_index: Tensor, edges: Tensor, weight: Tensor
    ) -> tuple[Tensor, Tensor]:
        edges = self.edge_updater(edge_index, x=x, edges=edges)
        size = (len(x), len(x))
        return self.propagate(edge_index, size, x=x, edges=edges, weight=weight), edges

    def edge_update(self, x_i: Tensor, x_j: Tensor, edges: Tensor) -> Tensor:
        change: Tensor = self.relation(torch.cat([x_i, x_j, edges], dim=1))
        return edges + change

    def message(self, edges: Tensor, weight: Tensor) -> Tensor:
        return weight[:, None] * edges

    def update(self, inputs: Tensor, x: Tensor) -> Tensor:
        change: Tensor = self.object(torch.cat([x, inputs], dim=1))
        return x + change


class EdgeClassifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.hits, self.edges = mlp(3, WIDTH), mlp(3, WIDTH)
        self.rounds = nn.ModuleList(Interaction() for _ in range(ROUNDS))
        self.head = mlp(3 * WIDTH, 1)

    def forward(
        self, x: Tensor, edge_index: Tensor, edge_attr: Tensor, edge_weight: Tensor
    ) -> Tensor:
        x, edges = self.hits(x), self.edges(edge_attr)
        for interaction in self.rounds:
            x, edges = interaction(x, edge_index, edges, edge_weight)
        logits: Tensor = self.head(torch.cat([x[edge_index[0]], x[edge_index[1]], edges], dim=1))
        return logits.squeeze(1)


def edge_loss(logits: Tensor, batch: dict[str, Tensor]) -> Tensor:
    """The mean over the real edges of the whole batch, so a larger event counts for more."""
    terms = functional.binary_cross_entropy_with_logits(logits, batch["y"], reduction="none")
    return (batch["edge_weight"] * terms).sum() / batch["edge_weight"].sum()


def train(model: nn.Module, events: list[Data]) -> oslo_opt.Run:
    sizes = [event.num_edges for event in events]
    print(f"{len(events)} events of {min(sizes)} to {max(sizes)} edges")

    data = pad(events)
    example = {name: tensor[:2] for name, tensor in data.items()}
    exported = oslo_opt.export(model, example, loss=edge_loss, per_sample=True)
    try:
        oslo_opt.plan(
            exported, cluster=CLUSTER, memory=BUDGET, batch=BATCH, pin="remat=none,swap=none"
        )
    except oslo_opt.NoPlanFitsError as error:
        print(f"keeping all activations would take {error.plan.peak_bytes / 2**20:.1f} MiB")

    run = oslo_opt.fit(
        exported,
        data,
        cluster=CLUSTER,
        memory=BUDGET,
        batch=BATCH,
        steps=STEPS,
        optimizer="sgd",
        lr=RATE,
        weight_decay=0,
        clip=0,
        shuffle=False,
        quiet=True,
    )
    peak = max(step["peak_bytes"] for step in run.log)
    print(f"trained in {peak / 2**20:.1f} of {BUDGET / 2**20:.1f} MiB")
    print(f"the loss fell from {run.losses[0]:.4f} to {run.losses[-1]:.4f}")
    return run


if __name__ == "__main__":
    torch.manual_seed(0)
    train(EdgeClassifier(), make_events())
