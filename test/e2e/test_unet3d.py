"""The example of a 3-D U-Net trains on four times the volume that fits with everything kept."""

import copy
import math
import runpy
from types import SimpleNamespace

import pytest
import torch
from torch.nn import functional
from torch.nn.utils import get_total_norm, parameters_to_vector

import oslo_opt
from product import ROOT


def test_unet3d() -> None:
    example = SimpleNamespace(**runpy.run_path(str(ROOT / "docs/examples/unet3d.py")))
    torch.manual_seed(0)
    model = example.UNet()
    reference = copy.deepcopy(model)
    start = parameters_to_vector(model.parameters())
    exported, budget, run = example.main(model)

    assert math.prod(example.LARGE) == 4 * math.prod(example.SMALL)
    assert 0 < max(step["peak_bytes"] for step in run.log) <= budget
    # The next size that three poolings divide.
    larger = example.draw_volumes((*example.SMALL[:2], example.SMALL[2] + 8))
    with pytest.raises(oslo_opt.NoPlanFitsError):
        oslo_opt.plan(
            exported, larger, batch=1, cluster="local:1", memory=budget, pin=example.KEEP_ALL
        )

    optimizer = torch.optim.AdamW(reference.parameters(), example.RATE, weight_decay=0)
    for step, volume, target in zip(run.log, *example.draw_volumes(example.LARGE), strict=True):
        optimizer.zero_grad()
        loss = functional.cross_entropy(reference(volume[None]), target[None])
        loss.backward()
        norm = get_total_norm([weight.grad for weight in reference.parameters()])
        assert step["loss"] == pytest.approx(loss.item(), rel=1e-4)
        assert step["grad_norm"] == pytest.approx(norm.item(), rel=1e-3)
        optimizer.step()
    found, wanted = (parameters_to_vector(m.parameters()) - start for m in (model, reference))
    assert (found - wanted).norm() < 0.01 * wanted.norm()
