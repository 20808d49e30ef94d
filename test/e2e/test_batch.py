"""Losses and ops that couple samples train as in PyTorch, whatever cuts up the batch."""

import copy
import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import pytest
import torch
from torch import Tensor, nn
from torch.nn import functional

import oslo_opt
from standins import use_standins

Batch = dict[str, Tensor]

# The second step is short, and leaves some ranks and micro-batches without a sample.
ROWS, BATCH = 11, 8
LENGTH, WIDTH, CLASSES = 5, 12, 7
RATE = 0.05


def draw_data() -> Batch:
    generator = torch.Generator().manual_seed(0)

    def labels(ignored: int) -> Tensor:
        drawn = torch.randint(CLASSES, (ROWS, LENGTH), generator=generator)
        return drawn.masked_fill(torch.rand(ROWS, LENGTH, generator=generator) < 0.3, ignored)

    return {
        "x": torch.randn(ROWS, LENGTH, WIDTH, generator=generator),
        "target": torch.rand(ROWS, LENGTH, CLASSES, generator=generator),
        "weight": torch.rand(ROWS, LENGTH, generator=generator),
        "first": labels(-100),
        "second": labels(255),
    }


DATA = draw_data()


class Block(nn.Module):
    def __init__(self, *, normalizes: bool) -> None:
        super().__init__()
        self.linear = nn.Linear(WIDTH, WIDTH, bias=not normalizes)
        self.norm = nn.BatchNorm1d(WIDTH) if normalizes else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return torch.tanh(self.norm(self.linear(x).transpose(1, 2)).transpose(1, 2))


class Model(nn.Module):
    def __init__(self, loss: Callable[["Model", Tensor, Batch], Tensor], *, normalizes: bool):
        super().__init__()
        self.blocks = nn.Sequential(*(Block(normalizes=normalizes) for _ in range(3)))
        self.head = nn.Linear(WIDTH, CLASSES)
        self.entropy = nn.CrossEntropyLoss(torch.rand(CLASSES), label_smoothing=0.1)
        self.loss = loss

    def forward(self, batch: Batch) -> Tensor:
        return self.loss(self, self.head(self.blocks(batch["x"])), batch)


def entropy(logits: Tensor, labels: Tensor, **options: Any) -> Tensor:
    return functional.cross_entropy(logits.flatten(0, 1), labels.flatten(), **options)


def weighted_means(_: Model, y: Tensor, batch: Batch) -> Tensor:
    both = (entropy(y, batch["first"]) + entropy(2 * y, batch["second"], ignore_index=255)) / 2
    errors = (y - batch["target"]).square().mean(-1)
    return both + (errors * batch["weight"]).sum() / batch["weight"].sum() + 0.3 * y.abs().mean()


def affine(model: Model, y: Tensor, batch: Batch) -> Tensor:
    errors, weight = (y - batch["target"]).square(), batch["weight"]
    parts = [
        0.01 * errors.sum(),
        0.1 * (errors.sum() + y.sum()) / y.shape[0],
        errors.sum() / (weight > 0.5).sum().clamp(min=1) / 10,
        (errors.mean(-1) * weight / weight.mean()).mean(),
        (errors.mean(0) * model.head.bias).sum(),
        0.01 * errors.sum(0).mean(),
        0.01 * entropy(y, batch["first"], reduction="sum"),
        0.1 * torch.dot(errors.mean((1, 2)), weight[:, 0]),
        0.1 * model.blocks[0].linear.weight.square().sum(),
        (errors.mean(-1) * (weight * weight.numel() / weight.sum())).mean(),
        (errors.mean(-1) * weight * (weight.numel() / (weight.sum() + 1e-7))).mean(),
        model.entropy(y.transpose(1, 2), batch["first"]),
    ]
    return torch.stack(parts).sum()


def coupled(_: Model, y: Tensor, batch: Batch) -> Tensor:
    shares, target = y.sigmoid(), batch["target"]
    dice = 1 - 2 * (shares * target).sum() / (shares.sum() + target.sum())
    pairs = y.mean(1) @ target.mean(1).T
    contrastive = functional.cross_entropy(pairs, torch.arange(y.shape[0]))
    return dice + contrastive + (y - target).square().mean().sqrt() + y.amax() + y.var(0).mean()


def squared_error(_: Model, y: Tensor, batch: Batch) -> Tensor:
    return functional.mse_loss(y, batch["target"])


