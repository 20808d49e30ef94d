"""Models with experts train as in transformers, or as a plain loop over the experts does."""

import copy
import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
import torch
from safetensors.torch import load_file, save_file

import oslo_opt
import reference
from comparison import assert_same_changes, assert_same_losses, copy_state
from product import (
    DROPOUT,
    TINY,
    WRONG_USAGE,
    cluster_flags,
    read_json,
    read_log,
    refusal,
    run,
    write_config,
    write_tokens,
)
from reference import (
    Training,
    assert_same_training,
    assert_same_training_by_plan,
    load_model,
    save_data,
    save_random_model,
    train_with_torch,
)
from standins import use_standins

BALANCED = {"output_router_logits": True, "router_aux_loss_coef": 0.5}
MASKED = ("attention_mask",)
QWEN = {"num_experts": 6, "num_experts_per_tok": 3, "moe_intermediate_size": 20}
LIKE_LLAMA = {
    "mixtral": {"num_local_experts": 4},
    "qwen2_moe": QWEN | {"shared_expert_intermediate_size": 28},
    "qwen3_moe": QWEN | {"head_dim": 16},
    "phi3": {"pad_token_id": 0, "eos_token_id": 0},
}


@pytest.fixture(autouse=True)
def _families(monkeypatch: pytest.MonkeyPatch) -> None:
    for family, keys in LIKE_LLAMA.items():
        monkeypatch.setitem(TINY, family, TINY["llama"] | {"model_type": family} | keys)


@dataclass(frozen=True)
class Flagged(Training):
    flags: str = ""

    @property
    def build_flags(self) -> str:
        return f"{super().build_flags} {self.flags}"


def change_reference(monkeypatch: pytest.MonkeyPatch, change: Any) -> None:
    def load(folder: str) -> Any:
        model = load_model(folder)
        change(model)
        return model

    monkeypatch.setattr(reference, "load_model", load)


def count_choices(choices: torch.Tensor, experts: int) -> torch.Tensor:
    """[batch, tokens, k] gives [batch, tokens, experts]."""
    return torch.nn.functional.one_hot(choices, experts).sum(2)


def find_kept(choices: torch.Tensor, experts: int, factor: float) -> torch.Tensor:
    capacity = math.ceil(factor * choices[0].numel() / experts)
    return count_choices(choices, experts).cumsum(1).gather(2, choices) <= capacity


@pytest.mark.parametrize(
    ("family", "layout", "changes"),
    [
        ("mixtral", "4:dp=2,ep=2,tp=2,sp=1,remat=full,microbatch=2", {"sliding_window": 7}),
        (
            "qwen2_moe",
            "4:dp=2,pp=2,microbatch=1",
            {
                "num_hidden_layers": 4,
                "mlp_only_layers": [2],
                "use_sliding_window": True,
                "sliding_window": 5,
            },
        ),
        (
            "qwen3_moe",
            "2:cp=2",
            {
                "num_hidden_layers": 4,
                "decoder_sparse_step": 2,
                "norm_topk_prob": True,
                "attention_bias": True,
            },
        ),
    ],
)
def test_family_with_balance_loss(family: str, layout: str, changes: dict[str, Any]) -> None:
    save_random_model(family, **BALANCED, **changes)
    assert_same_training(Flagged(layout, rows=15, inputs=MASKED, flags="--poison"))
    assert read_log("expert_drops") == [0, 0, 0]


def test_balance_loss_with_the_head_in_pieces() -> None:
    save_random_model("mixtral", **BALANCED)
    assert_same_training_by_plan(Training("2:cp=2,microbatch=2", inputs=MASKED), pieces=2)

    plan = read_json("plan.json")
    plan["layout"]["schedule"] = "1f1b"
    Path("plan.json").write_text(json.dumps(plan))
    shape = "model --data data.safetensors --batch 6"
    assert "wanted the schedule gpipe" in refusal(f"oslo build {shape} --plan plan.json -o trainer")


