"""The package `oslo_opt`, on PyTorch and transformers models."""

import copy
import subprocess
import sys
import warnings
import zipfile
from pathlib import Path
from typing import Any

import pytest
import torch
from torch import nn
from torch.nn import functional

import oslo_opt
from comparison import SGD, assert_same_changes, assert_same_losses, copy_state, train
from families import make_data, make_model
from product import ROOT, WRONG_USAGE, run

ROWS = 14


@pytest.fixture(autouse=True)
def _seed() -> None:
    torch.manual_seed(0)


def make_mlp() -> tuple[nn.Module, tuple[torch.Tensor, torch.Tensor]]:
    model = nn.Sequential(nn.Linear(5, 8), nn.Tanh(), nn.Linear(8, 3))
    return model, (torch.randn(ROWS, 5), torch.randint(3, (ROWS,)))


def assert_trains_alike(model: Any, fit: Any, loss_of: Any, batch: int) -> None:
    """`fit` runs an epoch with Oslo, and `loss_of(model, rows)` is a step's loss in PyTorch."""
    before, twin = copy_state(model), copy.deepcopy(model)
    losses = fit(batch=batch, **SGD).losses
    assert_same_losses(losses, train(twin, lambda rows: loss_of(twin, rows), ROWS, batch))
    assert_same_changes(before, model.state_dict(), twin.state_dict())


def test_importing_the_package_imports_no_framework() -> None:
    check = "import sys, oslo_opt; assert not {'torch', 'keras'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", check], cwd=ROOT / "tools/python", check=True)


