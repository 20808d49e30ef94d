"""Trains a spherical Fourier neural operator on tiles of a 45 x 90 grid.

The model is plain PyTorch on `torch-harmonics`, written for one device. Oslo splits latitudes
over `h` and longitudes over `w`, and in the spectrum, degrees over `h` and orders over `w`.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch_harmonics import InverseRealSHT, RealSHT
from torch_harmonics.quadrature import legendre_gauss_weights

import oslo_opt

LATITUDES, LONGITUDES, GRID = 45, 90, "legendre-gauss"
FIELDS, ROLLOUT = 3, 2
BATCH, STEPS, RATE = 4, 3, 2e-3


class SpectralConvolution(nn.Module):
    """A convolution on the sphere: each degree mixes the channels by its own complex matrix."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.analysis = RealSHT(LATITUDES, LONGITUDES, grid=GRID)
        self.synthesis = InverseRealSHT(LATITUDES, LONGITUDES, grid=GRID)
        shape = (width, width, self.analysis.lmax)
        self.weight = nn.Parameter(torch.randn(shape, dtype=torch.complex64) / width**0.5)

    def forward(self, x: Tensor) -> Tensor:
        mixed = torch.einsum("bilm,iol->bolm", self.analysis(x), self.weight)
        y: Tensor = self.synthesis(mixed)
        return y


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.InstanceNorm2d(width, affine=True)
        self.filter = SpectralConvolution(width)
        self.mlp = nn.Sequential(
            nn.Conv2d(width, 2 * width, 1), nn.GELU(), nn.Conv2d(2 * width, width, 1)
        )

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = x + self.mlp(self.filter(self.norm(x)))
        return y


class Forecaster(nn.Module):
    """Steps a state forward several times. Gives its error over the sphere, and the first step."""

    def __init__(self, width: int = 7, depth: int = 2) -> None:
        super().__init__()
        blocks = [Block(width) for _ in range(depth)]
        self.step = nn.Sequential(nn.Conv2d(FIELDS, width, 1), *blocks, nn.Conv2d(width, FIELDS, 1))
        _, areas = legendre_gauss_weights(LATITUDES, -1, 1)
        self.register_buffer("areas", torch.as_tensor(areas).float()[:, None], persistent=False)

    def forward(self, state: Tensor, future: Tensor) -> dict[str, Tensor]:
        loss, states = torch.zeros(()), []
        for target in future.unbind(1):
            state = state + self.step(state)
            states.append(state)
            errors = ((state - target).square() * self.areas).sum((-2, -1))
            loss = loss + (errors / (self.areas.sum() * LONGITUDES)).mean() / ROLLOUT
        return {"loss": loss, "state": states[0]}


def draw_weather() -> tuple[Tensor, Tensor]:
    """Smooth fields that drift east and spread, now and at the next steps."""
    synthesis = InverseRealSHT(LATITUDES, LONGITUDES, grid=GRID)
    degrees, orders = torch.arange(synthesis.lmax)[:, None], torch.arange(synthesis.mmax)
    shape = (BATCH * STEPS, FIELDS, synthesis.lmax, synthesis.mmax)
    noise = torch.randn(shape, dtype=torch.complex64, generator=torch.Generator().manual_seed(0))
    change = torch.exp(-0.2j * orders - 1e-3 * degrees * (degrees + 1))
    states = [synthesis(noise / (1 + degrees) * change**step) for step in range(1 + ROLLOUT)]
    return states[0], torch.stack(states[1:], dim=1)


def train(model: Any, cluster: str, **pins: int) -> oslo_opt.Run:
    """`model` is a `Forecaster`, or its export."""
    return oslo_opt.fit(
        model,
        draw_weather(),
        cluster=cluster,
        pin=pins,
        batch=BATCH,
        steps=STEPS,
        lr=RATE,
        shuffle=False,
    )


def forecast(model: oslo_opt.Exported, steps: int, cluster: str, **pins: int) -> Any:
    """[samples, steps, fields, latitudes, longitudes]. The output `state` feeds that input."""
    now = {"state": draw_weather()[0]}
    found = oslo_opt.predict(model, now, rollout=steps, cluster=cluster, pin=pins, batch=BATCH)
    return found["state"]


if __name__ == "__main__":
    torch.manual_seed(0)
    exported = oslo_opt.export(Forecaster(), draw_weather())
    print(train(exported, "local:8", dp=2, h=2, w=2).losses)
    print(forecast(exported, 5, "local:4", h=2, w=2).shape)
