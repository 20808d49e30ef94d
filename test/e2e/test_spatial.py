"""Images that are cut into tiles give PyTorch's gradients. $OSLO_SEEDS draws more windows."""

import functools
import math
import os
import random
import runpy
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional

import oslo_opt
from one_rank import assert_same_as_one_rank, train_on_one_rank
from product import ROOT, cluster_flags, read_json, read_log, refusal, run
from window_cases import PLANE, Function, Subject, list_cases, pad, use_cudnn

Cases = dict[str, Function]


class Probe(nn.Module):
    """The gradients of the two offsets show each element of the op's gradient and result."""

    def __init__(self, op: Function, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.op = op
        self.before = nn.Parameter(torch.randn(shape))
        self.after = nn.Parameter(torch.randn(op(self.before[None]).shape[1:]))

    def forward(self, image: Tensor) -> Tensor:
        return (self.op(image + self.before) + self.after).square().mean()


class Probes(nn.Module):
    def __init__(self, cases: Cases, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.stem = (nn.Conv1d, nn.Conv2d, nn.Conv3d)[len(shape) - 2](shape[0], shape[0], 1)
        self.probes = nn.ModuleDict({name: Probe(op, shape) for name, op in cases.items()})

    def forward(self, image: Tensor) -> Tensor:
        x = self.stem(image)
        return functools.reduce(torch.add, (probe(x) for probe in self.probes.values()))


def probe(cases: Cases, shape: tuple[int, ...]) -> Subject:
    return Subject(Probes(cases, shape), {"image": torch.randn(2, *shape)}, Path.cwd())


def list_collectives() -> set[str]:
    segments = read_json("run/plan.json")["segments"]
    return {use["kind"] for segment in segments for use in segment["collectives"]}


@pytest.fixture(autouse=True)
def _seed() -> None:
    torch.manual_seed(0)


def list_plane_cases() -> Cases:
    latitudes = torch.linspace(-1.4, 1.4, PLANE[1]).cos()[:, None]
    return {name: op for name, (shape, op) in list_cases().items() if shape == PLANE} | {
        "roll": lambda x: x.roll((3, -1), (2, 3)),
        "flip": lambda x: x.flip(2, 3),
        "crop": lambda x: x[..., 2:6, 5:],
        "last_row": lambda x: x[:, :, -1],
        "every_third": lambda x: x[..., 1::3],
        "join": lambda x: torch.cat([x.sin(), x[:, :, :1], x], 2),
        "constant_pad": lambda x: functional.pad(x, (4, 1, 0, 3), value=0.5),
        "periodic": pad("circular", 2, 3, 1, 1),
        "mirrored": nn.Conv2d(4, 3, 5, padding=2, padding_mode="reflect"),
        "repeated": nn.Conv2d(4, 3, 5, padding=2, padding_mode="replicate"),
        "wide_halo": nn.Conv2d(4, 2, 3, padding=(6, 11), dilation=(6, 11)),
        "whole_rows": nn.Conv2d(4, 4, (3, 19), groups=2),
        "doubled": nn.Upsample(scale_factor=2),
        "unfolded": lambda x: x.unfold(3, 4, 2),
        "global_max": lambda x: x.amax((2, 3)),
        "global_max_pool": nn.AdaptiveMaxPool2d(1),
        "batch_norm": nn.BatchNorm2d(4),
        "group_norm": nn.GroupNorm(2, 4),
        "instance_norm": nn.InstanceNorm2d(4, affine=True),
        "layer_norm": nn.LayerNorm(PLANE),
        "area_mean": lambda x: (x * latitudes).sum((2, 3)) / latitudes.expand(PLANE[1:]).sum(),
    }


def test_ops_on_uneven_tiles() -> None:
    probe(list_plane_cases(), PLANE).check("6:h=3,w=2", flags="--poison")


@pytest.mark.parametrize("rows", [3, 7])
def test_tiles_of_one_row_or_none(rows: int) -> None:
    cases: Cases = {
        "averaged": nn.Sequential(nn.Conv2d(2, 2, 3, 2, 1), nn.AdaptiveAvgPool2d(1)),
        "roll": lambda x: x[:, :, :4].roll(1, 2),
        "strided": nn.Conv2d(2, 2, 5, stride=2, padding=2),
    }
    probe(cases, (2, rows, 5)).check("4:h=4", flags="--poison")


def draw_window(draw: random.Random, shape: tuple[int, ...]) -> Function:
    def each(low: int, high: int) -> list[int]:
        return [draw.randint(low, high) for _ in shape[1:]]

    taps, strides, dilations, padding = each(1, 5), each(1, 3), each(1, 2), each(0, 3)
    half = [min(amount, size // 2) for amount, size in zip(padding, taps, strict=True)]
    groups, rounds_up = draw.choice([1, 2, 4]), draw.random() < 0.5
    mode = draw.choice(["zeros", "zeros", "circular", "reflect", "replicate"])
    extra = [draw.randrange(stride) for stride in strides]
    kind, *settings = draw.choice(
        [
            ("Conv", 4, 4, taps, strides, padding, dilations, groups, True, mode),
            ("Conv", 4, 8, taps, strides, padding, dilations, groups, False, mode),
            ("ConvTranspose", 4, 4, taps, strides, padding, extra, groups, True, dilations),
            ("MaxPool", taps, strides, half, 1, False, rounds_up),
            ("AvgPool", taps, strides, half, rounds_up, mode == "zeros"),
        ]
    )
    return getattr(nn, f"{kind}{len(shape) - 1}d")(*settings)


@pytest.mark.parametrize("seed", range(int(os.environ.get("OSLO_SEEDS", "2"))))
def test_drawn_windows(seed: int) -> None:
    draw = random.Random(seed)
    tiles = draw.choice([(2,), (3,), (4,), (5,), (2, 2), (3, 1), (1, 4), (2, 3), (2, 1, 2)])
    shape = (4, *(draw.randint(3, 17) for _ in tiles))
    cases: Cases = {}
    while len(cases) < 8:
        op = draw_window(draw, shape)
        try:
            if op(torch.zeros(1, *shape)).numel():
                cases[f"case{len(cases)}"] = op
        except RuntimeError:
            continue  # The window does not fit.
    print(shape, cases)
    pins = ",".join(f"{axis}={n}" for axis, n in zip("dhw"[-len(tiles) :], tiles, strict=True))
    ranks = math.prod(tiles)
    probe(cases, shape).check(f"{ranks}:{pins}", flags="--poison")


class Network(nn.Module):
    """A small U-Net on a band around a globe. It has no kink, for the sake of 16 bits."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, 8, 3, padding=1, padding_mode="circular")
        self.down = nn.Sequential(
            nn.Conv2d(8, 12, 3, stride=2, padding=1, bias=False),
            nn.GroupNorm(2, 12),
            nn.SiLU(),
            nn.Conv2d(12, 12, 3, padding=1),
            nn.Tanh(),
            nn.ConvTranspose2d(12, 8, 4, stride=2, padding=1),
        )
        self.head = nn.Sequential(nn.Conv2d(16, 8, 3, padding=1), nn.Tanh(), nn.Conv2d(8, 3, 1))

    def forward(self, image: Tensor) -> Tensor:
        x = self.stem(image).tanh()
        return functional.mse_loss(self.head(torch.cat([x, self.down(x)], 1)), image)


@pytest.fixture(scope="module")
def network(tmp_path_factory: pytest.TempPathFactory) -> Subject:
    torch.manual_seed(0)
    image = torch.randn(3, 3, 10, 14)
    return Subject(Network(), {"image": image}, tmp_path_factory.mktemp("network"))


@pytest.mark.parametrize(
    ("layout", "dtype"),
    [
        ("6:dp=2,h=3,zero=3,remat=full,microbatch=1", "f32"),
        ("8:w=2,tp=2,pp=2,microbatch=1,schedule=zero-bubble,swap=all", "f32"),
        ("4:h=2,w=2", "bf16"),
    ],
)
def test_tiles_combine(network: Subject, layout: str, dtype: str) -> None:
    network.check(layout, dtype=dtype, flags="--poison")


def test_tiles_on_cuda(network: Subject, monkeypatch: pytest.MonkeyPatch) -> None:
    use_cudnn(monkeypatch)
    network.check("4:h=2,w=2", "h100")


class Patches(nn.Module):
    """Channels last, and no convolution."""

    def __init__(self) -> None:
        super().__init__()
        self.embed, self.head = nn.Linear(12, 8), nn.Linear(8, 12)
        self.places = nn.Parameter(torch.randn(5, 3, 8))

    def forward(self, image: Tensor) -> Tensor:
        patches = image.view(-1, 5, 2, 3, 2, 3).transpose(2, 3).flatten(3)
        x = (self.embed(patches) + self.places).tanh()
        x = self.head(x + x.roll((1, 1), (1, 2)))
        return functional.mse_loss(
            x.view(-1, 5, 3, 2, 2, 3).transpose(2, 3).flatten(1), image.flatten(1)
        )


def test_patches_with_channels_last() -> None:
    subject = Subject(Patches(), {"image": torch.randn(2, 10, 6, 3)}, Path.cwd())
    subject.check("4:h=2,w=2", flags="--poison")
    assert list_collectives() == {"permute"}
    assert (
        "d=2 splits the third last position dimension of images, but no input has more than 2"
        in (refusal(f"oslo plan {subject.source} {cluster_flags('2:d=2')}"))
    )


def test_volumes() -> None:
    unet = runpy.run_path(str(ROOT / "docs/examples/unet3d.py"))["UNet"]

    class Segmenter(unet):
        def forward(self, volume: Tensor) -> Tensor:
            return functional.cross_entropy(super().forward(volume), (volume[:, 0] > 0).long())

    subject = Subject(Segmenter(), {"volume": torch.randn(1, 1, 8, 16, 24)}, Path.cwd())
    subject.check("8:d=2,h=2,w=2")


class Noisy(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(2, 4, 3, bias=False), nn.BatchNorm2d(4), nn.Dropout(0.3), nn.Conv2d(4, 2, 3)
        )

    def forward(self, image: Tensor) -> Tensor:
        return self.layers(image).square().mean()


def test_masks_and_running_statistics_are_those_of_one_rank() -> None:
    """The last batch is short."""
    image = torch.randn(5, 2, 9, 11)
    oslo_opt.export(Noisy(), (image,), path="model.pt2")
    save_file({"image": image}, "data.safetensors")
    model, fit = "model.pt2 --data data.safetensors --batch 3", "--data data.safetensors --steps 2"
    train_on_one_rank(model, fit)
    run(f"oslo build {model} {cluster_flags('4:h=2,w=2,remat=full')} --poison -o trainer")
    run(f"./trainer fit {fit} --out run")
    assert_same_as_one_rank()


def test_a_rank_holds_about_its_share_of_the_activations() -> None:
    """The whole arena is compared, as the weights are a small part of it."""
    subject = Subject(Network(), {"image": torch.randn(1, 3, 128, 128)}, Path.cwd())
    peaks = []
    for layout in ("1:", "4:h=2,w=2,"):
        subject.check(f"{layout}remat=none,swap=none")
        peaks += read_log("peak_bytes")
    assert peaks[1] <= 0.35 * peaks[0]