def test_balance_loss_of_each_micro_batch(monkeypatch: pytest.MonkeyPatch) -> None:
    save_random_model("mixtral", **BALANCED)
    layout = "2:pp=2,microbatch=2,schedule=1f1b"
    message = refusal(f"oslo plan model --batch 6 {cluster_flags(layout)}")
    assert "the balance loss" in message
    assert "--ghost-batch" in message

    def by_pairs(model: Any) -> None:
        whole = model.forward

        def forward(input_ids: torch.Tensor, labels: torch.Tensor) -> Any:
            pairs = zip(input_ids.split(2), labels.split(2), strict=True)
            outputs = [whole(ids, labels=targets) for ids, targets in pairs]
            outputs[0].loss = torch.stack([output.loss for output in outputs]).mean()
            return outputs[0]

        model.forward = forward

    change_reference(monkeypatch, by_pairs)
    assert_same_training(Flagged(layout, flags="--ghost-batch"))


@pytest.mark.parametrize(
    ("layout", "device"),
    [
        ("4:dp=2,ep=2,pp=2,microbatch=1", "local"),
        ("4:cp=2,dp=2,zero=3", "local"),
        ("2:pp=2", "h100"),
    ],
)
def test_capacity_drops_and_logs(layout: str, device: str, monkeypatch: pytest.MonkeyPatch) -> None:
    if device != "local":
        use_standins(monkeypatch)
    drops, loads = [], []

    def drop(_router: Any, _inputs: Any, outputs: Any) -> Any:
        logits, gates, choices = outputs
        by_sample = choices.view(-1, Training.length, 2)
        kept = find_kept(by_sample, 4, 0.9)
        counts = count_choices(by_sample, 4).sum((0, 1)).float()
        drops.append(1 - kept.float().mean())
        loads.append(counts.max() / counts.mean())
        return logits, gates * kept.view_as(gates), choices

    save_random_model("mixtral")
    change_reference(
        monkeypatch,
        lambda model: [layer.mlp.gate.register_forward_hook(drop) for layer in model.model.layers],
    )
    flags = "--capacity-factor 0.9 --poison"
    assert_same_training(Flagged(layout, rows=15, device=device, flags=flags))
    assert min(drops) > 0
    by_step = (3, 2)
    assert read_log("expert_drops") == pytest.approx(torch.stack(drops).view(by_step).mean(1), 1e-5)
    assert read_log("expert_load") == pytest.approx(torch.stack(loads).view(by_step).amax(1), 1e-5)


def test_ties_go_to_the_first_experts() -> None:
    """A router of zeros also leaves the other experts idle, and those still decay."""
    save_random_model("mixtral", num_hidden_layers=1)
    before = load_file("model/model.safetensors")
    block = "model.layers.0.block_sparse_moe"
    before[f"{block}.gate.weight"].zero_()
    save_file(before, "model/model.safetensors")
    write_tokens()
    flags = "--dtype bf16 --steps 1 --lr 0.1 --weight-decay 0.5"
    run(f"oslo train model --data data.npy {cluster_flags('2:ep=2')} {flags}")
    after = load_file("run/model.safetensors")
    names = [f"{block}.experts.{expert}.w2.weight" for expert in range(4)]
    idle = [torch.allclose(after[name], 0.95 * before[name]) for name in names]
    assert idle == [False, False, True, True]
    assert read_log("expert_load") == pytest.approx([2])


def test_adapters_leave_out_the_routers() -> None:
    write_config("qwen2_moe")
    model = run("oslo import model --lora 2").stdout
    assert "shared_expert.up_proj.lora_A" in model
    assert "mlp.gate.lora_A" not in model


def test_jitter_is_the_same_under_any_layout() -> None:
    write_config("mixtral", router_jitter_noise=0.5)
    write_tokens()
    train = "oslo train model --data data.npy"
    run(f"{train} --cluster local:1 --out one")
    run(f"{train} {cluster_flags('2:tp=2,sp=1,microbatch=4,remat=full')}")
    assert read_log("grad_norm") == pytest.approx(read_log("grad_norm", "one"), rel=1e-4)
    run(f"{train} --cluster local:1 --set router_jitter_noise=0 --overwrite")
    assert read_log("grad_norm") != pytest.approx(read_log("grad_norm", "one"), rel=1e-3)


