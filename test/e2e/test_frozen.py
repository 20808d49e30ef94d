"""Frozen parameters, and the tensors of a weights file that a program does not hold."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest
import torch
from safetensors.torch import load_file, save_file

from checkpoints import read_checkpoint
from product import read_json, read_log, refusal, run, write_config, write_tokens
from reference import Training, assert_same_training, save_random_model
from standins import use_standins

# The tied embedding, the first layer, and a few weights of the second.
GPT2 = r"transformer\.(wte|wpe|h\.0|h\.1\.mlp\.c_fc)\..*"
# Gate and up are stacked, but not the keys with the values.
LLAMA = r".*(embed_tokens|gate_proj|up_proj|k_proj|layers\.0\.self_attn\..*)\.weight"
CASES = {
    "gpt2 frozen stage": Training("2:pp=2,microbatch=2,remat=full", clip=0.5),
    "gpt2 tp": Training("3:tp=3,sp=1", rows=16),
    "gpt2 zero 1": Training("2:dp=2,zero=1", dtype="f16"),
    "gpt2 stand-ins": Training("4:dp=2,zero=2,pp=2,microbatch=1", 4, 8, device="h100"),
    "llama zero 3": Training("2:dp=2,zero=3,swap=all,microbatch=1", dtype="bf16"),
    "llama offload": Training("2:pp=2,schedule=v,microbatch=2,swap=state", optimizer="adamw"),
}


@pytest.mark.parametrize("case", CASES)
def test_trains_as_with_requires_grad_off(case: str, monkeypatch: pytest.MonkeyPatch) -> None:
    family = case.split()[0]
    training = replace(CASES[case], frozen=GPT2 if family == "gpt2" else LLAMA)
    if training.device != "local":
        use_standins(monkeypatch)
    save_random_model(family)
    assert_same_training(training)
    before, after = load_file("model/model.safetensors"), load_file("run/model.safetensors")
    for name, tensor in before.items():
        assert torch.equal(tensor, after[name]) == bool(re.fullmatch(training.frozen, name)), name
    if training.device == "local":
        assert max(read_log("peak_bytes")) <= read_json("run/plan.json")["peak_bytes"]


def test_only_what_trains_has_state_or_activations() -> None:
    def plan(flags: str) -> Any:
        pins = "pp=2,schedule=1f1b,remat=none,microbatch=1"
        line = f"oslo plan gpt2 --cluster h100:2 --pin {pins} {flags}"
        return json.loads(run(f"{line} --cut transformer.h.6 --json -").stdout)

    whole, half = plan(""), plan(r"--freeze 'wte|wpe' --freeze 'h\.[0-5]'")
    assert half["model"]["trained_parameters"] == 6 * 7_087_872 + 2 * 768
    assert half["model"]["parameters"] == whole["model"]["trained_parameters"]
    first, first_of_whole = half["stages"][0]["memory"], whole["stages"][0]["memory"]
    assert first["gradients"] == first["optimizer"] == 0
    assert first["parameters"] == first_of_whole["parameters"]
    assert first["activations"] < first_of_whole["activations"] / 4


def test_untouched_tensors_keep_their_bits_through_a_checkpoint() -> None:
    save_random_model("gpt2")
    write_tokens()
    source = load_file("model/model.safetensors")
    source["lm_head.weight"] = source["transformer.wte.weight"].clone()
    source["transformer.wpe.weight"] = source["transformer.wpe.weight"].half()
    source |= {"mask": torch.ones(3, dtype=torch.bool), "unused": torch.arange(5)}
    save_file(source, "model/model.safetensors")
    train = "oslo train model --data data.npy --dtype bf16 --freeze 'wpe|ln_f' --save-every 1"
    report = run(f"{train} --cluster local:2 --pin dp=2 --steps 2 --out straight").stdout
    assert " trained)" in report
    run(f"{train} --cluster local:2 --pin dp=2 --steps 1")
    run(f"{train} --cluster local:2 --pin dp=2 --steps 2 --resume")

    saved = load_file("run/model.safetensors")
    assert saved.keys() == source.keys()
    for name, tensor in load_file("straight/model.safetensors").items():
        assert torch.equal(tensor, saved[name]), name
    for name in ("mask", "unused", "transformer.wpe.weight", "transformer.ln_f.bias"):
        assert saved[name].dtype == source[name].dtype
        assert torch.equal(saved[name], source[name])
    assert torch.equal(saved["lm_head.weight"], saved["transformer.wte.weight"])
    assert not torch.equal(saved["lm_head.weight"], source["lm_head.weight"])
    assert "optimizer/exp_avg/transformer.wte.weight" in read_checkpoint()
    assert "optimizer/exp_avg/transformer.wpe.weight" not in read_checkpoint()


def test_refuses_patterns_and_plans_that_do_not_suit() -> None:
    write_config("gpt2")
    assert "'wt' matches no parameter" in refusal("oslo plan model --freeze wt")
    assert "leaves no parameter to train" in refusal("oslo plan model --freeze transformer")
    assert "is no regular expression" in refusal("oslo plan model --freeze '('")
    Path("plan.json").write_text(run("oslo plan model --freeze bias --json -").stdout)
    message = refusal("oslo build model --plan plan.json -o trainer")
    assert "trained_parameters is" in message
    assert "(model --freeze=bias)" in message
