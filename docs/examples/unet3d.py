"""Trains a 3-D U-Net on four times the volume that fits if every activation is kept.

The batch is one volume, so micro-batches cannot help: the planner recomputes, and swaps
activations and parameters to the host.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

import oslo_opt

SMALL, LARGE = (32, 32, 32), (32, 64, 64)
KEEP_ALL = "remat=none,swap=none"
STEPS, RATE = 3, 1e-3


def convolutions(inputs: int, outputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for channels in (inputs, outputs):
        convolution = nn.Conv3d(channels, outputs, 3, padding=1, bias=False)
        layers += [convolution, nn.GroupNorm(4, outputs), nn.SiLU()]
    return nn.Sequential(*layers)


class UNet(nn.Module):
    """Halves the volume and doubles the channels at each level, and then comes back."""

    def __init__(self, widths: tuple[int, ...] = (8, 16, 32, 64), classes: int = 2) -> None:
        super().__init__()
        self.down = nn.ModuleList(map(convolutions, (1, *widths), widths))
        narrower = widths[-2::-1]
        self.grow = nn.ModuleList(nn.ConvTranspose3d(2 * n, n, 2, stride=2) for n in narrower)
        self.up = nn.ModuleList(convolutions(2 * n, n) for n in narrower)
        self.head = nn.Conv3d(widths[0], classes, 1)

    def forward(self, volume: Tensor) -> Tensor:
        skips = [self.down[0](volume)]
        for level in self.down[1:]:
            skips.append(level(functional.max_pool3d(skips[-1], 2)))
        x = skips.pop()
        for grow, level in zip(self.grow, self.up, strict=True):
            x = level(torch.cat([skips.pop(), grow(x)], dim=1))
        logits: Tensor = self.head(x)
        return logits


def draw_volumes(size: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """Noisy blobs, and which voxels are inside one."""
    random = torch.Generator().manual_seed(0)
    coarse = torch.randn(STEPS, 1, 4, 4, 4, generator=random)
    blobs = functional.interpolate(coarse, size, mode="trilinear")
    return blobs + 0.3 * torch.randn(blobs.shape, generator=random), (blobs[:, 0] > 0).long()


def main(model: UNet) -> tuple[oslo_opt.Exported, int, oslo_opt.Run]:
    """Gives the export, the budget and the run."""
    small, large = draw_volumes(SMALL), draw_volumes(LARGE)
    sizes = {"volume": [2, 3, 4], "target": [1, 2, 3]}
    exported = oslo_opt.export(model, small, loss=functional.cross_entropy, dynamic=sizes)

    budget = oslo_opt.plan(exported, small, batch=1, cluster="local:1", pin=KEEP_ALL).peak_bytes
    print(f"{SMALL} voxels need {budget:,} bytes if every activation is kept")
    run = oslo_opt.fit(
        exported,
        large,
        batch=1,
        cluster="local:1",
        memory=budget,
        steps=STEPS,
        lr=RATE,
        weight_decay=0,
        clip=0,
        shuffle=False,
    )
    peak = max(step["peak_bytes"] for step in run.log)
    print(f"{LARGE} voxels, four times as many, trained in {peak:,} bytes")
    return exported, budget, run


if __name__ == "__main__":
    torch.manual_seed(0)
    main(UNet())
