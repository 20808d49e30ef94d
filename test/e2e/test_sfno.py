"""The example of a spherical Fourier neural operator trains on tiles as it does in PyTorch."""

import copy
import runpy
from types import SimpleNamespace

import pytest
import torch
from torch.nn.utils import clip_grad_norm_

import oslo_opt
from comparison import assert_same_changes, assert_same_losses, copy_state
from product import ROOT

LAYOUTS = [("local:3", {"h": 3}), ("local:3", {}), ("local:8", {"dp": 2, "h": 2, "w": 2})]


def test_sfno() -> None:
    example = SimpleNamespace(**runpy.run_path(str(ROOT / "docs/examples/sfno.py")))
    torch.manual_seed(0)
    model = example.Forecaster()
    reference, start = copy.deepcopy(model), copy_state(model)
    batches = list(zip(*(x.split(example.BATCH) for x in example.draw_weather()), strict=True))

    optimizer = torch.optim.AdamW(reference.parameters(), example.RATE)
    losses, norms = [], []
    for batch in batches:
        optimizer.zero_grad()
        loss = reference(*batch)["loss"]
        loss.backward()
        losses.append(loss.item())
        norms.append(clip_grad_norm_(reference.parameters(), 1).item())
        optimizer.step()

    exported = oslo_opt.export(model, batches[0])
    for cluster, pins in LAYOUTS:
        model.load_state_dict(start)
        run = example.train(exported, cluster, **pins)
        assert_same_losses(run.losses, losses)
        assert [step["grad_norm"] for step in run.log] == pytest.approx(norms, rel=1e-4)
        assert_same_changes(start, model.state_dict(), reference.state_dict())

    state, future = example.draw_weather()
    for found in torch.from_numpy(example.forecast(exported, 3, "local:4", h=2, w=2)).unbind(1):
        state = model(state, future)["state"].detach()
        torch.testing.assert_close(found, state, atol=2e-4, rtol=0)