@dataclass
class Subject:
    model: Model
    start: Model
    exported: oslo_opt.Exported

    def fit(self, ranks: int, pins: str, data: Batch = DATA, **flags: Any) -> oslo_opt.Run:
        self.model.load_state_dict(self.start.state_dict())
        usual = {
            "cluster": f"local:{ranks}",
            "batch": BATCH,
            "steps": 2,
            "lr": RATE,
            "weight_decay": 0,
            "clip": 0,
        }
        return oslo_opt.fit(
            self.exported,
            {"batch": data},
            pin=pins,
            optimizer="sgd",
            shuffle=False,
            quiet=True,
            **usual | flags,
        )


@functools.cache
def export(loss: Callable[[Model, Tensor, Batch], Tensor], *, normalizes: bool = False) -> Subject:
    torch.manual_seed(0)
    model = Model(loss, normalizes=normalizes)
    example = {"batch": {name: rows[:4] for name, rows in DATA.items()}}
    return Subject(model, copy.deepcopy(model), oslo_opt.export(model, example))


def step_with_torch(model: Model, groups: Iterable[list[int]]) -> float:
    """One forward pass for each group of rows. Losses and buffers are their weighted means."""
    real = [rows for rows in groups if rows]
    before = {name: buffer.clone() for name, buffer in model.named_buffers()}
    after = {name: torch.zeros_like(buffer, dtype=torch.float64) for name, buffer in before.items()}
    total = 0.0
    model.zero_grad()
    for rows in real:
        share = len(rows) / sum(map(len, real))
        model.load_state_dict(before, strict=False)
        loss = share * model({name: data[rows] for name, data in DATA.items()})
        loss.backward()
        total += loss.item()
        for name, buffer in model.named_buffers():
            after[name] += share * buffer
    with torch.no_grad():
        for name, buffer in model.named_buffers():
            buffer.copy_(after[name] if buffer.is_floating_point() else after[name].round())
        for weight in model.parameters():
            weight -= RATE * weight.grad
    return total


def assert_like_torch(subject: Subject, run: oslo_opt.Run, *groups: Iterable[int]) -> None:
    """`groups` are the positions in a batch that share their statistics; by default, all."""
    model = copy.deepcopy(subject.start)
    losses = [
        step_with_torch(
            model,
            (
                [first + at for at in group if first + at < ROWS]
                for group in groups or [range(BATCH)]
            ),
        )
        for first in (0, BATCH)
    ]
    assert run.losses == pytest.approx(losses, rel=2e-5)
    torch.testing.assert_close(subject.model.state_dict(), model.state_dict(), rtol=1e-4, atol=2e-6)


@pytest.mark.parametrize("loss", [weighted_means, affine])
@pytest.mark.parametrize(
    ("ranks", "pins"), [(3, "dp=3,microbatch=2,zero=3"), (2, "pp=2,microbatch=1")]
)
def test_a_loss_of_sums_takes_micro_batches(loss: Any, ranks: int, pins: str) -> None:
    subject = export(loss)
    run = subject.fit(ranks, pins)
    assert run.plan.json["microbatches"] > 1
    assert not run.plan.json["ghost_batches"]
    assert_like_torch(subject, run)


def test_labels_out_of_range_are_refused() -> None:
    data = DATA | {"second": DATA["second"].masked_fill(DATA["second"] == 255, CLASSES)}
    with pytest.raises(oslo_opt.OsloError, match=r"second.*255"):
        export(weighted_means).fit(1, "microbatch=8", data)


def test_a_loss_that_couples_samples_spans_the_ranks() -> None:
    subject = export(coupled)
    assert_like_torch(subject, subject.fit(3, "dp=3"))
    with pytest.raises(oslo_opt.OsloError, match=r"aten\..*rules out micro-batches"):
        subject.fit(1, "microbatch=2", ghost_batch=True)


def prototypes(_: Model, y: Tensor, batch: Batch) -> Tensor:
    """The table has as many rows as a batch, and the divisor is one less."""
    table = torch.zeros(BATCH, CLASSES).index_add(0, batch["first"][:, 0].clamp(min=0), y[:, 0])
    return table.square().mean() + y.square().mean((1, 2)).sum() / (BATCH - 1)


def test_sizes_that_match_the_batch_by_chance() -> None:
    subject = export(prototypes)
    assert_like_torch(subject, subject.fit(2, "dp=2"))


