"""Compares training through `oslo_opt` with a plain loop in PyTorch."""

from collections.abc import Callable
from typing import Any

import pytest
import torch

from reference import TOLERANCES

Tensors = dict[str, torch.Tensor]

RATE = 0.05
SGD: dict[str, Any] = {"optimizer": "sgd", "lr": RATE, "clip": 0, "shuffle": False}


def copy_state(model: Any) -> Tensors:
    return {name: tensor.clone() for name, tensor in model.state_dict().items()}


def train(model: Any, loss_of: Callable[[slice], Any], rows: int, batch: int) -> list[float]:
    """One epoch with the settings of `SGD`."""
    optimizer = torch.optim.SGD(model.train().parameters(), lr=RATE)
    losses = []
    for first in range(0, rows, batch):
        optimizer.zero_grad()
        loss = loss_of(slice(first, first + batch))
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def assert_same_losses(got: list[float], wanted: list[float]) -> None:
    assert got == pytest.approx(wanted, rel=TOLERANCES["f32"][0])


def widen(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.cdouble() if tensor.is_complex() else tensor.double()


def assert_same_changes(before: Tensors, got: Tensors, wanted: Tensors) -> None:
    """A tensor whose true gradient is zero, such as a key's bias, is judged against the others."""
    changes = {name: (widen(wanted[name]) - widen(before[name])).norm() for name in before}
    floor = 0.01 * torch.stack(list(changes.values())).mean()
    assert floor > 0
    for name, change in changes.items():
        rounding = torch.finfo(torch.float32).eps * widen(wanted[name]).norm()
        error = (widen(got[name]) - widen(wanted[name])).norm() - rounding
        assert error <= TOLERANCES["f32"][2] * max(change, floor), name
