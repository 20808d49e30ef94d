"""Ops that slide or resample, and a check of one step's gradients against PyTorch."""

import copy
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

import oslo_opt
from product import assert_pins_hold, cluster_flags, read_log, run
from standins import STANDINS, use_standins

# A gradient is read off one step of SGD. A large step keeps the weight's rounding out of it.
RATE = 1024.0
# Relative, of the loss and of each parameter's gradient.
TOLERANCES = {"f32": 2e-5, "bf16": 5e-2, "f16": 1e-2}

Function = Callable[[Tensor], Tensor]
LINE, PLANE, VOLUME = (4, 37), (4, 7, 19), (4, 5, 6, 9)


def resize(**settings: Any) -> Function:
    return functools.partial(functional.interpolate, **settings)


def pad(mode: str, *amounts: int) -> Function:
    return functools.partial(functional.pad, pad=amounts, mode=mode)


def list_cases() -> dict[str, tuple[tuple[int, ...], Function]]:
    """The shape of a sample, and what is done to it."""
    return {
        "conv1d": (LINE, nn.Conv1d(4, 5, 5, stride=3, padding=2)),
        "conv1d_far_padding": (LINE, nn.Conv1d(4, 2, 2, padding=3)),
        "conv2d": (PLANE, nn.Conv2d(4, 7, (3, 2), stride=(1, 2), padding=(2, 0), dilation=(2, 1))),
        "conv3d": (VOLUME, nn.Conv3d(4, 3, 3, padding=1, bias=False)),
        "same": (PLANE, nn.Conv2d(4, 4, (2, 4), padding="same", dilation=(3, 1))),
        "valid": (LINE, nn.Conv1d(4, 4, 3, padding="valid")),
        "patches": (PLANE, nn.Conv2d(4, 6, 3, stride=3)),
        "pointwise": (VOLUME, nn.Conv3d(4, 6, 1)),
        "grouped": (PLANE, nn.Conv2d(4, 6, 3, groups=2)),
        "depthwise": (PLANE, nn.Conv2d(4, 4, 3, stride=2, padding=1, groups=4)),
        "circular": (PLANE, nn.Conv2d(4, 3, 3, padding=(1, 2), padding_mode="circular")),
        "transposed1d": (LINE, nn.ConvTranspose1d(4, 3, 2, 3, output_padding=2)),
        "transposed2d": (PLANE, nn.ConvTranspose2d(4, 6, 3, 2, 1, output_padding=1, groups=2)),
        "transposed3d": (VOLUME, nn.ConvTranspose3d(4, 2, 2, stride=2)),
        "transposed_dilated": (LINE, nn.ConvTranspose1d(4, 3, 3, 1, 2, 2, dilation=3)),
        "max1d": (LINE, nn.MaxPool1d(3, stride=1, padding=1, dilation=2)),
        "max2d": (PLANE, nn.MaxPool2d(3, stride=2, padding=1)),
        "max3d": (VOLUME, nn.MaxPool3d(2, ceil_mode=True)),
        "max_ties": (PLANE, lambda x: functional.max_pool2d(x - x.detach(), 3, 2)),
        "average1d": (LINE, nn.AvgPool1d(2, stride=3)),
        "average2d": (PLANE, nn.AvgPool2d(4, 2, 1, ceil_mode=True)),
        "average3d": (VOLUME, nn.AvgPool3d(3, 2, 1, count_include_pad=False)),
        "average_divisor": (PLANE, nn.AvgPool2d(2, divisor_override=3)),
        "adaptive_average": (VOLUME, nn.AdaptiveAvgPool3d((2, 3, 4))),
        "adaptive_max": (PLANE, nn.AdaptiveMaxPool2d((3, 5))),
        "global_average": (PLANE, nn.AdaptiveAvgPool2d(1)),
        "nearest": (VOLUME, resize(scale_factor=2)),
        "nearest_uneven": (PLANE, resize(scale_factor=(1.7, 0.6))),
        "nearest_exact": (LINE, resize(size=50, mode="nearest-exact")),
        "linear": (LINE, resize(scale_factor=1.5, mode="linear")),
        "bilinear": (PLANE, resize(size=(12, 9), mode="bilinear", align_corners=True)),
        "trilinear": (VOLUME, resize(scale_factor=2, mode="trilinear")),
        "bicubic": (PLANE, resize(size=(10, 23), mode="bicubic")),
        "antialiased": (PLANE, resize(size=(9, 6), mode="bicubic", antialias=True)),
        "shuffle": (PLANE, nn.PixelShuffle(2)),
        "unshuffle": ((2, 6, 9), nn.PixelUnshuffle(3)),
        "reflect": (PLANE, pad("reflect", 3, -1, 0, 2)),
        "replicate": (VOLUME, pad("replicate", 1, 2, 0, 1, 3, 0)),
    }


class Subject:
    """A model's files, and what PyTorch makes of one batch."""

    def __init__(self, model: nn.Module, inputs: dict[str, Tensor], folder: Path) -> None:
        oslo_opt.export(model, tuple(inputs.values()), path=folder / "model.pt2")
        save_file(inputs, folder / "data.safetensors")
        batch = len(next(iter(inputs.values())))
        self.source = f"{folder}/model.pt2 --data {folder}/data.safetensors --batch {batch}"
        self.model = copy.deepcopy(model).double()
        self.loss = self.model(*(tensor.double() for tensor in inputs.values()))
        self.loss.backward()

    def check(
        self, layout: str, device: str = "local", dtype: str = "f32", flags: str = ""
    ) -> None:
        run(
            f"oslo train {self.source} --dtype {dtype} {cluster_flags(layout, device)} --steps 1"
            f" --optimizer sgd --lr {RATE} --weight-decay 0 --clip 0 --no-shuffle --overwrite"
            f" {flags}" + (" --loss-scale 1024" if dtype == "f16" else "")
        )
        assert_pins_hold(layout)
        tolerance = TOLERANCES[dtype]
        assert read_log("loss") == pytest.approx([self.loss.item()], rel=tolerance)
        trained = load_file("run/model.safetensors")
        errors = {}
        for name, weight in self.model.named_parameters():
            assert weight.grad is not None
            found = (weight.detach() - trained[name]) / RATE
            errors[name] = ((found - weight.grad).norm() / weight.grad.norm()).item()
        assert {name: error for name, error in errors.items() if not error < tolerance} == {}


def use_cudnn(monkeypatch: pytest.MonkeyPatch) -> None:
    use_standins(monkeypatch)
    if not list(STANDINS.glob("libcudnn.so.*")):
        pytest.skip("the stand-in for cuDNN is not built; it needs cuDNN's headers")
