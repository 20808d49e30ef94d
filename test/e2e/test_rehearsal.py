"""`oslo rehearse` keeps a plan's choices, shrinks the rest, and notices a wrong result."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import pytest
import torch
import transformers
from torch.nn import functional

import oslo_opt
from product import FAILED, ROOT, read_json, refusal, run, write_config

KEPT = ("sp", "zero", "schedule", "chunks", "tp_mode", "cp_mode", "attention")

# Makes rank 1 of MPI send numbers that are a little too large.
FAULTY_LINK = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>

long send(int socket, const float *data, size_t bytes, int flags) {
  long (*next)(int, const float *, size_t, int) = dlsym(RTLD_NEXT, "send");
  if (!getenv("OSLO_RANK") || atoi(getenv("OSLO_RANK")) != 1 || bytes < 1024)
    return next(socket, data, bytes, flags);
  float *wrong = malloc(bytes);
  for (int i = 0; i < bytes / 4; ++i)
    wrong[i] = 1.1f * data[i];
  return next(socket, wrong, bytes, flags);
}
"""


@pytest.fixture(autouse=True)
def _nothing_is_left(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Any:
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    yield
    assert not list((tmp_path / "tmp").glob("oslo-*"))


def rehearse(plan_flags: str, flags: str = "") -> Any:
    if plan_flags:
        run(f"oslo plan {plan_flags} --json plan.json")
    report = run(f"oslo rehearse plan.json {flags} --json outcome.json").stdout
    outcome = read_json("outcome.json")
    assert outcome["agrees"]
    moments = ["gradients"] if outcome["planned"]["optimizer"] == "adamw" else []
    names = [check["name"] for check in outcome["checks"]]
    assert names == ["loss", "grad_norm", "weights", *moments]
    assert "Agreed" in report
    return outcome | {"shrank": {each["what"]: each["to"] for each in outcome["shrank"]}}


def test_every_choice_but_the_sizes_stays(monkeypatch: pytest.MonkeyPatch) -> None:
    pins = "dp=16,tp=2,sp=1,pp=2,order=dp/pp/tp,zero=1,schedule=interleaved,chunks=2,microbatch=4"
    flags = f"--batch 1024 --seq 4096 --cluster h100:64 --pin {pins},remat=none,swap=none"
    run(f"oslo plan llama3-8b --set num_hidden_layers=2 {flags} --json plan.json")
    plan = read_json("plan.json")
    plan["placements"][1] |= {"remat": "priced", "choice": 200 << 20, "offload": "optimizer"}
    plan["placements"][2] |= {"remat": "priced", "choice": 300 << 20, "swap": True}
    plan["placements"][-1]["pieces"] = 64
    Path("plan.json").write_text(json.dumps(plan))
    plan["placements"][-1]["pieces"] = 4
    monkeypatch.setenv("OSLO_PYTHON", "false")
    outcome = rehearse("")
    small = outcome["rehearsed"]
    assert outcome["recomputed_ops"]["rehearsed"] == outcome["recomputed_ops"]["planned"] > 0
    assert (small["placements"], small["splits"]) == (plan["placements"], plan["splits"])
    for key in (*KEPT, "tp", "pp", "order"):
        assert small["layout"][key] == plan["layout"][key], key
    assert (small["devices"], small["layout"]["dp"], small["microbatches"]) == (8, 2, 4)
    assert small["parameters"] < 1e6
    assert outcome["reference"]["devices"] == 1
    assert outcome["shrank"]["num_attention_heads"] > outcome["shrank"]["num_key_value_heads"]


def test_what_was_uneven_stays_so() -> None:
    sizes = "--set n_layer=1 --set n_head=25 --set n_embd=1600 --batch 49 --seq 1023"
    shrank = rehearse(f"gpt2 {sizes} --cluster h100:8 --pin dp=4,tp=2,sp=1,microbatch=4")["shrank"]
    assert all(shrank[key] % 2 == 1 for key in ("n_head", "vocab_size", "seq", "batch"))


def test_experts_keep_their_ranks_and_their_ghost_batches() -> None:
    model = "mixtral-8x7b --set num_hidden_layers=1 --set output_router_logits=true --batch 32"
    pins = "dp=8,ep=2,microbatch=2,zero=1,remat=none,swap=none"
    outcome = rehearse(f"{model} --cluster h100:8 --ghost-batch --pin {pins}", "--steps 2")
    for side in ("rehearsed", "reference"):
        assert outcome[side]["ghost_batches"]
        assert (outcome[side]["layout"]["dp"], outcome[side]["layout"]["ep"]) == (4, 2)


def test_many_ranks_are_refused_or_narrowed() -> None:
    flags = "--batch 64 --cluster h100:128 --pin tp=8,pp=16,chunks=1,schedule=1f1b,microbatch=1"
    run(f"oslo plan gpt2 --set n_layer=8 {flags} --json plan.json")
    assert "from 4 to 64 to narrow its widest axes" in refusal("oslo rehearse plan.json")
    assert "give --max-ranks 4 or more" in refusal("oslo rehearse plan.json --max-ranks 3")
    shrank = rehearse("", "--max-ranks 4 --steps 2")["shrank"]
    assert (shrank["tp"], shrank["pp"]) == (2, 2)


def test_a_graph_shrinks_as_far_as_it_can() -> None:
    outcome = rehearse(f"{ROOT}/docs/examples/transformer.mlir --cluster h100:4 --pin dp=4")
    assert outcome["shrank"]["dp"] == 2
    assert "batch" not in outcome["shrank"]
    assert "The weights keep their sizes" in outcome["notes"][0]

    model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.Tanh(), torch.nn.Linear(16, 4))
    example = torch.randn(2, 8), torch.tensor([0, 3])
    oslo_opt.export(model, example, loss=functional.cross_entropy, path="model.pt2")
    plan = oslo_opt.plan("model.pt2", batch=4096, cluster="h100:8", pin="dp=8", optimizer="sgd")
    os.rename("model.pt2", "moved.pt2")
    rehearsal = oslo_opt.rehearse(plan, model="moved.pt2")
    assert rehearsal.agrees
    assert rehearsal.json["rehearsed"]["batch"] == 16


