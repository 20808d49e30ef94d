"""Each optimizer, with groups and a moving average, trains as its reference does in any layout."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import jsonschema
import pytest
import torch
import torch_optimizer
from safetensors.torch import load_file
from test_f16 import write_batches
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from comparison import assert_same_changes, assert_same_losses, copy_state
from one_rank import assert_same_as_one_rank, train_on_one_rank
from product import (
    ROOT,
    WRONG_USAGE,
    assert_pins_hold,
    cluster_flags,
    read_json,
    read_log,
    refusal,
    run,
    write_config,
    write_tokens,
)
from reference import Training, load_model, save_data, save_random_model
from standins import use_standins

PLAN_SCHEMA = read_json(str(ROOT / "docs/schema/plan.schema.json"))
DATA = Training(batch=4, rows=16, length=12)
CLIP, EMA_DECAY = 0.5, 0.7
# They overlap, part the members of stacks, and reach a tied weight by its second name.
GROUPS = [
    (r"[a-z_]*norm", {"weight_decay": 0.0}),
    (r"up_proj|k_proj|lm_head", {"lr_scale": 3.0}),
    (r"layers\.1", {"lr_scale": 0.5, "weight_decay": 0.3}),
]
# Members of 35 * 45 elements share no factor with the alignment of buffers.
ODD: dict[str, Any] = {"hidden_size": 45, "num_attention_heads": 3, "num_key_value_heads": 3}
ODD |= {"head_dim": 6, "intermediate_size": 35}


class Lamb(torch.optim.Adam):
    """Algorithm 2 of You et al. (2020) with no bounds on the norm, and timm's rule for decay."""

    def __init__(self, groups: Any, trust_clip: bool = False, **settings: Any) -> None:
        super().__init__(groups, **{"eps": 1e-6} | settings)
        self.limit = 1 if trust_clip else torch.inf

    @torch.no_grad()
    def step(self, _: Any = None) -> Any:
        for group in self.param_groups:
            (beta1, beta2), decay = group["betas"], group["weight_decay"]
            for weight in group["params"]:
                step, first, second = self.state[weight].get("all", (0, 0, 0))
                step, first, second = self.state[weight]["all"] = (
                    step + 1,
                    beta1 * first + (1 - beta1) * weight.grad,
                    beta2 * second + (1 - beta2) * weight.grad**2,
                )
                spread = (second / (1 - beta2**step)).sqrt() + group["eps"]
                update = first / (1 - beta1**step) / spread + decay * weight
                ratio = min(weight.norm() / update.norm(), self.limit) if decay else 1
                weight -= group["lr"] * ratio * update


@dataclass(frozen=True)
class Case:
    flags: str
    reference: Callable[..., Any]
    optimizer: str
    """As the plan names it."""
    rate: float = 1e-3
    layout: str = "1"
    device: str = "local"
    model: dict[str, Any] = field(default_factory=dict)


MOMENTUM = Case(
    "--momentum 0.8 --dampening 0.3",
    partial(torch.optim.SGD, momentum=0.8, dampening=0.3),
    "sgd+momentum",
    rate=0.05,
)
NESTEROV = replace(
    MOMENTUM, flags="--nesterov", reference=partial(torch.optim.SGD, momentum=0.9, nesterov=True)
)
ADAM = Case(
    "--betas 0.7,0.8 --eps 1e-4", partial(torch.optim.Adam, betas=(0.7, 0.8), eps=1e-4), "adam"
)
AMSGRAD = Case(
    "--amsgrad --beta2 0.5",
    partial(torch.optim.AdamW, betas=(0.9, 0.5), amsgrad=True),
    "adamw+amsgrad",
)
RMSPROP = Case("--eps 1e-5", partial(torch.optim.RMSprop, eps=1e-5), "rmsprop", rate=1e-4)
CENTERED = Case(
    "--centered --momentum 0.5 --alpha 0.6 --eps 1e-5",
    partial(torch.optim.RMSprop, centered=True, momentum=0.5, alpha=0.6, eps=1e-5),
    "rmsprop+momentum+centered",
)
ADAGRAD = Case(
    "--lr-decay 0.5 --initial-accumulator-value 1e-6",
    partial(torch.optim.Adagrad, lr_decay=0.5, initial_accumulator_value=1e-6),
    "adagrad",
)
LAMB = Case("", Lamb, "lamb", rate=5e-3)
CLIPPED_LAMB = replace(
    LAMB, flags="--trust-clip --eps 0.02", reference=partial(Lamb, trust_clip=True, eps=0.02)
)
PLAIN_LAMB = replace(
    LAMB,
    flags="--no-bias-correction --always-adapt",
    reference=partial(torch_optimizer.Lamb, clamp_value=torch.inf),
)
NOVOGRAD = Case("", partial(torch_optimizer.NovoGrad, betas=(0.95, 0.98)), "novograd", rate=0.02)
AVERAGED_NOVOGRAD = replace(
    NOVOGRAD,
    flags="--grad-averaging --betas 0.5,0.25",
    reference=partial(torch_optimizer.NovoGrad, betas=(0.5, 0.25), grad_averaging=True),
)

