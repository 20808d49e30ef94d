"""Tokens reach their experts under any layout and any load. The data holds the choices."""

from pathlib import Path
from string import Template

import pytest
import torch
from test_gradients import (
    LOSS_TOLERANCE,
    Tensors,
    assert_same_gradients,
    draw_example,
    step_with_oslo,
    step_with_torch,
)
from torch import Tensor
from torch.nn import functional

from one_rank import assert_resumes
from product import cluster_flags, read_json, refusal, run
from standins import SHUFFLED, use_standins

# Neither the samples, the tokens nor the experts divide among the ranks.
BATCH, TOKENS, EXPERTS, TOP = 7, 9, 5, 2
MODEL = Path("model.mlir")

START = """
!tokens = tensor<7x9x12xf32>
!choices = tensor<7x9x2xi32>
!gates = tensor<7x9x2xf32>
!order = tensor<7x1x18xi32>
!rows = tensor<7x1x18x12xf32>
!wide = tensor<7x1x18x10xf32>
oslo.model @experts version 1 {
  %x0 = oslo.input "x" : !tokens
  %choices = oslo.input "choices" below 5 or -1 : !choices
  %labels = oslo.input "labels" below 6 : tensor<7x9xi32>
"""
# The scale is shared, so its gradient is a sum over the filled rows alone.
LAYER = Template("""
  %router$i = oslo.parameter "$i.router" normal(0.0, 0.1) : tensor<12x2xf32>
  %up$i = oslo.parameter "$i.up" normal(0.0, 0.1) : tensor<5x10x12xf32>
  %bias$i = oslo.parameter "$i.bias" normal(0.0, 0.1) : tensor<5x10xf32>
  %scale$i = oslo.parameter "$i.norm" normal(1.0, 0.1) : tensor<10xf32>
  %down$i = oslo.parameter "$i.down" normal(0.0, 0.1) : tensor<5x10x12xf32>
  %scores$i = oslo.contract "bsd,dk->bsk" %x$i, %router$i : (!tokens, tensor<12x2xf32>) -> !gates
  %gates$i = oslo.softmax %scores$i : (!gates) -> !gates
  %places$i, %sources$i, %groups$i = oslo.route %choices experts 5 capacity $capacity
      : (!choices) -> (!choices, !order, !order)
  %rows$i = oslo.dispatch %x$i by %places$i, %sources$i : (!tokens, !choices, !order) -> !rows
  %share$i = oslo.dispatch %gates$i by %places$i, %sources$i
      : (!gates, !choices, !order) -> tensor<7x1x18xf32>
  %wide$i = oslo.grouped_contract "bgrd,gfd->bgrf" %rows$i, %up$i by %groups$i
      : (!rows, tensor<5x10x12xf32>, !order) -> !wide
  %shift$i = oslo.grouped_contract "bgr,gf->bgrf" %share$i, %bias$i by %groups$i
      : (tensor<7x1x18xf32>, tensor<5x10xf32>, !order) -> !wide
  %active$i = oslo.map "bgrf,bgrf,f->bgrf" (%w = %wide$i, %b = %shift$i, %s = %scale$i)
      : (!wide, !wide, tensor<10xf32>) -> !wide {
    %sum = arith.addf %w, %b : f32
    %bent = math.tanh %sum : f32
    %scaled = arith.mulf %bent, %s : f32
    oslo.yield %scaled : f32
  }
  %narrow$i = oslo.grouped_contract "bgrf,gfd->bgrd" %active$i, %down$i by %groups$i
      : (!wide, tensor<5x10x12xf32>, !order) -> !rows
  %each$i = oslo.combine %narrow$i by %places$i, %sources$i
      : (!rows, !choices, !order) -> tensor<7x9x2x12xf32>
  %mixed$i = oslo.contract "bskd,bsk->bsd" %each$i, %gates$i
      : (tensor<7x9x2x12xf32>, !gates) -> !tokens
  %x$next = oslo.map "bsd,bsd->bsd" arith.addf(%x$i, %mixed$i) : (!tokens, !tokens) -> !tokens
""")
END = """
  %head = oslo.parameter "head" normal(0.0, 0.1) : tensor<12x6xf32>
  %logits = oslo.contract "bsd,dc->bsc" %x2, %head
      : (!tokens, tensor<12x6xf32>) -> tensor<7x9x6xf32>
  %terms = oslo.cross_entropy %logits, %labels
      : (tensor<7x9x6xf32>, tensor<7x9xi32>) -> tensor<7x9xf32>
  oslo.loss %terms : tensor<7x9xf32>
}
"""


