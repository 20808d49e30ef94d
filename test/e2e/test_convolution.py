"""Convolution, pooling and upsampling give PyTorch's gradients, on both back ends."""

import copy
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

import oslo_opt
from product import FAILED, assert_pins_hold, cluster_flags, read_log, run
from standins import STANDINS, use_standins

BATCH = 4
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


class Case(nn.Module):
    """The offset's gradient shows where in its operand the op's gradient lands."""

    def __init__(self, shape: tuple[int, ...], op: Function) -> None:
        super().__init__()
        self.offset = nn.Parameter(torch.randn(shape))
        self.op = op

    def forward(self, noise: Tensor) -> Tensor:
        y = self.op(noise[:, : self.offset.numel()].view(-1, *self.offset.shape) + self.offset)
        y = y.flatten(1)
        return (y + noise[:, -y.shape[1] :]).square().mean()


class Ops(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cases = nn.ModuleDict({name: Case(*case) for name, case in list_cases().items()})

    def forward(self, noise: Tensor) -> Tensor:
        return functools.reduce(torch.add, (case(noise) for case in self.cases.values()))


class Network(nn.Module):
    """A chain, whose channels and groups can be split. It has no kink, for the sake of 16 bits."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, 10, 2, padding="same")
        layers = [
            nn.Conv2d(10, 12, 3, stride=2, padding=1),
            nn.Conv2d(12, 12, 3, padding=1, groups=12),
            nn.Conv2d(12, 6, 3, padding=1, groups=3),
            nn.Conv2d(6, 8, 1),
            nn.Conv2d(8, 16, 3, padding=1, groups=2),
            nn.AvgPool2d(3, stride=1, padding=1),
            nn.ConvTranspose2d(16, 10, 2, stride=2),
        ]
        self.body = nn.Sequential(*(nn.Sequential(layer, nn.Tanh()) for layer in layers))
        self.head = nn.Conv2d(10, 3, 1)

    def forward(self, noise: Tensor) -> Tensor:
        image = noise[:, : 3 * 8 * 12].view(-1, 3, 8, 12)
        x = self.stem(image)
        return functional.mse_loss(self.head(x + self.body(x)), image)


class Subject:
    """A model's files, and what PyTorch makes of one batch."""

    def __init__(self, kind: type[nn.Module], folder: Path) -> None:
        torch.manual_seed(0)
        model, noise = kind(), torch.randn(BATCH, 9000)
        oslo_opt.export(model, (noise,), path=folder / "model.pt2")
        save_file({"noise": noise}, folder / "data.safetensors")
        self.source = f"{folder}/model.pt2 --data {folder}/data.safetensors --batch {BATCH}"
        self.model = copy.deepcopy(model).double()
        self.loss = self.model(noise.double())
        self.loss.backward()

    def check(self, layout: str, device: str = "local", dtype: str = "f32") -> None:
        run(
            f"oslo train {self.source} --dtype {dtype} {cluster_flags(layout, device)} --steps 1"
            f" --optimizer sgd --lr {RATE} --weight-decay 0 --clip 0 --no-shuffle --out run"
            + (" --loss-scale 1024" if dtype == "f16" else "")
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


@pytest.fixture(scope="module")
def ops(tmp_path_factory: pytest.TempPathFactory) -> Subject:
    return Subject(Ops, tmp_path_factory.mktemp("ops"))


@pytest.fixture(scope="module")
def network(tmp_path_factory: pytest.TempPathFactory) -> Subject:
    return Subject(Network, tmp_path_factory.mktemp("network"))


@pytest.fixture
def cudnn(monkeypatch: pytest.MonkeyPatch) -> None:
    use_standins(monkeypatch)
    if not list(STANDINS.glob("libcudnn.so.*")):
        pytest.skip("the stand-in for cuDNN is not built; it needs cuDNN's headers")


def test_ops(ops: Subject) -> None:
    ops.check("1:microbatch=3")


@pytest.mark.usefixtures("cudnn")
def test_ops_on_cuda(ops: Subject) -> None:
    ops.check("1", "h100")


@pytest.mark.parametrize(
    ("layout", "dtype"),
    [
        ("3:dp=3,zero=3", "f32"),
        ("2:tp=2", "f32"),
        ("3:tp=3,sp=1,remat=full", "f32"),
        ("2:pp=2,microbatch=1,schedule=zero-bubble,swap=all", "f32"),
        ("1", "bf16"),
        ("1:microbatch=2", "f16"),
    ],
)
def test_network(network: Subject, layout: str, dtype: str) -> None:
    network.check(layout, dtype=dtype)


@pytest.mark.usefixtures("cudnn")
@pytest.mark.parametrize(("layout", "dtype"), [("2:tp=2,microbatch=2", "bf16"), ("1", "f16")])
def test_network_on_cuda(network: Subject, layout: str, dtype: str) -> None:
    network.check(layout, "h100", dtype)


@pytest.mark.usefixtures("cudnn")
def test_cudnn_takes_fewer_samples_if_it_lacks_workspace(
    network: Subject, monkeypatch: pytest.MonkeyPatch
) -> None:
    run(f"oslo build {network.source} --dtype f32 --cluster h100:1 -o trainer")
    # The largest image has 3,840 bytes for each sample, and the workspace 32 MiB.
    monkeypatch.setenv("OSLO_STANDIN_WORKSPACE", "8000")
    assert "match their references" in run("./trainer self-test").stdout
    monkeypatch.setenv("OSLO_STANDIN_WORKSPACE", "9000")
    assert "cuDNN has no deterministic algorithm" in run("./trainer self-test", FAILED).stderr