EVERY_AXIS = "8:dp=2,zero=1,tp=2,sp=1,pp=2,microbatch=1"
CASES = {
    "momentum": replace(MOMENTUM, layout="3:dp=3,zero=3", model=ODD),
    "nesterov": replace(NESTEROV, layout="2:pp=2,swap=state", device="h100"),
    "adam": replace(ADAM, layout="2:tp=2,swap=optimizer"),
    "amsgrad": replace(AMSGRAD, layout="2:dp=2,zero=2", device="h100"),
    "rmsprop": replace(RMSPROP, layout="2:cp=2,zero=1"),
    "centered": replace(CENTERED, layout="2:dp=2,zero=1", device="h100"),
    "adagrad": replace(ADAGRAD, layout="2:dp=2,zero=3", device="h100"),
    "lamb on every axis": replace(LAMB, layout=EVERY_AXIS),
    "lamb offloaded": replace(PLAIN_LAMB, layout="3:dp=3,zero=3,swap=state", model=ODD),
    "lamb on uneven tp": replace(CLIPPED_LAMB, layout="3:tp=3"),
    "lamb on gpus": replace(LAMB, layout="4:dp=2,zero=2,pp=2,swap=optimizer", device="h100"),
    "novograd on a grid": replace(NOVOGRAD, layout="4:tp=4,tp_mode=2d"),
    "novograd on gpus": replace(
        AVERAGED_NOVOGRAD, layout="4:dp=2,zero=3,pp=2,chunks=2", device="h100", model=ODD
    ),
}


def list_groups(model: Any, rate: float, decay: float) -> list[dict[str, Any]]:
    names: dict[Any, list[str]] = {}
    for name, weight in model.named_parameters(remove_duplicate=False):
        names.setdefault(weight, []).append(name)
    groups = []
    for weight, own in names.items():
        settings = {"lr_scale": 1.0, "weight_decay": decay}
        for pattern, given in GROUPS:
            if any(re.search(rf"(^|\.)({pattern})($|\.)", name) for name in own):
                settings |= given
        groups.append({"params": [weight], "lr": rate * settings.pop("lr_scale")} | settings)
    return groups


def group_flags() -> str:
    return " ".join(
        f"--group '{pattern}:{','.join(f'{key}={value}' for key, value in given.items())}'"
        for pattern, given in GROUPS
    )


@pytest.mark.parametrize("name", CASES)
def test_against_the_reference(name: str, monkeypatch: pytest.MonkeyPatch) -> None:
    case, decay = CASES[name], 0.01
    if case.device != "local":
        use_standins(monkeypatch)
    save_random_model("llama", tie_word_embeddings=True, **case.model)
    file, data = save_data(DATA)
    run(
        f"oslo train model --data {file} --batch {DATA.batch} --dtype f32 --no-shuffle --poison"
        f" {cluster_flags(case.layout, case.device)} --optimizer {case.optimizer.split('+')[0]}"
        f" {case.flags} --lr {case.rate} --weight-decay {decay} --clip {CLIP} {group_flags()}"
        f" --ema-decay {EMA_DECAY}"
    )
    assert_pins_hold(case.layout)
    plan = read_json("run/plan.json")
    assert plan["optimizer"] == f"{case.optimizer}+ema"

    model = load_model("model").train()
    before = copy_state(model)
    optimizer = case.reference(list_groups(model, case.rate, decay))
    average = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(EMA_DECAY))
    losses = []
    for rows in torch.arange(DATA.rows).split(DATA.batch):
        optimizer.zero_grad()
        loss = model(**{key: tensor[rows] for key, tensor in data.items()}).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), CLIP)
        optimizer.step()
        average.update_parameters(model)
        losses.append(loss.item())
    assert_same_losses(read_log("loss"), losses)
    assert_same_changes(before, load_model("run").state_dict(), model.state_dict())
    assert_same_changes(before, load_model("run/average").state_dict(), average.module.state_dict())


