"""A model trains the same with its channels last. CPU ranks run it so if its IR says to."""

import functools
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

import oslo_opt
from product import cluster_flags, read_log, run
from window_cases import LINE, PLANE, VOLUME, Function, list_cases, use_cudnn

CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)


class Between(nn.Module):
    """An op between two convolutions, the first of which is wide enough to repay any copy."""

    def __init__(self, shape: tuple[int, ...], op: Function) -> None:
        super().__init__()
        convolution = CONVOLUTIONS[len(shape) - 2]
        self.before = nn.Sequential(convolution(4, 24, 1), convolution(24, shape[0], 1))
        self.op = op
        self.after = convolution(op(torch.zeros(2, *shape)).shape[1], 2, 1)
        self.sides = shape[1:]

    def forward(self, image: Tensor) -> Tensor:
        if image.shape[2:] != self.sides:
            image = image.flatten(2)[..., : torch.Size(self.sides).numel()].unflatten(2, self.sides)
        return (self.after(self.op(self.before(image))) - 1).square().mean()


class Residual(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(4, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4))

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu(x + self.body(x))


def list_layers() -> dict[str, tuple[tuple[int, ...], Function]]:
    return {
        "residual": (PLANE, Residual()),
        "one_channel": ((1, *PLANE[1:]), nn.BatchNorm2d(1)),
        "group_norm": (VOLUME, nn.GroupNorm(2, 4)),
        "instance_norm": (LINE, nn.InstanceNorm1d(4, affine=True)),
        "layer_norm": (PLANE, lambda x: functional.layer_norm(x.movedim(1, 3), [4]).movedim(3, 1)),
        "dropout": (PLANE, nn.Dropout(0.4)),
        "channel_dropout": (PLANE, nn.Dropout2d(0.4)),
        "joined": (PLANE, lambda x: torch.cat([x.sin(), x[:, 1:3]], 1)),
        "shuffled": (PLANE, lambda x: x.unflatten(1, (2, 2)).transpose(1, 2).flatten(1, 2)),
        "excited": (PLANE, lambda x: x * x.mean((2, 3), keepdim=True).sigmoid()),
        "line_means": (PLANE, lambda x: x - x.mean(3, keepdim=True)),
        "softmax": (PLANE, lambda x: x.flatten(2).softmax(2).view_as(x) * 50),
        "swapped": (PLANE, lambda x: x.transpose(2, 3)),
    }


class Recurrence(nn.Module):
    """One filter with many uses."""

    def __init__(self) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(8, 8, 3, padding=1)

    def forward(self, image: Tensor) -> Tensor:
        state = image
        for _ in range(12):
            state = self.convolution(state + image.mean()).tanh()
        return state.square().mean()


class Model(nn.Module):
    def __init__(self, cases: dict[str, tuple[tuple[int, ...], Function]]) -> None:
        super().__init__()
        self.cases = nn.ModuleDict({name: Between(*case) for name, case in cases.items()})

    def forward(self, image: Tensor) -> Tensor:
        return functools.reduce(torch.add, (case(image) for case in self.cases.values()))


class Subject:
    def __init__(self, cases: dict, sides: tuple[int, int], folder: Path) -> None:
        torch.manual_seed(0)
        self.folder = folder
        model, image = Model(cases), torch.randn(4, 4, *sides)
        oslo_opt.export(model, (image,), path=folder / "model.pt2")
        save_file({"image": image}, folder / "data.safetensors")
        save_file(model.state_dict(), folder / "start.safetensors")
        self.names = [name for name, _ in model.named_parameters()]
        run(f"oslo import {folder}/model.pt2 --batch 4 --dtype f16 -o {folder}/written.mlir")
        run(f"oslo-opt {folder}/written.mlir --oslo-channels-last -o {folder}/moved.mlir")
        moved = (folder / "moved.mlir").read_text()
        assert moved.count("channels_last") == moved.count("oslo.convolution") > 0
        self.expected = self.train("written", "1", "local")

    def train(self, form: str, layout: str, device: str) -> tuple[list[float], dict[str, Tensor]]:
        """The loss, and the change of each case's weights."""
        out = self.folder / "run"
        run(
            f"oslo train {self.folder}/{form}.mlir --data {self.folder}/data.safetensors"
            f" --weights {self.folder}/start.safetensors {cluster_flags(layout, device)} --steps 1"
            f" --optimizer sgd --lr 64 --clip 0 --loss-scale 1024 --out {out} --overwrite"
        )
        start = load_file(self.folder / "start.safetensors")
        end = load_file(out / "model.safetensors")
        changes: dict[str, list[Tensor]] = {}
        for name in self.names:
            changes.setdefault(name.split(".")[1], []).append((end[name] - start[name]).flatten())
        return read_log("loss", str(out)), {case: torch.cat(changes[case]) for case in changes}

    def check(self, form: str, layout: str, device: str = "local") -> None:
        loss, changes = self.train(form, layout, device)
        assert loss == pytest.approx(self.expected[0], rel=1e-3)
        errors = {
            case: float((changes[case] - wanted).norm() / wanted.norm())
            for case, wanted in self.expected[1].items()
        }
        assert {case: error for case, error in errors.items() if not error < 1e-2} == {}


@pytest.fixture(scope="module")
def everything(tmp_path_factory: pytest.TempPathFactory) -> Subject:
    return Subject(list_cases() | list_layers(), (15, 19), tmp_path_factory.mktemp("everything"))


@pytest.fixture(scope="module")
def planes(tmp_path_factory: pytest.TempPathFactory) -> Subject:
    cases = list_cases() | list_layers()
    names = [
        "conv2d",
        "depthwise",
        "transposed2d",
        "average2d",
        "bilinear",
        "residual",
        "dropout",
        "joined",
    ]
    return Subject({name: cases[name] for name in names}, PLANE[1:], tmp_path_factory.mktemp("2d"))


def test_every_op(everything: Subject) -> None:
    everything.check("moved", "1")


@pytest.mark.parametrize("layout", ["4:h=2,w=2", "3:tp=3", "2:dp=2,zero=3,remat=full"])
def test_layouts(planes: Subject, layout: str) -> None:
    planes.check("moved", layout)


def test_a_build_for_gpus_moves_them(planes: Subject, monkeypatch: pytest.MonkeyPatch) -> None:
    use_cudnn(monkeypatch)
    planes.check("written", "2:w=2", "h100")
    compiled = run(f"oslo-opt {planes.folder}/written.mlir --oslo-compile=cluster=h100:1").stdout
    assert compiled.count("channels_last") == compiled.count("exec.convolution") > 0


def test_a_filter_is_no_activation() -> None:
    """As one, it would be kept for each micro-batch, and its gradient be summed in 16 bits."""
    oslo_opt.export(Recurrence(), (torch.randn(2, 8, 5, 5),), path="model.pt2")
    run("oslo import model.pt2 --dtype bf16 -o model.mlir")
    passes = "--oslo-channels-last --oslo-segment --oslo-autodiff"
    plan = "--oslo-plan='cluster=h100:1 pin=remat=none' --oslo-partition --oslo-split"
    functions = run(f"oslo-opt model.mlir {passes} {plan}").stdout
    assert "tensor<8x3x3x8xbf16>" in functions
    assert "tensor<8x3x3x8xbf16> {oslo.port" not in functions
