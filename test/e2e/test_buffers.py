"""Buffers move once in each step, as batch norm's running statistics do in PyTorch."""

from pathlib import Path
from typing import Any

import pytest
import torch
from safetensors.torch import load_file, save_file

from product import cluster_flags, read_log, run
from standins import use_standins

LAYERS, BATCH, ROWS, LENGTH, WIDTH, RATE = 4, 6, 16, 5, 10, 0.1

HEAD = """
!x = tensor<6x5x10xDTYPE>
!w = tensor<10x10xDTYPE>
!v = tensor<10xf32>
!n = tensor<f32>
oslo.model @norms version 1 {
  %h0 = oslo.input "x" : !x
"""
LAYER = """
  %w# = oslo.parameter "#.weight" ROLE normal(0.0, 0.3) : !w
  %p# = oslo.contract "bsd,fd->bsf" %h#, %w# : (!x, !w) -> !x
  %m# = oslo.mean "bsf->f" %p# over_samples : (!x) -> !v
  %c# = oslo.map "bsf,f->bsf" arith.subf(%p#, %m#) : (!x, !v) -> !x
  %hNEXT = oslo.map "bsf->bsf" math.tanh(%c#) : (!x) -> !x
"""
# At the end of the model, where an exported graph has them.
UPDATES = """
  %r# = oslo.parameter "#.mean" buffer normal(0.0, 0.0) : !v
  %a# = oslo.map "f,f->f" (%old = %r#, %now = %m#) : (!v, !v) -> !v {
    %momentum = arith.constant 0.25 : f32
    %gap = arith.subf %now, %old : f32
    %step = arith.mulf %gap, %momentum : f32
    %new = arith.addf %old, %step : f32
    oslo.yield %new : f32
  }
  oslo.update %r# to %a# : !v
  %n# = oslo.parameter "#.count" buffer integer normal(0.0, 0.0) : !n
  %i# = oslo.map "->" (%old = %n#) : (!n) -> !n {
    %one = arith.constant 1.0 : f32
    %new = arith.addf %old, %one : f32
    oslo.yield %new : f32
  }
  oslo.update %n# to %i# : !n
"""
TAIL = """
  %y = oslo.input "y" : !x
  %terms = oslo.map "bsf,bsf->bsf" arith.mulf(%h4, %y) : (!x, !x) -> tensor<6x5x10xf32>
  oslo.loss %terms : tensor<6x5x10xf32>
}
"""


def write_model(dtype: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The first two layers are frozen. Gives the weights and the data."""
    parts = [
        part.replace("#", str(i)).replace("NEXT", str(i + 1)).replace("ROLE", "frozen" * (i < 2))
        for part in (LAYER, UPDATES)
        for i in range(LAYERS)
    ]
    Path("model.mlir").write_text((HEAD + "".join(parts) + TAIL).replace("DTYPE", dtype))
    torch.manual_seed(0)
    weights = {}
    for i in range(LAYERS):
        weights[f"{i}.weight"] = torch.randn(WIDTH, WIDTH) * 0.3
        weights[f"{i}.mean"] = torch.randn(WIDTH)
        weights[f"{i}.count"] = torch.tensor(1000 * i)
    data = {name: torch.randn(ROWS, LENGTH, WIDTH) + 1 for name in "xy"}
    save_file(weights, "weights.safetensors")
    save_file(data, "data.safetensors")
    return weights, data


def train_with_torch(state: dict[str, Any], data: dict[str, Any], ghost: int) -> list[float]:
    """Changes `state`, and gives the gradient norms."""
    trained = [state[f"{i}.weight"].requires_grad_() for i in range(2, LAYERS)]
    optimizer = torch.optim.SGD(trained, lr=RATE, weight_decay=0.1)
    norms = []
    for rows in torch.arange(ROWS).split(BATCH):
        hidden = data["x"][rows]
        for i in range(LAYERS):
            product = hidden @ state[f"{i}.weight"].T
            hidden = torch.cat([part - part.mean((0, 1)) for part in product.split(ghost)]).tanh()
            state[f"{i}.mean"].lerp_(product.detach().mean((0, 1)), 0.25)
            state[f"{i}.count"] += 1
        optimizer.zero_grad()
        (hidden * data["y"][rows]).mean().backward()
        norms.append(torch.nn.utils.clip_grad_norm_(trained, 0.01).item())
        optimizer.step()
    return norms


@pytest.mark.parametrize(
    ("layout", "dtype", "device"),
    [
        ("1:remat=full", "f32", "local"),
        ("1:microbatch=3,swap=all", "f32", "local"),
        ("2:pp=2,microbatch=2,schedule=zero-bubble", "f32", "local"),
        ("4:dp=4,zero=3,swap=state", "f32", "local"),
        ("3:tp=3,sp=1", "f16", "local"),
        ("4:dp=2,zero=1,pp=2", "bf16", "h100"),
    ],
)
def test_statistics_move_once_a_step(
    layout: str, dtype: str, device: str, monkeypatch: pytest.MonkeyPatch
) -> None:
    if device != "local":
        use_standins(monkeypatch)
    state, data = write_model(dtype)
    pins = dict(pin.split("=") for pin in layout.partition(":")[2].split(","))
    train = (
        f"oslo train model.mlir {cluster_flags(layout, device)} --optimizer sgd --poison"
        f" {'--ghost-batch' * ('microbatch' in pins)} --weights weights.safetensors --no-shuffle"
        f" --data data.safetensors --lr {RATE} --weight-decay 0.1 --clip 0.01 --save-every 1"
    )
    if layout.startswith("1:"):
        run(f"{train} --steps 1")
    run(f"{train} --resume")

    norms = train_with_torch(state, data, int(pins.get("microbatch", BATCH)))
    tolerance = {"f32": 1e-5, "f16": 3e-3, "bf16": 3e-2}[dtype]
    assert read_log("grad_norm") == pytest.approx(norms, rel=tolerance)
    for name, tensor in load_file("run/model.safetensors").items():
        allowed = tolerance * tensor.is_floating_point()
        torch.testing.assert_close(tensor, state.pop(name).detach(), rtol=0, atol=allowed)
    assert not state