@pytest.mark.parametrize(
    ("optimizer", "layout", "flags"),
    [
        ("lamb", "4:dp=4,ep=2,zero=1", "--dtype bf16"),
        ("novograd", "4:dp=2,ep=2,tp=2,swap=state", "--freeze q_proj"),
    ],
)
def test_each_expert_has_its_own_norm_and_group(optimizer: str, layout: str, flags: str) -> None:
    """Whatever its gradient, the first step moves a tensor by its rate: in LAMB, times its norm."""
    write_config("llama", model_type="mixtral", num_local_experts=5, num_hidden_layers=1)
    write_tokens()
    run(f"oslo build model --batch 4 --seq 20 {cluster_flags(layout)} {flags} -o trainer"
        f" --optimizer {optimizer}")  # fmt: skip
    fit = r"./trainer fit --data data.npy --steps 1 --group 'experts\.[14]:lr_scale=2'"
    run(f"{fit} --lr 0 --out start")
    run(f"{fit} --lr 0.01")
    after = load_file("run/model.safetensors")
    assert sum(".experts." in name for name in after) == 15
    for name, before in load_file("start/model.safetensors").items():
        wanted = 0.02 if re.search(r"experts\.[14]", name) else 0.01
        wanted *= before.norm().item() if optimizer == "lamb" else 1
        wanted *= not ("--freeze" in flags and "q_proj" in name)
        assert (after[name] - before).norm().item() == pytest.approx(wanted, rel=1e-3), name


def read_weights(out: str) -> list[bytes]:
    return [Path(out, folder, "model.safetensors").read_bytes() for folder in (".", "average")]


@pytest.mark.parametrize(
    ("optimizer", "flags"),
    [("novograd", ""), ("lamb", ""), ("adagrad", "--initial-accumulator-value 1e-4")],
)
def test_a_skipped_step_changes_no_state(optimizer: str, flags: str) -> None:
    save_random_model("llama", tie_word_embeddings=True)
    write_batches("plain.safetensors", ["first", "last"])
    write_batches("spiked.safetensors", ["sparse", "first", "last"])
    run(
        f"oslo build model --data plain.safetensors --batch 4 --dtype f16 -o trainer"
        f" {cluster_flags('2:pp=2')} --optimizer {optimizer}+ema"
    )
    fit = f"./trainer fit --weights model --no-shuffle --lr 0.01 --ema-decay 0.5 {flags}"
    fit += " --weight-decay 0.1"
    run(f"{fit} --data plain.safetensors --loss-scale 65536 --out plain")
    run(f"{fit} --data spiked.safetensors --loss-scale 131072")
    assert read_log("skipped_steps") == [1, 1, 1]
    is_same = read_weights("run") == read_weights("plain")
    assert is_same


def test_state_of_whole_parameters_resumes_on_any_layout() -> None:
    write_config("llama", tie_word_embeddings=True, num_hidden_layers=1)
    write_tokens()
    model = "model --data data.npy --batch 6 --optimizer novograd+ema"
    fit = "--data data.npy --lr 0.02 --ema-decay 0.5"
    train_on_one_rank(model, f"{fit} --steps 3")
    for step, layout in enumerate(["2:pp=2", "3:dp=3,zero=3", "2:tp=2"], start=1):
        cluster = cluster_flags(layout)
        run(f"oslo train {model} {cluster} {fit} --steps {step} --save-every 1 --resume")
    assert_same_as_one_rank()
    averages = (load_file(f"{out}/average/model.safetensors") for out in ("run", "one"))
    assert_same_changes(load_file("start/model.safetensors"), *averages)


