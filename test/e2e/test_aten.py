"""Trains what torch.export.save writes, and compares with PyTorch."""

import copy
import json
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.export import Dim
from torch.utils._pytree import tree_map

from aten_cases import GROUPS, Case
from comparison import RATE, Tensors, assert_same_changes, assert_same_losses, copy_state, train
from product import FAILED, read_log, refusal, run

TRAIN = f"--data data.safetensors --optimizer sgd --lr {RATE} --clip 0 --no-shuffle --out run"


@pytest.fixture(autouse=True)
def _seed(monkeypatch: pytest.MonkeyPatch) -> None:
    torch.manual_seed(0)
    # Its search for an order of products would fix the batch size.
    monkeypatch.setattr(torch.backends.opt_einsum, "enabled", False)


def export(model: nn.Module, *arguments: Any, dynamic: bool = True, core: bool = False) -> None:
    """Writes model.pt2."""
    sizes = tree_map(lambda _: {0: Dim.DYNAMIC}, arguments) if dynamic else None
    program = torch.export.export(copy.deepcopy(model), arguments, dynamic_shapes=sizes)
    torch.export.save(program.run_decompositions() if core else program, "model.pt2")


def rows_of(data: Tensors, rows: slice) -> Tensors:
    return {name: tensor[rows] for name, tensor in data.items()}


def assert_trains_alike(
    model: nn.Module, data: Tensors, batch: int, loss_of: Callable[[Tensors], Any], flags: str = ""
) -> None:
    save_file(data, "data.safetensors")
    run(f"oslo train model.pt2 --batch {batch} {TRAIN} {flags} --overwrite")
    before = copy_state(model)
    count = len(next(iter(data.values())))
    losses = train(model, lambda rows: loss_of(rows_of(data, rows)), count, batch)
    assert_same_changes(before, load_file("run/model.safetensors"), model.state_dict())
    assert_same_losses(read_log("loss"), losses)


class Cases(nn.Module):
    """The gradient of a case's offset shows its derivative, and that of its scale its value."""

    def __init__(self, cases: dict[str, Case]) -> None:
        super().__init__()
        self.cases = cases
        self.offsets = nn.ParameterDict({name: torch.zeros(4, 6) for name in cases})
        self.scales = nn.ParameterDict({name: torch.zeros(()) + 1 for name in cases})

    def forward(self, data: Tensors) -> Any:
        loss = 0
        for name, case in self.cases.items():
            result = case(data["x"] + self.offsets[name], data["y"], data["n"])
            if result.dim():
                shape = result.shape[1:]
                result = result * (torch.arange(shape.numel()).cos() + 0.5).view(shape)
            loss += (result * self.scales[name]).mean()
        return loss


@pytest.mark.parametrize(
    ("group", "core"), [*((group, False) for group in GROUPS), ("layers", True), ("fourier", True)]
)
def test_ops(group: str, core: bool) -> None:
    data = {name: torch.randint(-7, 8, (5, 4, 6)) / 2 for name in "xy"}
    data["n"] = torch.randint(6, (5, 4))
    model = Cases(GROUPS[group])
    export(model, rows_of(data, slice(3)), core=core)
    assert_trains_alike(model, data, 5, model)