def write_model(capacity: int = 0) -> None:
    layers = (LAYER.substitute(i=i, next=i + 1, capacity=capacity) for i in range(2))
    MODEL.write_text(START + "".join(layers) + END)


def loss_of(w: Tensors, data: Tensors) -> Tensor:
    x, choices = data["x"].double(), data["choices"].long()
    for i in range(2):
        gates = (x @ w[f"{i}.router"]).softmax(-1)
        wide = torch.einsum("bsd,bskfd->bskf", x, w[f"{i}.up"][choices])
        active = (wide + gates[..., None] * w[f"{i}.bias"][choices]).tanh() * w[f"{i}.norm"]
        kept = gates * (choices >= 0)
        x = x + torch.einsum("bskf,bskfd,bsk->bsd", active, w[f"{i}.down"][choices], kept)
    return functional.cross_entropy((x @ w["head"]).mT, data["labels"].long())


def draw_choices(load: str, capacity: int) -> Tensor:
    scores = torch.rand(BATCH, TOKENS, EXPERTS)
    if load == "skewed":
        scores[..., :TOP] += 1
    choices = scores.topk(TOP).indices
    if capacity:
        queue = functional.one_hot(choices, EXPERTS).sum(2).cumsum(1).gather(2, choices)
        choices[queue > capacity] = -1
    return choices


def assert_trains_as_torch(
    layout: str, load: str, capacity: int = 0, device: str = "local"
) -> None:
    write_model(capacity)
    weights, data = draw_example(MODEL)
    data["choices"] = draw_choices(load, capacity)
    found = step_with_oslo(MODEL, weights, data, layout, device, flags="--poison")
    wanted = step_with_torch(loss_of, weights, data)
    assert found.loss == pytest.approx(wanted.loss, rel=LOSS_TOLERANCE)
    assert_same_gradients(found, wanted)


@pytest.mark.parametrize(
    ("layout", "load", "capacity"),
    [
        ("1", "even", 0),
        # One rank gets every token, and the last holds only padding.
        ("4:dp=4,ep=4,microbatch=1", "skewed", 0),
        ("4:dp=4,ep=2,zero=3,remat=full", "even", 3),
        ("4:dp=2,ep=2,tp=2,sp=1,swap=all", "even", 0),
        ("4:dp=2,ep=2,cp=2,zero=1", "skewed", 6),
        ("4:dp=2,ep=2,pp=2,microbatch=1,schedule=zero-bubble", "even", 0),
        ("4:tp=4,tp_mode=2d", "even", 0),
    ],
)
def test_gradients(layout: str, load: str, capacity: int) -> None:
    assert_trains_as_torch(layout, load, capacity)


def test_under_the_standins(monkeypatch: pytest.MonkeyPatch) -> None:
    use_standins(monkeypatch)
    monkeypatch.setenv("OSLO_STANDIN_SEED", str(SHUFFLED))
    assert_trains_as_torch("2:dp=2,ep=2", "even", device="h100")


def test_resumes_under_another_ep() -> None:
    layouts = ["4:dp=4,ep=2,zero=2", "3:dp=3,ep=3,zero=3", "2:tp=2"]
    steps = [(layout, "local") for layout in layouts]
    assert_resumes(steps, model_type="mixtral", num_local_experts=5)


def test_mixtral_fits_on_64_gpus(monkeypatch: pytest.MonkeyPatch) -> None:
    use_standins(monkeypatch)
    shape = f"mixtral-8x7b --batch 256 --seq 4096 {cluster_flags('64:dp=16,ep=8,pp=4', 'h100')}"
    run(f"oslo plan {shape} --json plan.json")
    plan = read_json("plan.json")
    assert plan["fits"]
    # 12.7 of its 46.7 billion parameters multiply each token.
    products = 6 * 12.7e9 * 256 * 4096
    assert 0.3 < products / plan["step_seconds"] / (64 * 989e12) < 0.6
    run("oslo build mixtral-8x7b --batch 256 --seq 4096 --plan plan.json -o trainer")
    assert Path("trainer").exists()


def test_self_test() -> None:
    write_model()
    run(f"oslo build {MODEL} {cluster_flags('1')} -o trainer")
    assert "match their references" in run("./trainer self-test").stdout


def test_refusals() -> None:
    write_model()
    message = refusal(f"oslo plan {MODEL} {cluster_flags('6:dp=6,ep=6')}")
    assert "ep=6 is more than the 5 experts" in message
    message = refusal(f"oslo plan gpt2 --batch 2 {cluster_flags('2:dp=2,ep=2')}")
    assert "this model has none" in message
