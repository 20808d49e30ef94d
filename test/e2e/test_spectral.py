"""Fourier layers with complex weights train as they do in PyTorch."""

import copy
from typing import Any

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

from comparison import RATE, assert_same_changes, assert_same_losses, copy_state, train
from product import cluster_flags, read_log, refusal, run
from standins import use_standins

TRAIN = f"--data data.safetensors --optimizer sgd --lr {RATE} --clip 0 --no-shuffle --out run"
ROWS, BATCH, SIZE = 7, 4, (13, 14)


class FourierLayer(nn.Module):
    """As in Li et al., "Fourier Neural Operator for Parametric Partial Differential Equations"."""

    def __init__(self, width: int, rows: int = 3, columns: int = 5) -> None:
        super().__init__()
        shape = (width, width, rows, columns)
        self.positive = nn.Parameter(torch.randn(shape, dtype=torch.complex64) / width)
        self.negative = nn.Parameter(torch.randn(shape, dtype=torch.complex64) / width)
        self.register_buffer("gains", torch.randn(columns, dtype=torch.complex64))
        self.local = nn.Conv2d(width, width, 1)

    def forward(self, x: Any) -> Any:
        rows, columns = self.positive.shape[2:]
        given = torch.fft.rfft2(x)
        mixed = torch.zeros(given.shape, dtype=torch.complex64)
        for part, weight in (slice(rows), self.positive), (slice(-rows, None), self.negative):
            modes = given[:, :, part, :columns] * self.gains
            mixed[:, :, part, :columns] = torch.einsum("bixy,ioxy->boxy", modes, weight)
        return nn.functional.gelu(torch.fft.irfft2(mixed, x.shape[2:]) + self.local(x))


class Operator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(2, 6, 1), FourierLayer(6), FourierLayer(6), nn.Conv2d(6, 2, 1)
        )
        self.register_buffer("blur", torch.randn(SIZE[1], 24, SIZE[0]) / 4, persistent=False)

    def forward(self, x: Any, y: Any) -> Any:
        return torch.einsum("bchw,wkh->bckw", self.layers(x) - y, self.blur).square().mean()


class Experiment:
    """Writes model.pt2 and data.safetensors, and trains in PyTorch."""

    def __init__(self) -> None:
        torch.manual_seed(0)
        self.model = Operator()
        x, y = torch.randn(2, ROWS, 2, *SIZE)
        save_file({"x": x.clone(), "y": y.clone()}, "data.safetensors")
        sizes = [{0: torch.export.Dim.DYNAMIC}] * 2
        program = torch.export.export(copy.deepcopy(self.model), (x, y), dynamic_shapes=sizes)
        torch.export.save(program, "model.pt2")
        self.start = copy_state(self.model)
        self.losses = train(self.model, lambda rows: self.model(x[rows], y[rows]), ROWS, BATCH)

    def assert_matches(self) -> None:
        saved, wanted = load_file("run/model.safetensors"), self.model.state_dict()
        assert {name: saved[name].dtype for name in saved} == {
            name: wanted[name].dtype for name in wanted
        }
        assert_same_losses(read_log("loss"), self.losses)
        assert_same_changes(self.start, saved, wanted)


def test_layouts() -> None:
    experiment = Experiment()
    for layout in "1", "6:h=3,w=2,microbatch=3,zero=3,remat=full", "8:w=2,tp=2,pp=2":
        flags = f"{cluster_flags(layout)} --poison --overwrite"
        run(f"oslo train model.pt2 --batch {BATCH} {TRAIN} {flags}")
        experiment.assert_matches()


def test_planned_binary() -> None:
    """It holds the table, so it starts from a `state_dict`, and resumes."""
    experiment = Experiment()
    save_file(experiment.start, "start.safetensors")
    run(f"oslo build model.pt2 --batch {BATCH} --optimizer sgd --cluster local:1 -o trainer")
    fit = "./trainer fit " + TRAIN.replace("--optimizer sgd", "")
    run(f"{fit} --weights start.safetensors --steps 1 --save-every 1")
    run(f"{fit} --steps 2 --resume")
    experiment.assert_matches()

    real = {name: tensor.real.contiguous() for name, tensor in experiment.start.items()}
    save_file(real, "real.safetensors")
    assert "is real, but the model's is not" in refusal(f"{fit}2 --weights real.safetensors")


def test_cuda(monkeypatch: pytest.MonkeyPatch) -> None:
    use_standins(monkeypatch)
    experiment = Experiment()
    layout = cluster_flags("4:h=2,w=2", "h100")
    run(f"oslo train model.pt2 --batch {BATCH} {TRAIN} {layout} --dtype f32")
    experiment.assert_matches()