class Stateful(nn.Module):
    """Has weights that are tied, frozen, strided and of several types, and buffers that move."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4, bias=False)
        self.second.weight = self.first.weight
        self.frozen = nn.Parameter(torch.randn(4, 6).T[1:5].double(), requires_grad=False)
        self.norm = nn.BatchNorm1d(3, momentum=0.3)
        self.instance = nn.InstanceNorm1d(3, track_running_stats=True)
        self.encoder = nn.TransformerEncoderLayer(4, 2, 8, dropout=0, batch_first=True)
        self.lstm = nn.LSTM(4, 2, batch_first=True, bidirectional=True)
        self.gru = nn.GRUCell(4, 4)
        self.register_buffer("table", torch.randn(4).bfloat16())
        self.register_buffer("ramp", torch.arange(4).half(), persistent=False)

    def forward(self, batch: Tensors, targets: tuple[Any, Any]) -> Any:
        x = self.second(self.norm(self.first(batch["x"]))) @ self.frozen.float()
        x = self.encoder(self.instance(x) * self.table.float() + self.ramp.float())
        x = self.gru(self.lstm(x)[0][:, -1])
        loss = ((x - targets[0]).square() * targets[1]).mean()
        return {"spread": x.std(), "states": (x, None), "loss": loss}


def test_state_and_nested_inputs() -> None:
    data = {"batch.x": torch.randn(12, 3, 4), "targets.0": torch.randn(12, 4)}
    data["targets.1"] = torch.rand(12, 1)

    def nest(rows: Tensors) -> tuple[Any, ...]:
        return {"x": rows["batch.x"]}, (rows["targets.0"], rows["targets.1"])

    model = Stateful()
    export(model, *nest(rows_of(data, slice(6))), dynamic=False)
    assert_trains_alike(model, data, 6, lambda rows: model(*nest(rows))["loss"])
    ir = run("oslo import model.pt2 --raw --save-weights start.safetensors").stdout
    assert 'aliases ["second.weight"]' in ir
    assert '"frozen" frozen' in ir
    assert '"ramp"' not in ir
    assert torch.equal(load_file("start.safetensors")["frozen"], model.frozen.float())


class Small(nn.Module):
    def __init__(self, finish: Callable[[Any], Any] = torch.mean) -> None:
        super().__init__()
        self.layer, self.finish = nn.Linear(4, 4), finish
        self.register_buffer("table", torch.randn(4), persistent=False)

    def forward(self, x: Any) -> Any:
        return self.finish(self.layer(x) * self.table)


def test_results_written_to_out() -> None:
    """Spectral norm moves its vectors so."""
    data = {"x": torch.randn(12, 4)}
    model = Small()
    model.layer = nn.utils.spectral_norm(model.layer)
    export(model, data["x"][:6], dynamic=False)
    assert_trains_alike(model, data, 6, lambda rows: model(rows["x"]))


def test_sizes() -> None:
    x = torch.randn(3, 6, 4)
    export(Small(), x, dynamic=False)
    assert "dimension 0 of 'x' is fixed at 3" in refusal("oslo import model.pt2 --batch 8")
    assert "dimension 1 of 'x' is fixed at 6" in refusal("oslo import model.pt2 --seq 8")
    assert "no program 'eval'" in refusal("oslo import model.pt2 --mode eval")

    sizes = ({0: Dim("batch", max=64), 1: 2 * Dim("pairs", max=99)},)
    torch.export.save(torch.export.export(Small(), (x,), dynamic_shapes=sizes), "model.pt2")
    save_file({"x": torch.zeros(2, 10, 4)}, "data.safetensors")
    for flags, shape in [
        ("", "3x6x4"),
        ("--batch 1 --seq 8", "1x8x4"),
        ("--batch 64 --data data.safetensors", "64x10x4"),
    ]:
        assert f'"x" : tensor<{shape}xf32>' in run(f"oslo import model.pt2 --raw {flags}").stdout
    assert "is at most 64" in refusal("oslo import model.pt2 --batch 65")
    assert "--seq 7 contradicts" in refusal("oslo import model.pt2 --seq 7")


class Apply(nn.Module):
    def __init__(self, function: Callable[[Any], Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Any) -> Any:
        return self.function(x)


def test_unsupported_ops_are_reported_together() -> None:
    steps = [torch.erfinv, lambda x: (x.i0(), x)[1], torch.digamma, torch.erfinv, torch.mean]
    export(Small(nn.Sequential(*map(Apply, steps))), torch.randn(3, 4))
    assert run("oslo import model.pt2", FAILED).stderr.splitlines()[1:] == [
        "  aten.erfinv is not supported (in finish.0, finish.3)",
        "  aten.digamma is not supported (in finish.2)",
    ]
    export(Small(torch.relu), torch.randn(3, 4))
    assert "no float scalar" in refusal("oslo import model.pt2")


def test_export_without_weights() -> None:
    with torch.device("meta"):
        export(Small(), torch.randn(3, 4))
    save_file({"x": torch.zeros(3, 4)}, "data.safetensors")
    run("oslo plan model.pt2")
    assert "without weights" in refusal("oslo import model.pt2 --save-weights w.safetensors")
    assert "'table' is a table" in refusal(f"oslo train model.pt2 {TRAIN}")


def test_random_numbers() -> None:
    def moments(x: Any) -> Any:
        normal, uniform = torch.randn_like(x), torch.rand_like(x)
        kept = torch.dropout(torch.ones_like(x), 0.25, True)
        drawn = torch.bernoulli(torch.full_like(x, 0.25))
        return (0 * x + normal.square() + normal + 2 * uniform + kept.square() + 4 * drawn).mean()

    export(Small(moments), torch.randn(3, 64, 4))
    save_file({"x": torch.zeros(512, 64, 4)}, "data.safetensors")
    run(f"oslo train model.pt2 --batch 256 {TRAIN}")
    first, second = read_log("loss")
    assert first != second
    assert [first, second] == pytest.approx([3 + 4 / 3] * 2, abs=0.05)


def rewrite(entry: str, change: Callable[[bytes], bytes | None]) -> None:
    """Writes bad.pt2."""
    with zipfile.ZipFile("model.pt2") as source, zipfile.ZipFile("bad.pt2", "w") as target:
        for name in source.namelist():
            data = change(source.read(name)) if name.endswith(entry) else source.read(name)
            if data is not None:
                target.writestr(name, data)


def replacing(old: str, new: str) -> Callable[[bytes], bytes]:
    return lambda data: json.dumps(json.loads(data)).replace(old, new).encode()


def test_bad_archives() -> None:
    export(Small(), torch.randn(3, 4))
    command = "oslo import bad.pt2 --save-weights w.safetensors"
    changes: list[tuple[str, Callable[[bytes], bytes | None], str]] = [
        ("model.json", lambda data: data[:-9], "is no JSON"),
        ("model.json", lambda data: b"[" * 100_000, "nests deeper"),
        ("model.json", lambda data: None, "no exported program"),
        ("model.json", replacing('"major": 8', '"major": 9'), "schema version 9"),
        ("model.json", replacing('"target"', '"aim"'), "'target' is missing"),
        ("weights_config.json", replacing('pickle": false', 'pickle": true'), "never loaded"),
        ("weights_config.json", lambda data: None, "before PyTorch 2.9"),
        ("weight_0", lambda data: data[:-1], "does not fit"),
        ("tensor_0", lambda data: None, "has no data/constants/tensor_0"),
        ("byteorder", lambda data: b"big", "little-endian"),
    ]
    for entry, change, words in changes:
        rewrite(entry, change)
        assert words in refusal(command)
    whole = Path("model.pt2").read_bytes()
    Path("bad.pt2").write_bytes(whole[: len(whole) // 2])
    assert "cut off" in refusal(command)
    torch.save({}, "bad.pt2")
    assert "is a pickle" in refusal(command)
