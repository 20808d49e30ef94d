"""Convolution, pooling and upsampling give PyTorch's gradients, on both back ends."""

import functools
from pathlib import Path

import pytest
import torch
from torch import Tensor, nn
from torch.nn import functional

from product import FAILED, run
from window_cases import Function, Subject, list_cases, use_cudnn

BATCH = 4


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


def make_subject(kind: type[nn.Module], folder: Path) -> Subject:
    torch.manual_seed(0)
    return Subject(kind(), {"noise": torch.randn(BATCH, 9000)}, folder)


@pytest.fixture(scope="module")
def ops(tmp_path_factory: pytest.TempPathFactory) -> Subject:
    return make_subject(Ops, tmp_path_factory.mktemp("ops"))


@pytest.fixture(scope="module")
def network(tmp_path_factory: pytest.TempPathFactory) -> Subject:
    return make_subject(Network, tmp_path_factory.mktemp("network"))


@pytest.fixture
def cudnn(monkeypatch: pytest.MonkeyPatch) -> None:
    use_cudnn(monkeypatch)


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