class Experts(torch.nn.Module):
    """What --experts 4 makes of an MLP."""

    def __init__(self, dense: torch.nn.Module, router: torch.Tensor):
        super().__init__()
        self.experts = torch.nn.ModuleList(copy.deepcopy(dense) for _ in range(4))
        self.router = torch.nn.Linear(router.shape[1], 4, bias=False)
        self.router.weight.data = router.clone()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        scores, choices = self.router(x).topk(2)
        gates = scores.softmax(-1) * find_kept(choices, 4, 1)
        results = torch.stack([expert(x) for expert in self.experts], 2)
        return (gates[..., None] * results.take_along_dim(choices[..., None], 2)).sum(2)


@pytest.mark.parametrize(("family", "layout"), [("gpt2", "4:dp=2,ep=2,tp=2"), ("phi3", "1")])
def test_mlps_become_experts(family: str, layout: str) -> None:
    """GPT-2 has biases. Phi-3 is exported, and has one product for its gate and its values."""
    save_random_model(family)
    training = Flagged(layout, flags="--experts 4 --capacity-factor 1 --poison")
    file, data = save_data(training)
    train = f"oslo train model --data {file} {cluster_flags(layout)} {training.build_flags}"
    run(f"{train} --steps 1 --lr 0 --out start")
    run(f"{train} {training.fit_flags} --steps 2 --save-every 2")
    run(f"{train} {training.fit_flags} --resume")

    model, start = load_model("model"), load_file("start/model.safetensors")
    for name, module in list(model.named_modules()):
        if name.endswith(".mlp"):
            model.set_submodule(name, Experts(module, start[f"{name}.router.weight"]))
    before = {name: value for name, value in copy_state(model).items() if name in start}
    assert before.keys() == start.keys()
    assert_same_losses(
        read_log("loss"), [loss for loss, _ in train_with_torch(model, data, training)]
    )
    assert_same_changes(before, load_file("run/model.safetensors"), model.state_dict())


class Block(torch.nn.Module):
    def __init__(self, batch_dim: int):
        super().__init__()
        self.batch_dim = batch_dim
        self.up, self.down = torch.nn.Linear(6, 10), torch.nn.Linear(10, 6)
        self.dropout = torch.nn.Dropout(DROPOUT["resid_pdrop"])

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        wide = self.up(x.movedim(0, self.batch_dim))
        return x + self.down(self.dropout(wide.tanh())).movedim(self.batch_dim, 0)


@pytest.mark.parametrize(("tokens", "batch_dim"), [((), 0), ((2, 3), 1)])
def test_new_experts_compute_what_the_mlp_did(tokens: tuple[int, ...], batch_dim: int) -> None:
    torch.manual_seed(0)
    model = torch.nn.Sequential(Block(batch_dim), Block(batch_dim))
    data = (torch.randn(8, *tokens, 6), torch.randn(8, *tokens, 6))
    before = copy_state(model)
    flags: dict[str, Any] = {"loss": torch.nn.functional.mse_loss, "steps": 1, "quiet": True}
    sparse = oslo_opt.fit(model, data, experts=3, top_k=1, **flags)
    assert all(torch.equal(value, before[name]) for name, value in model.state_dict().items())
    assert "1.experts.2.down.bias" in load_file("run/model.safetensors")
    assert_same_losses(sparse.losses, oslo_opt.fit(model, data, **flags).losses)


def test_refusals() -> None:
    write_config("mixtral")
    for words, reason in [
        ("model --experts 4", "has experts already"),
        ("model --set num_experts_per_tok=5", "only 4 experts"),
        ("model --set output_router_logits=true --balance-loss 1", "has a balance loss already"),
        ("gpt2 --experts 2 --top-k 3", "--top-k is 3"),
        ("gpt2 --capacity-factor 1", "add --experts N"),
        ("gpt2 --balance-loss 0.1", "add --experts N"),
    ]:
        assert reason in refusal(f"oslo import {words}")
    for words, reason in [
        ("--top-k 2", "add --experts N"),
        ("--capacity-factor 0", "above 0"),
        ("--experts 4 --lora 2", "drop one"),
    ]:
        assert reason in refusal(f"oslo import gpt2 {words}", WRONG_USAGE)