@pytest.mark.skipif(not os.environ.get("OSLO_ALL_FAMILIES"), reason="each takes three exports")
@pytest.mark.parametrize(
    "name",
    [
        "BertForMaskedLM",
        "FalconForCausalLM",
        "Gemma2ForCausalLM",
        "GPTJForCausalLM",
        "OPTForSequenceClassification",
        "PhiForCausalLM",
        "ViTForImageClassification",
    ],
)
def test_an_exported_family_shrinks(name: str) -> None:
    config = getattr(transformers, name).config_class(num_hidden_layers=2, architectures=[name])
    config.save_pretrained("model")
    outcome = rehearse("model --cluster h100:4 --pin tp=2,pp=2")
    assert outcome["notes"] == []
    assert outcome["rehearsed"]["parameters"] < 1e6


def test_rounding_is_no_disagreement() -> None:
    flags = "gpt2 --set n_layer=2 --cluster h100:2 --pin tp=2"
    weights = rehearse(flags, "--dtype bf16")["checks"][2]
    # The bias of the keys has no gradient but rounding, of which AdamW makes whole steps.
    assert "transformer.h.0.attn.c_attn.bias" in weights["not_judged"]
    assert "transformer.h.0.attn.c_attn.weight" not in weights["not_judged"]


def test_what_would_take_too_long_is_stopped() -> None:
    write_config("gpt2")
    run("oslo plan model --cluster local:2 --json plan.json")
    assert "would take at least" in refusal("oslo rehearse plan.json --timeout 1e-9")
    assert "stopped after 0.05 s" in refusal("oslo rehearse plan.json --timeout 0.05")
    assert "would replace the plan" in refusal("oslo rehearse plan.json --json ./plan.json", 2)


def test_a_faulty_link_is_caught(monkeypatch: pytest.MonkeyPatch) -> None:
    write_config("gpt2")
    run("oslo plan model --cluster h100:2 --pin pp=2,chunks=1,microbatch=2 --json plan.json")
    compiler = ["clang-22", "-shared", "-fPIC", "-x", "c", "-", "-o", "fault.so"]
    subprocess.run(compiler, input=FAULTY_LINK, text=True, check=True)
    monkeypatch.setenv("LD_PRELOAD", str(Path("fault.so").absolute()))
    monkeypatch.setenv("OSLO_CPU_LINK", "tcp")
    done = run("oslo rehearse plan.json --json -", FAILED)
    assert "disagree in gradient norm" in done.stderr
    outcome = json.loads(done.stdout)
    loss, norm, _, gradients = outcome["checks"]
    # Only gradients travel from stage 1 to stage 0.
    assert (outcome["agrees"], loss["agrees"], norm["agrees"]) == (False, True, False)
    assert norm["difference"] > 100 * norm["noise"]
    assert not gradients["agrees"]
    assert gradients["difference"] > 0.05
