"""The example trains on padded graphs, within its budget, as PyTorch Geometric does unpadded."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader

import oslo_opt
from particle_tracking import (
    BATCH,
    BUDGET,
    RATE,
    STEPS,
    EdgeClassifier,
    edge_loss,
    make_events,
    pad,
    train,
)


def train_on_joined_graphs(model: nn.Module, events: list[Data]) -> list[float]:
    optimizer = torch.optim.SGD(model.parameters(), RATE)
    graphs = list(DataLoader(events, BATCH))
    losses = []
    for step in range(STEPS):
        graph = graphs[step % len(graphs)]
        logits = model(graph.x, graph.edge_index, graph.edge_attr, torch.ones(graph.num_edges))
        loss = functional.binary_cross_entropy_with_logits(logits, graph.y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def test_example(capsys: pytest.CaptureFixture[str]) -> None:
    torch.manual_seed(0)
    model, events = EdgeClassifier(), make_events()
    assert len({event.num_edges for event in events[:BATCH]}) == BATCH
    start, reference = copy.deepcopy(model.state_dict()), copy.deepcopy(model)

    run = train(model, events)
    assert "keeping all activations would take" in capsys.readouterr().out
    assert max(step["peak_bytes"] for step in run.log) <= BUDGET
    assert run.losses == pytest.approx(train_on_joined_graphs(reference, events), rel=1e-4)
    for name, wanted in reference.state_dict().items():
        error = (model.state_dict()[name] - wanted).norm()
        assert error <= 1e-3 * (wanted - start[name]).norm(), name


def test_edges_on_three_ranks() -> None:
    torch.manual_seed(0)
    model, events = EdgeClassifier(), make_events()
    wanted = train_on_joined_graphs(copy.deepcopy(model), events)[:3]
    data = pad(events)
    example = {name: tensor[:2] for name, tensor in data.items()}
    exported = oslo_opt.export(model, example, loss=edge_loss, per_sample=True)
    keep_all = f"remat=none,swap=none,microbatch={BATCH}"
    whole = oslo_opt.plan(exported, cluster="local:1", batch=BATCH, pin=keep_all)

    run = oslo_opt.fit(
        exported,
        data,
        cluster="local:3",
        pin=f"cp=3,{keep_all}",
        batch=BATCH,
        steps=3,
        optimizer="sgd",
        lr=RATE,
        weight_decay=0,
        clip=0,
        shuffle=False,
        quiet=True,
    )
    assert run.losses == pytest.approx(wanted, rel=1e-4)
    # Nodes are not split, and there is one for about every four edges.
    assert max(step["peak_bytes"] for step in run.log) < 0.55 * whole.peak_bytes