def two_views(_: Model, y: Tensor, batch: Batch) -> Tensor:
    one, other = y[:, 0], batch["target"][:, 0]
    logits = torch.cat([one, other]) @ torch.cat([other, one]).T
    return functional.cross_entropy(logits, torch.arange(logits.shape[0]))


def test_two_views_of_a_short_batch() -> None:
    subject = export(two_views)
    assert_like_torch(subject, subject.fit(2, "dp=2"))


def flipped(_: Model, y: Tensor, batch: Batch) -> Tensor:
    return (y - batch["target"].flip(0)).square().mean()


def rolled(_: Model, y: Tensor, batch: Batch) -> Tensor:
    return (y - batch["target"].roll(1, 0)).square().mean()


def attended(_: Model, y: Tensor, batch: Batch) -> Tensor:
    return ((y[:, 0] @ batch["target"][:, 0].T).softmax(-1) @ y[:, 1]).square().mean()


@pytest.mark.parametrize("loss", [flipped, rolled, attended])
def test_a_short_batch_is_refused_where_its_padding_would_show(loss: Any) -> None:
    subject = export(loss)
    with pytest.raises(oslo_opt.OsloError, match=r"aten\..*last has 3 of 8 rows"):
        subject.fit(1, "microbatch=8")
    wanted = step_with_torch(copy.deepcopy(subject.start), [list(range(BATCH))])
    assert subject.fit(2, "dp=2", steps=1).losses == pytest.approx([wanted], rel=2e-5)


@pytest.mark.parametrize(("ranks", "pins"), [(3, "dp=3,remat=full"), (4, "dp=2,pp=2")])
def test_batch_norm_spans_the_ranks(ranks: int, pins: str) -> None:
    subject = export(squared_error, normalizes=True)
    run = subject.fit(ranks, pins, poison=True)
    assert run.plan.json["microbatches"] == 1
    assert_like_torch(subject, run)


def test_micro_batches_across_batch_norm_are_refused() -> None:
    wanted = r"aten\.\w*batch_norm\w* in blocks\.0\.norm .*--ghost-batch"
    with pytest.raises(oslo_opt.OsloError, match=wanted):
        export(squared_error, normalizes=True).fit(1, "microbatch=4")


@pytest.mark.parametrize(
    ("ranks", "pins", "groups"),
    [
        (2, "pp=2,microbatch=3,remat=full", [[0, 1, 2], [3, 4, 5], [6, 7]]),
        (2, "dp=2,microbatch=2", [[0, 1, 4, 5], [2, 3, 6, 7]]),
    ],
)
def test_ghost_batches_are_separate_passes(ranks: int, pins: str, groups: list[list[int]]) -> None:
    subject = export(squared_error, normalizes=True)
    run = subject.fit(ranks, pins, ghost_batch=True)
    assert run.plan.json["ghost_batches"]
    assert_like_torch(subject, run, *groups)

    again = oslo_opt.build(subject.exported, {"batch": DATA}, plan=run.plan, batch=BATCH)
    assert again.plan.json["ghost_batches"]


def test_counts_and_ghost_batches_on_cuda(monkeypatch: pytest.MonkeyPatch) -> None:
    use_standins(monkeypatch)
    subject = export(weighted_means, normalizes=True)
    pins = "dp=2,microbatch=2"
    wanted = subject.fit(2, pins, ghost_batch=True).losses
    weights = copy.deepcopy(subject.model.state_dict())
    run = subject.fit(2, pins, ghost_batch=True, cluster="h100:2", dtype="f32")
    assert run.losses == pytest.approx(wanted, rel=2e-5)
    torch.testing.assert_close(subject.model.state_dict(), weights, rtol=1e-4, atol=2e-6)


def test_policies_name_the_modules() -> None:
    subject = export(squared_error, normalizes=True)
    run = subject.fit(1, "microbatch=8", swap="linear", recompute="norm.*", dtype="bf16")
    policies = {row["name"]: row for row in run.plan.json["activations"]}
    assert policies["linear"]["calls"]["swapped"] == len(subject.model.blocks)
    assert policies["norm.statistics"]["policy"] == "recompute"
    wanted = step_with_torch(copy.deepcopy(subject.start), [list(range(BATCH))])
    assert run.losses[0] == pytest.approx(wanted, rel=2e-2)
