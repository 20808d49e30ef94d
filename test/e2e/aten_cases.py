"""Small uses of ATen ops, in groups that are each exported as one model.

A case takes `x` and `y`, floats of shape [batch, 4, 6], and `n`, integers below 6 of shape
[batch, 4]. The floats are multiples of a half, so they meet every kink and tie.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional as F

Case = Callable[[Any, Any, Any], Any]

TABLE = torch.linspace(-1, 2, 42).sin().reshape(7, 6)
WEIGHTS = torch.tensor([0.5, 1.0, 2.0, 0.25, 1.5, 3.0])
TURNS = torch.complex(TABLE[:, :3], TABLE[:, 3:])
BAND = torch.ones(4, 6).tril(1).triu(-1).bool()


def summed(*functions: Callable[[Any], Any]) -> Case:
    """Unequal factors keep two errors from cancelling."""
    return lambda x, y, n: sum(f(x) * (1 + i / 3) for i, f in enumerate(functions))


def shift_right(x: Any, y: Any, n: Any) -> Any:
    shifted = x.new_zeros(x.shape)
    shifted[:, 1:] = x[:, :-1].clone()
    shifted[:, 0] = 2
    return shifted.masked_fill_(shifted == 1, -3)


def write_through_views(x: Any, y: Any, n: Any) -> Any:
    z = x * 2
    earlier = z.flatten(1)
    z.transpose(1, 2)[:, 1::2, 2].mul_(y[:, 0, :3])
    z.narrow(-1, 3, 3).add_(1)
    z[:, :, :2].diagonal(0, 1, 2).zero_()
    z.transpose(1, 2).reshape(-1).zero_()  # A copy.
    return earlier


def between_tensors(x: Any, y: Any, n: Any) -> Any:
    # Below two bounds that meet, PyTorch before 2.14 gives neither a gradient.
    meeting = torch.where(y < x, x.detach(), y).clamp(x, x)
    return y.clamp(x, x + 1) + x.clamp(y, y.abs() + 0.5) / 3 + meeting / 5


def without_gradient(x: Any, y: Any, n: Any) -> Any:
    with torch.no_grad():
        scale = x.abs().sum(-1, keepdim=True) + 1
    with torch.autocast("cpu", enabled=False):
        return x / scale + x * x.detach()


def assign_rows(x: Any, y: Any, n: Any) -> Any:
    z = y.clone()
    z[n > 2] = x[n > 2].tanh()
    return z


def last_marked(x: Any, y: Any, n: Any) -> Any:
    marked = x[(n.argsort(dim=1, stable=True) < 2)]
    torch._check(marked.shape[0] // x.shape[0] >= 1)
    return marked.view(x.shape[0], -1, 6)[:, -1]


def rotate(x: Any, y: Any, n: Any) -> Any:
    pairs = torch.view_as_complex(x.unflatten(-1, (3, 2)))
    turns = torch.polar(y[..., :3], y[..., 3:]).conj()
    return torch.view_as_real(pairs * TURNS[:4].unsqueeze(0) * turns).flatten(2)


def branch(x: Any, y: Any, n: Any) -> Any:
    return torch.cond(n.sum() < 0, lambda a: a.log(), lambda a: a.sin(), (x,))


def heads(x: Any, count: int) -> Any:
    return x.unflatten(-1, (count, -1)).transpose(1, 2)


ELEMENTWISE: dict[str, Case] = {
    "arithmetic": lambda x, y, n: torch.add(x, y, alpha=2) * (1 - x) / (y.abs() + 1) - n[..., None],
    "exponentials": summed(torch.exp, torch.exp2, torch.expm1, torch.sinh, torch.cosh, torch.erfc),
    "logarithms": lambda x, y, n: summed(
        torch.log, torch.log2, torch.log10, torch.log1p, torch.sqrt, torch.rsqrt, torch.acosh
    )(x * x + 1.5, y, n),
    "angles": summed(torch.sin, torch.cos, torch.tan, torch.atan, torch.asinh, torch.tanh),
    "inverse_angles": lambda x, y, n: summed(torch.asin, torch.acos, torch.atanh)(x / 5, y, n),
    "rounding": lambda x, y, n: (
        x
        * summed(torch.floor, torch.ceil, torch.round, torch.trunc, torch.sign, torch.frac)(x, y, n)
    ),
    "powers": lambda x, y, n: (
        x**3 + (x * x + 1) ** -2 + (x * x + 1) ** 0.3 + 2**x + (y * y + 1) ** x
    ),
    "quotients": lambda x, y, n: x % 1.5 + x.fmod(-1.5) + x.div(0.75, rounding_mode="floor") * x,
    "integers": lambda x, y, n: (
        x[..., 0]
        * ((n - 3) // 2 + (n - 3) % -4 + n**2 + (n & 3) + (n << 1) + (n - 2).abs().clamp(max=2))
    ),
    "extremes": lambda x, y, n: torch.maximum(x, y) + 2 * torch.min(x, -y) + x.abs() / 3,
    "clamps": lambda x, y, n: x.clamp(-1, 1) + 2 * x.clamp_min(0) + y.clamp(max=x) / 3,
    "tensor_bounds": between_tensors,
    "logic": lambda x, y, n: x * ((x > y) | ~(x <= 0) ^ (x != 1) & torch.logical_or(y, x == 2)),
    "choices": lambda x, y, n: torch.where(BAND, x, 2.0) + x.masked_fill(y >= 0, 3).tril(1),
    "blends": lambda x, y, n: x.lerp(y, 0.3) + y.addcmul(x, x, value=2) + x.logaddexp(y),
    "non_finite": lambda x, y, n: x * (y / y.floor()).nan_to_num(1, 2, 3) * (1 / y).isfinite(),
    "casts": lambda x, y, n: x.double().float() * y.long() + x * y.bool() + x.atan2(y + 0.25),
    "rectifiers": summed(F.relu, F.relu6, F.leaky_relu, F.hardtanh, F.hardshrink, F.softshrink),
    "hard": lambda x, y, n: F.hardswish(x) + F.hardsigmoid(x) + F.threshold(x, 0.5, 2),
    "curves": summed(F.elu, F.selu, F.mish, F.silu, F.gelu, F.logsigmoid, torch.sigmoid),
    "options": lambda x, y, n: F.gelu(x, approximate="tanh") + F.softplus(x, 2, 3) + F.celu(x, 2),
    "gates": lambda x, y, n: F.glu(x) + F.prelu(y, x[0, 0, :4].detach())[..., :3],
    "gamma": lambda x, y, n: (x.abs() + 0.25).lgamma(),
    "rotate": rotate,
    "branch": branch,
    "softmax": lambda x, y, n: x.softmax(1) + x.log_softmax(-1) + F.softmin(x, -1),
}

SHAPES: dict[str, Case] = {
    "views": lambda x, y, n: x.reshape(-1, 2, 12).mT.flatten(1).unflatten(1, (3, 8)).movedim(1, 2),
    "slices": lambda x, y, n: x[:, 1:-1, 1::2] * x[:, ::3, :3] + x.narrow(2, -3, 3)[:, -1, None],
    "splits": lambda x, y, n: (
        x.split([1, 2, 3], 2)[1] * x.tensor_split(4, 2)[1] + x.unbind(2)[4][..., None]
    ),
    "joins": lambda x, y, n: torch.stack([torch.cat([x, y[:, :0], y], 1), x.repeat(1, 2, 1)], -1),
    "repeats": lambda x, y, n: x.repeat_interleave(2, 1) * x[:, :1].expand(-1, 8, -1).flip(2),
    "rolls": lambda x, y, n: x.roll((1, -2), (1, 2)) + x.diff(dim=1, prepend=y[:, :1]),
    "constant_padding": lambda x, y, n: (
        F.pad(x, (1, -2, 0, 1), value=0.5) + F.pad(x, (0, -1, 1, 0))
    ),
    "padding": lambda x, y, n: sum(
        F.pad(x, (2, 3), mode) * len(mode) ** 2 for mode in ("reflect", "replicate", "circular")
    ),
    "windows": lambda x, y, n: x.unfold(2, 3, 2).sum(-1) * x.unfold(2, 3, 3)[..., 1],
    "diagonals": lambda x, y, n: x.diagonal(1, 1, 2).diag_embed(-1),
    "ranges": lambda x, y, n: (
        x * torch.arange(1, 4, 0.5) * torch.linspace(0, 1, 4)[:, None]
        + x * torch.eye(4, 6) * torch.full_like(x, 3)
    ),
    "grids": lambda x, y, n: x * torch.meshgrid(torch.arange(4), torch.arange(6), indexing="ij")[0],
    "sizes": lambda x, y, n: x * x.shape[0] ** -0.5 + x * (x.shape[0] // 2) / x.numel(),
    "constants": lambda x, y, n: x * TABLE.T[:4, :6] * torch.tensor(2.0) + x * torch.arange(6),
    "shift_right": shift_right,
    "write_through_views": write_through_views,
    "without_gradient": without_gradient,
    "sums": lambda x, y, n: x.sum(1) * x.mean((1, 2))[:, None] + (x + 0.25).prod(1) / 9,
    "extremes": lambda x, y, n: x.amax(2) + 2 * x.min(2)[0] + x.max(2)[1] * x.amin(2),
    "positions": lambda x, y, n: x[..., 0] * (x.argmin(2) + (x > 2).any(2) + n.sum(1, True)),
    "order": lambda x, y, n: (x + WEIGHTS / 9).topk(2)[0] * x.sort(stable=True)[1][..., :2],
    "scans": lambda x, y, n: (x + 0.25).cumprod(1) / 9 + x.cummax(2)[0] + x.logcumsumexp(2),
    "middle": lambda x, y, n: (x + WEIGHTS / 9).median(2)[0] * torch.isin(n, n[0, :2]),
    "matrices": lambda x, y, n: (
        torch.einsum("bii->b", x[..., :4]) * torch.linalg.matrix_norm(x)
        + x[0].clone().fill_diagonal_(2)[:, 1:].trace()
        + x[:, *torch.tril_indices(4, 6, -1)].sum(1)
    ),
    "statistics": lambda x, y, n: x.var(2) + x.std(2, correction=0) + x.logsumexp(2),
    "norms": lambda x, y, n: x.norm(dim=2) + x.norm(1, 2) + x.norm(3, 2) + x.norm(torch.inf, 2),
    "directions": lambda x, y, n: F.normalize(x, dim=2)[..., 0] + F.cosine_similarity(x, y, 2),
    "distances": lambda x, y, n: torch.cdist(x, y) + F.pairwise_distance(x, y)[..., None],
}

LAYERS: dict[str, Case] = {
    "linear": lambda x, y, n: F.linear(x, TABLE, TABLE[:, 0]) + (x @ WEIGHTS)[..., None],
    "batched": lambda x, y, n: torch.baddbmm(x[..., :4], x, y.mT, beta=2, alpha=0.5).bmm(x),
    "einsum": lambda x, y, n: (
        torch.einsum("...ij,...kj,lj->...il", x, y, TABLE[:3]) + torch.einsum("bji", x[..., :3]).mT
    ),
    "products": lambda x, y, n: (
        torch.tensordot(x, TABLE[:3], ([2], [1])) + torch.linalg.cross(x[..., :3], y[..., 3:])
    ),
    "embedding": lambda x, y, n: F.embedding(n, x.mean(0).T, padding_idx=2),
    "causal": lambda x, y, n: F.scaled_dot_product_attention(
        heads(x, 2), heads(y[..., :3], 1), heads(x[..., 3:], 1), is_causal=True, enable_gqa=True
    ),
    "masked": lambda x, y, n: F.scaled_dot_product_attention(x, y, x, BAND[:, :4], scale=0.3),
    "biased": lambda x, y, n: F.scaled_dot_product_attention(y, x, y, x[..., :4]),
    "patches": lambda x, y, n: F.fold(
        F.unfold(x[:, None], (2, 3), (2, 1), 1, 2).square(), (4, 6), (2, 3), (2, 1), 1, 2
    ),
    "grid": lambda x, y, n: F.grid_sample(
        F.channel_shuffle(x.view(-1, 4, 2, 3), 2), x.view(-1, 4, 3, 2) / 3.1, align_corners=False
    ),
    "layer_norm": lambda x, y, n: F.layer_norm(x, (4, 6)) + F.layer_norm(x, (6,), WEIGHTS, WEIGHTS),
    "rms_norm": lambda x, y, n: F.rms_norm(x, (6,), WEIGHTS),
    "group_norm": lambda x, y, n: F.group_norm(x, 2, WEIGHTS[:4]) + F.instance_norm(x),
    "batch_norm": lambda x, y, n: F.batch_norm(x, WEIGHTS[:4], WEIGHTS[2:], WEIGHTS[1:5]),
    "cross_entropy": lambda x, y, n: F.cross_entropy(x.mT, n, ignore_index=3),
    "smoothed": lambda x, y, n: F.cross_entropy(
        x.flatten(0, 1), n.flatten(), WEIGHTS, ignore_index=1, label_smoothing=0.2
    ),
    "soft": lambda x, y, n: F.cross_entropy(x, y.softmax(1), WEIGHTS[:4], label_smoothing=0.1),
    "nll": lambda x, y, n: F.nll_loss(x.mT, n, WEIGHTS, reduction="none"),
    "regression": lambda x, y, n: F.mse_loss(x, y) + F.l1_loss(x, y, reduction="sum") / 9,
    "robust": lambda x, y, n: F.smooth_l1_loss(x, y, beta=2) + F.huber_loss(x, y, delta=1.5),
    "binary": lambda x, y, n: (
        F.binary_cross_entropy(x.sigmoid(), y.sigmoid(), WEIGHTS)
        + F.binary_cross_entropy_with_logits(x, (y > 0).float(), pos_weight=WEIGHTS)
    ),
    "divergence": lambda x, y, n: F.kl_div(x.log_softmax(2), y.relu(), reduction="batchmean"),
    "embedding_losses": lambda x, y, n: (
        F.hinge_embedding_loss(x, y.sign())
        + F.cosine_embedding_loss(x[:, 0], x[:, 1], y[:, 0, 0].sign())
    ),
    "margins": lambda x, y, n: (
        F.margin_ranking_loss(x, y, y.sign(), 0.5)
        + F.triplet_margin_loss(x[:, 0], x[:, 1], y[:, 2])
    ),
}

SELECTIONS: dict[str, Case] = {
    "mean": lambda x, y, n: (x[y > 0].exp() * y[y > 0].log()).mean(),
    "classes": lambda x, y, n: F.cross_entropy(F.linear(x[n > 1], TABLE), n[n > 1]),
    "regression": lambda x, y, n: F.mse_loss(x[(kept := n < 4)], y[kept]),
    "count": lambda x, y, n: x[n > 2].softmax(1)[:, 0].sum() / x[n > 2].shape[0],
    "extreme": lambda x, y, n: x[y > 2].max(),
    "assign_rows": assign_rows,
    "last_marked": last_marked,
}


def on_complex(function: Callable[[Any], Any]) -> Case:
    def case(x: Any, y: Any, n: Any) -> Any:
        result = function(torch.complex(x, x.roll(1, 1) - y))
        return torch.view_as_real(result.resolve_conj()) if result.is_complex() else result

    return case


def on_real(function: Callable[[Any], Any]) -> Case:
    return on_complex(lambda z: function(z.real))


def write_modes(z: Any) -> Any:
    modes = z.new_zeros(z.shape[0], 4, 9)
    modes[:, :2, 1:4] = z[:, 2:, :3]
    modes[:, -1, :6] += z[:, 0].real
    modes[..., 2].imag = 0
    modes[:, 1] *= 2 - 1j
    return torch.fft.irfft2(modes, (4, 16))


def long(z: Any) -> Any:
    """Of lengths that take two and three stages, and of a prime one."""
    wide = z.flatten(1).repeat(1, 30)
    half = torch.fft.rfft(wide.real * wide.imag.cumsum(1).sin(), norm="ortho")
    even = torch.fft.irfft(half * wide[:, :361], norm="ortho")
    odd = torch.fft.irfft(wide[:, 3:], 1155)
    huge = torch.fft.ifft(F.pad(wide.repeat(1, 9), (99_000, 0)), 2**17, norm="ortho")
    prime = torch.fft.fft(F.pad(wide, (60_000, 0)), 65_537, norm="ortho")[:, -5:]
    return torch.cat([half, even, odd, huge[:, 70_001:], prime], 1)


FOURIER: dict[str, Case] = {
    "rfft": on_real(lambda x: torch.fft.rfft(x) + torch.fft.rfft(x, 7, norm="forward")),
    "rfft_cut": on_real(lambda x: torch.fft.rfft(x, 3, 1, "ortho")),
    "irfft": on_complex(lambda z: torch.fft.irfft(z) + torch.fft.irfft(z.real, norm="ortho")),
    "irfft_odd": on_complex(lambda z: torch.fft.irfft(z, 5, 1, "forward")),
    "irfft_padded": on_complex(lambda z: torch.fft.irfft(z, 14)),
    "fft": on_complex(lambda z: torch.fft.fft(z, dim=1) + torch.fft.ifft(z.real, norm="forward")),
    "fft2": on_complex(lambda z: torch.fft.fft2(z, (5, 4)) + torch.fft.ifft2(z, (5, 4))),
    "fftn_real": on_real(lambda x: torch.fft.fftn(x, dim=(1, 2)).real),
    "rfftn": on_real(lambda x: torch.fft.rfftn(x, (7, 4), (2, 1), "ortho")),
    "irfftn": on_complex(lambda z: torch.fft.irfftn(z, (3, 6))),
    "hermitian": on_complex(lambda z: torch.fft.ihfft2(torch.fft.hfft2(z).sin())),
    "shifts": on_real(lambda x: torch.fft.fftshift(torch.fft.fft(x, 5), (1, 2))[:, 1:3, 1:4]),
    "unshift": lambda x, y, n: torch.fft.ifftshift(x[..., 1:] * torch.fft.fftfreq(5, 0.5), 2),
    "derivative": on_real(
        lambda x: torch.fft.irfft(1j * torch.fft.rfftfreq(6) * torch.fft.rfft(x))
    ),
    "write_modes": on_complex(write_modes),
    "long": on_complex(long),
    "arithmetic": on_complex(
        lambda z: (1 - z) ** 2 / (z + 0.3j) + (z / 4).exp() + (z + 0.25j).sqrt() - z.imag * z
    ),
    "polar": on_complex(lambda z: z.abs() + (z + 0.25j).angle() + z.norm(dim=1, keepdim=True)),
    "products": on_complex(lambda z: (z @ z.mH + TABLE[:4, :4]) @ z @ TURNS[:6]),
    "einsum": on_complex(lambda z: torch.einsum("bij,kj,kl->bil", z, TABLE.cfloat(), TURNS)),
    "moves": on_complex(lambda z: torch.stack([z.flip(1), z.real, z.roll(2, -1)], -1)[:, ::2].mT),
    "sums": on_complex(
        lambda z: torch.where(BAND, z, 1j).cumsum(1).mean(2) + z[..., [1, 3]].sum(2)
    ),
}

GROUPS = {
    "elementwise": ELEMENTWISE,
    "shapes": SHAPES,
    "layers": LAYERS,
    "selections": SELECTIONS,
    "fourier": FOURIER,
}