class Nested(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(6, 6), nn.Linear(6, 6)
        self.second.weight = self.first.weight
        self.norm = nn.BatchNorm1d(6)
        self.scale = nn.Parameter(torch.rand(6), requires_grad=False)

    def forward(self, pair: dict[str, Any], shift: torch.Tensor, power: int) -> dict[str, Any]:
        x = self.first(pair["a"].view(len(shift), -1)) * pair["b"][0] + shift**power
        return {"y": self.second(self.norm(x).tanh()) * self.scale}


def weighted_error(outputs: dict[str, Any], target: torch.Tensor, weight: torch.Tensor) -> Any:
    return ((outputs["y"] - target).square().mean(1) * weight).sum() / weight.sum()


def test_one_export_of_one_sample_serves_every_batch_and_each_fit_goes_on() -> None:
    a, b, shift, target = torch.randn(4, ROWS, 6)
    weight = torch.rand(ROWS)

    def take(rows: slice) -> Any:
        pair = {"a": a[rows].view(-1, 2, 3), "b": [b[rows]]}
        return (pair, shift[rows], 2), target[rows], weight[rows]

    def loss_of(model: nn.Module, rows: slice) -> Any:
        inputs, *targets = take(rows)
        return weighted_error(model(*inputs), *targets)

    model = Nested().eval()
    exported = oslo_opt.export(model, take(slice(1)), loss=weighted_error)
    assert exported.inputs == ("inputs.0.a", "inputs.0.b.0", "inputs.1", "target", "weight")
    assert not model.norm.training
    for batch, cluster in (5, "local:1"), (8, "local:2"):
        assert_trains_alike(
            model,
            lambda on=cluster, **flags: oslo_opt.fit(
                exported, take(slice(ROWS)), cluster=on, **flags
            ),
            loss_of,
            batch,
        )


def test_the_archive_has_both_modes_and_stands_alone() -> None:
    model, (x, y) = make_mlp()
    model.append(nn.Dropout(0.5))
    loss = nn.CrossEntropyLoss(weight=torch.tensor([1.0, 2.0, 3.0]))
    oslo_opt.export(model, (x, y), loss=loss, path="model.pt2")
    programs = [
        Path(name).stem for name in zipfile.ZipFile("model.pt2").namelist() if "/models/" in name
    ]
    assert sorted(programs) == ["eval", "model"]
    assert "oslo.dropout" in run("oslo import model.pt2 --batch 3").stdout
    assert torch.equal(torch.export.load("model.pt2").state_dict["0.weight"], model[0].weight)


def test_plan_then_build_then_fit() -> None:
    model, (x, y) = make_mlp()
    exported = oslo_opt.export(model, (x, y), loss=functional.cross_entropy)
    plan = oslo_opt.plan(exported, batch=4, cluster="local:2", pin={"dp": 2}, optimizer="sgd")
    assert plan.fits
    assert plan.layout["dp"] == 2
    trainer = oslo_opt.build(exported, path="trainer", plan=plan, batch=4)
    assert trainer.plan.peak_bytes == plan.peak_bytes

    def fit(batch: int, optimizer: str, **flags: Any) -> oslo_opt.Run:
        return oslo_opt.fit(trainer, (x.numpy(), y.numpy()), **flags)

    assert_trains_alike(
        model, fit, lambda twin, at: functional.cross_entropy(twin(x[at]), y[at]), 4
    )
    assert not Path("run").exists()


def test_a_transformers_model_trains_in_place_and_is_saved_as_a_folder() -> None:
    model = make_model("OPTForCausalLM")
    data = make_data(model, ROWS)
    assert_trains_alike(
        model,
        lambda **flags: oslo_opt.fit(model, data, out="out", **flags),
        lambda twin, at: twin(**{name: rows[at] for name, rows in data.items()}).loss,
        batch=7,
    )
    assert model.config.use_cache
    torch.testing.assert_close(type(model).from_pretrained("out").state_dict(), model.state_dict())


class Neighbours(nn.Module):
    """Written for one graph."""

    def __init__(self) -> None:
        super().__init__()
        self.message = nn.Linear(4, 4)

    def forward(self, nodes: torch.Tensor, edges: torch.Tensor) -> torch.Tensor:
        messages = self.message(nodes[edges[0]]).tanh()
        return nodes.scatter_add(0, edges[1, :, None].expand_as(messages), messages)


def test_a_model_for_one_sample_and_a_loss_over_a_mask() -> None:
    target = torch.randn(ROWS, 6, 4).where(torch.rand(ROWS, 6, 1) < 0.7, torch.nan)
    data = {"nodes": torch.randn(ROWS, 6, 4), "edges": torch.randint(6, (ROWS, 2, 9)), "y": target}

    def loss(outputs: torch.Tensor, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        known = batch["y"][..., 0] == batch["y"][..., 0]
        error = functional.mse_loss(outputs[known], batch["y"][known])
        return error + (outputs[known].abs() * 0.1).mean()

    def loss_of(model: nn.Module, rows: slice) -> torch.Tensor:
        outputs = list(map(model, data["nodes"][rows], data["edges"][rows]))
        return loss(torch.stack(outputs), {"y": target[rows]})

    model = Neighbours()
    example = {name: rows[:3] for name, rows in data.items()}
    exported = oslo_opt.export(model, example, loss=loss, per_sample=True)
    assert_trains_alike(model, lambda **flags: oslo_opt.fit(exported, data, **flags), loss_of, 4)


def test_errors_of_the_compiler_become_exceptions() -> None:
    with pytest.raises(oslo_opt.NoPlanFitsError) as tight:
        oslo_opt.plan("gpt2", set={"n_layer": 1}, seq=8, memory="1MiB")
    assert not tight.value.plan.fits
    with pytest.raises(oslo_opt.CompilerError, match="did you mean '--cluster'") as misspelt:
        oslo_opt.plan("gpt2", clutser="local")
    assert misspelt.value.status == WRONG_USAGE


class Branching(nn.Linear):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if x.sum() > 0:
            x = -x
        return super().forward(x).mean()


def test_a_branch_on_data_is_named_with_its_line() -> None:
    with pytest.raises(oslo_opt.ExportError, match=r'test_python.py:\d+, "if x.sum.*torch.where'):
        oslo_opt.export(Branching(2, 2), torch.ones(3, 2))


STRAY = torch.ones((), requires_grad=True)


@pytest.mark.parametrize(
    ("loss", "rows", "cause"),
    [
        (lambda out, y: out.sum(1), ROWS, "wanted a float scalar"),
        (lambda out, y: out.mean() * STRAY, ROWS, "no parameter of the model"),
        (functional.cross_entropy, 2, "every input must have the samples first"),
    ],
)
def test_what_export_refuses(loss: Any, rows: int, cause: str) -> None:
    model, (x, y) = make_mlp()
    with pytest.raises(oslo_opt.ExportError, match=cause):
        oslo_opt.export(model, (x, y[:rows]), loss=loss)


def halve(out: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return functional.cross_entropy(out[: len(out) // 2], y[: len(out) // 2])


def keep_hardest(out: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    losses = functional.cross_entropy(out, y, reduction="none")
    return losses.topk(min(4, len(out)))[0].mean()


def scale_by_data(out: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return functional.cross_entropy(out * out.data, y)


@pytest.mark.filterwarnings("ignore:the batch is at least 4")
@pytest.mark.parametrize("loss", [halve, keep_hardest, scale_by_data])
def test_len_follows_the_batch_and_data_is_detached(loss: Any) -> None:
    model, (x, y) = make_mlp()
    exported = oslo_opt.export(model, (x[:4], y[:4]), loss=loss)
    assert_trains_alike(
        model,
        lambda **flags: oslo_opt.fit(exported, (x, y), **flags),
        lambda twin, at: loss(twin(x[at]), y[at]),
        batch=7,
    )


@pytest.mark.parametrize(
    ("factor", "per_sample"),
    [
        (lambda rows: 2 if rows > 3 else 1, False),
        (lambda rows: 2 if rows == 8 else 1, False),
        (lambda rows: 2 if rows == 8 else 1, True),
        (lambda rows: min(4, int(rows)), False),
    ],
)
def test_a_batch_that_would_take_another_branch_is_refused(factor: Any, per_sample: bool) -> None:
    model, (x, y) = make_mlp()

    def loss(out: torch.Tensor, y: torch.Tensor) -> Any:
        return out.mean() * factor(len(out))

    with pytest.warns(UserWarning, match="the batch is (fixed at 2|at most 3)"):
        exported = oslo_opt.export(model, (x[:2], y[:2]), loss=loss, per_sample=per_sample)
    with pytest.raises(oslo_opt.CompilerError, match="--batch 8 contradicts the export"):
        oslo_opt.plan(exported, batch=8)


def test_an_assignment_to_data_and_a_cumulative_average_are_refused() -> None:
    def assign(out: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        out.data = out.round()
        return out.mean()

    model, data = make_mlp()
    for loss in assign, lambda out, y: out.data[0].clamp_(0, 1).sum() + out.mean():
        with pytest.raises(oslo_opt.ExportError, match=r"out\.data.*buffer\.copy_"):
            oslo_opt.export(model, data, loss=loss)
    model.append(nn.BatchNorm1d(3, momentum=None))
    with pytest.raises(oslo_opt.ExportError, match="BatchNorm1d '3' has momentum=None"):
        oslo_opt.export(model, data, loss=functional.cross_entropy)


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: torch.Tensor) -> torch.Tensor:
        return x.clone()

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> torch.Tensor:
        return -gradients[0]


def test_hooks_and_a_custom_backward_are_named_in_a_warning() -> None:
    def loss(out: torch.Tensor, y: torch.Tensor) -> Any:
        out.register_hook(lambda gradient: -gradient)
        return Reverse.apply(out).mean()

    model, data = make_mlp()
    model.get_parameter("0.weight").register_hook(torch.neg)
    model.get_submodule("2").register_full_backward_hook(lambda *_: None)
    lost = "Reverse.backward, the backward hook of 2, the hook of 0.weight, the tensor hook"
    with pytest.warns(UserWarning, match=lost):
        oslo_opt.export(model, data, loss=loss)


def test_what_keras_would_train_otherwise_is_reported() -> None:
    import keras

    reverse = keras.ops.custom_gradient(lambda x: (x * 1, lambda *_, upstream: -upstream))
    layers = [keras.layers.Dense(3), keras.layers.Lambda(reverse, output_shape=(3,))]
    model = keras.Sequential([keras.Input((3,)), *layers])
    model.compile(keras.optimizers.Adam(clipvalue=0.1), "mse")
    with pytest.warns(UserWarning, match="custom_gradient"):
        exported = oslo_opt.export(model, (torch.ones(2, 3), torch.ones(2, 3)))
    with pytest.raises(oslo_opt.OsloError, match=r"clipvalue=0\.1"):
        oslo_opt.plan(exported)


def test_only_the_users_own_custom_jvp_is_warned_of() -> None:
    import jax

    from oslo_opt.jax import Model

    def export(function: Any) -> None:
        ones = jax.numpy.ones(2)
        oslo_opt.export(Model(lambda w, x: function(w * x).mean(), ones), ones)

    straight_through = jax.custom_jvp(lambda x: x.round())
    straight_through.defjvp(lambda primals, tangents: (primals[0].round(), tangents[0]))
    with pytest.warns(UserWarning, match="custom_jvp"):
        export(straight_through)
    with warnings.catch_warnings(action="error", category=UserWarning):
        export(lambda x: jax.nn.relu(x) + jax.nn.softplus(x) + jax.nn.relu6(x))