@pytest.mark.parametrize("flags", ["--dtype f32", "--dtype bf16"])
def test_validation_of_the_average(flags: str) -> None:
    write_config("gpt2", n_layer=1)
    write_tokens(rows=8)
    cluster = cluster_flags("2:dp=2,zero=1")
    run(f"oslo build model --batch 4 --seq 20 {cluster} {flags} --optimizer adamw+ema -o trainer")
    fit = "./trainer fit --data data.npy --steps 4 --lr 0.01 --ema-decay 0.8"
    run(f"{fit} --out unseen")
    run(f"{fit} --val-data data.npy --eval-every 2 --eval-ema")
    is_same = read_weights("run") == read_weights("unseen")
    assert is_same

    def evaluate(weights: str) -> float:
        run(f"./trainer evaluate --data data.npy --weights {weights} --out {weights}.json")
        return float(read_json(f"{weights}.json")["metrics"]["loss"])

    last = json.loads(Path("run/log.jsonl").read_text().splitlines()[-1])
    assert last["val_loss"] == pytest.approx(evaluate("run/average"), rel=1e-7)
    assert last["val_loss"] != pytest.approx(evaluate("run"), rel=1e-3)


def test_memory_is_planned_for_each_option() -> None:
    def plan(optimizer: str) -> Any:
        flags = "--cluster h100:1 --batch 1 --pin swap=none --json -"
        return json.loads(run(f"oslo plan model {flags} --optimizer {optimizer}").stdout)

    write_config("llama", hidden_size=128, intermediate_size=256, vocab_size=128)
    buffers = {"sgd": 1, "novograd": 2, "rmsprop+centered+momentum": 4, "adam+amsgrad+ema": 5}
    for optimizer, count in buffers.items():
        planned = plan(optimizer)
        jsonschema.validate(planned["optimizer"], PLAN_SCHEMA["properties"]["optimizer"])
        wanted = 4 * count * planned["model"]["parameters"]
        assert planned["stages"][0]["memory"]["optimizer"] == wanted, optimizer
    assert "wanted one of sgd, adamw," in refusal("oslo plan model --optimizer lion")
    assert "only +amsgrad, +ema" in refusal("oslo plan model --optimizer adam+momentum")


def test_what_a_binary_says_and_refuses() -> None:
    write_config("gpt2")
    write_tokens()
    run("oslo build model --seq 20 --cluster local:1 --optimizer sgd --freeze wpe -o trainer")
    fit = "./trainer fit --data data.npy --steps 1 --no-save"
    printed = run(
        rf"{fit} --momentum 0 --lr 0.5 --weight-decay 0.1"
        r" --group 'bias|ln_.*:weight-decay=0' --group 'h\.1\.ln_[[:digit:]]:lr=2'"
    ).stdout
    assert "sgd: weight decay 0.1, clip 1\n" in printed
    assert (
        r"'bias|ln_.*' and 'h\.1\.ln_[[:digit:]]': lr 2, weight decay 0; 192 elements in "
        "transformer.h.1.ln_1.weight and 3 more\n"
    ) in printed
    assert "the rest: lr 0.5, weight decay 0.1; 60144 elements" in printed

    for flags, cause in {
        "--momentum 0.9 --ema-decay 0.9": "build with --optimizer sgd+momentum+ema",
        "--betas 0.9,0.95": "--betas is not a setting of sgd",
        "--betas 0.9": "needs two numbers",
        "--momentum 1": "from 0 to below 1",
        "--nesterov --dampening 0.1": "no --dampening",
        "--eps 0": "divided by zero",
        "--group bia:lr=1": "'bia' matches no trained parameter; it must match whole parts",
        "--group wpe:lr=1": "only such as 'transformer.wpe.weight'",
        "--group bias": "a pattern, a colon",
        "--group bias:lr=1,": "a pattern, a colon",
        "--group bias:rate=1": "lr, lr_scale or weight_decay",
        "--group bias:lr=-1": "lr in --group needs a finite number",
        "--group bias:lr=1 --lr 0": "raise --lr",
        "--group '*bias:lr=1'": "write .* for any text",
        r"--group 'h\.\d:lr=1'": r"POSIX has no \d",
        "--group '(a{99}){99}:lr=1'": "counts multiply",
    }.items():
        assert cause in refusal(f"{fit} {flags}", WRONG_USAGE), flags
    message = refusal("oslo train model --data data.npy --momentum 0.9", WRONG_USAGE)
    assert "--optimizer sgd or rmsprop" in message
