"""`oslo plan --for`. tools/bench/trainer_settings.py checks with the trainers' own code."""

import ast
import json
import re
import subprocess
from itertools import groupby
from pathlib import Path

import pytest

from figures import check_figures
from product import NO_PLAN_FITS, WRONG_USAGE, read_json, refusal, run, write_config

LLAMA = "llama3-8b --set num_hidden_layers=8 --seq 4096 --batch 16"
MIXTRAL = "mixtral-8x7b --set num_hidden_layers=2 --seq 1024 --batch 16"
STAGES = "--cluster h100:16 --pin dp=4,tp=2,sp=1,pp=2,chunks=2,microbatch=1"


def plan(line, status=0):
    return json.loads(run(f"oslo plan {line} --json -", status).stdout)


def read_flags(script):
    """What a shell gives to torchrun, by flag."""
    stub = 'NODE_RANK=0 MASTER_ADDR=first; torchrun() { printf "%s\\n" "$@"; }\n'
    words = subprocess.check_output(["bash", "-euc", stub + script], text=True)
    return {flag: rest for flag, *rest in map(str.split, re.split("^--", words, flags=re.M)[1:])}


def list_parts(made):
    """For each part of the pipeline, whether each of its layers is recomputed."""
    parts = groupby(made["placements"], lambda call: (call["stage"], call["chunk"]))
    names = {"embed_tokens": "E", "self_attn": "a", "mlp": "m", "loss": "L"}
    layers = []
    for calls in (list(calls) for _, calls in parts):
        assert re.fullmatch("E?(am)*L?", "".join(names[call["segment"]] for call in calls))
        layers.append([call["replay"] for call in calls if call["segment"] == "self_attn"])
    return layers


def test_megatron_recomputes_the_first_layers_of_each_chunk():
    roomy = plan(f"{LLAMA} --for megatron {STAGES}")
    assert "--recompute" not in roomy["trainer"]["settings"]["text"]
    made = plan(f"{LLAMA} --for megatron {STAGES} --memory {roomy['peak_bytes'] * 0.88:.0f}")
    flags = read_flags(made["trainer"]["settings"]["text"])
    assert flags["recompute-method"] == ["block"]
    count = int(*flags["recompute-num-layers"])
    parts = list_parts(made)
    assert parts == [[index < count for index in range(len(part))] for part in parts]
    assert {(call["swap"], call["offload"], call["pieces"]) for call in made["placements"]} == {
        (False, "none", 1)
    }

    layout = flags["pipeline-model-parallel-layout"][0]
    for repeat in (r"\((.*?)\)\*(\d+)", r"(t)\*(\d+)"):
        layout = re.sub(repeat, lambda match: match[1] * int(match[2]), layout)
    assert layout == "E" + "|".join("t" * len(part) for part in parts) + "L"
    wanted = {
        "nnodes": ["2"],
        "nproc-per-node": ["8"],
        "num-layers": ["8"],
        "num-query-groups": ["8"],
        "ffn-hidden-size": ["14336"],
        "rotary-base": ["500000"],
        "untie-embeddings-and-output-weights": [],
        "global-batch-size": ["16"],
        "micro-batch-size": ["1"],
        "tensor-model-parallel-size": ["2"],
        "sequence-parallel": [],
        "bf16": [],
    }
    assert {flag: flags.get(flag) for flag in wanted} == wanted


@pytest.mark.parametrize(("attention", "flag"), [("unfused", ["selective"]), ("fused", None)])
def test_selective_is_the_inside_of_unfused_attention(attention, flag):
    made = plan(f"{LLAMA} --for megatron {STAGES},remat=selective,attention={attention}")
    assert made["layout"]["remat"] == "selective"
    assert read_flags(made["trainer"]["settings"]["text"]).get("recompute-granularity") == flag


def test_megatron_has_the_experts():
    made = plan(
        f"{MIXTRAL} --set output_router_logits=true --for megatron --cluster h100:8 --pin ep=4,tp=2"
    )
    flags = read_flags(made["trainer"]["settings"]["text"])
    assert flags["num-experts"] == ["8"]
    assert flags["expert-model-parallel-size"] == ["4"]
    assert flags["moe-router-load-balancing-type"] == ["aux_loss"]
    assert "sequence-parallel" in flags


def test_torchtitan_recipe():
    run(f"oslo plan {LLAMA} --for torchtitan {STAGES},remat=full --json p.json --settings r.py")
    made, recipe = read_json("p.json"), ast.parse(Path("r.py").read_text())
    given = {
        node.arg: ast.unparse(node.value) for node in ast.walk(recipe) if type(node) is ast.keyword
    }
    assert given["data_parallel_shard_degree"] == given["num_pp_microbatches"] == "4"
    assert given["pipeline_parallel_schedule"] == "'Interleaved1F1B'"
    assert given["num_tokens_per_train_step"] == "16 * 4096"
    parts = list_parts(made)
    assert f"sizes = {list(map(len, parts))}" in ast.unparse(recipe)
    assert "activation_remat = FullActivationRematConfig()" in ast.unparse(recipe)
    assert all(map(all, parts))
    assert made["placements"][-1]["pieces"] == 8
    assert (made["layout"]["remat"], made["layout"]["zero"]) == ("full", 1)


@pytest.mark.parametrize(
    ("memory", "swap", "keys"),
    [
        ("79GiB", "none", set()),
        ("30GiB", "optimizer", {"offload_optimizer"}),
        ("26GiB", "state", {"offload_optimizer", "offload_param"}),
    ],
)
def test_deepspeed_offloads_as_a_last_resort(memory, swap, keys):
    made = plan(f"{LLAMA} --for deepspeed --cluster h100:2 --memory {memory}")
    config, layout = json.loads(made["trainer"]["settings"]["text"]), made["layout"]
    zero = config["zero_optimization"]
    assert (layout["dp"], layout["swap"], layout["zero"]) == (2, swap, zero["stage"])
    assert {key for key in zero if key.startswith("offload")} == keys
    assert (
        2 * config["train_micro_batch_size_per_gpu"] * config["gradient_accumulation_steps"] == 16
    )
    notes = " ".join(made["trainer"]["settings"]["notes"])
    assert ("gradient_checkpointing_enable" in notes) == (layout["remat"] == "full")
    assert all(other["pins"].startswith("dp=2,") for other in made["runners_up"])


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_headroom_covers_what_transformers_saves(family):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    write_config(family, num_hidden_layers=16, use_cache=False)
    made = plan(
        "model --batch 4 --seq 40 --cluster h100:1 --for deepspeed --pin microbatch=4,remat=none"
    )
    config = AutoConfig.from_pretrained("model")
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).train()
    saved = {}

    def note(tensor):
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    tokens = torch.zeros(4, 40, dtype=torch.long)
    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        model(tokens, labels=tokens)
    for parameter in model.parameters():
        saved.pop(parameter.untyped_storage().data_ptr(), None)
    own = made["stages"][0]["memory"]["activations"]
    assert own < sum(saved.values()) < own + made["trainer"]["headroom"]["kept"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("megatron --pin schedule=zero-bubble", "has the schedules 1f1b, and interleaved"),
        ("megatron --pin tp=16", "tp must divide the 8 key heads"),
        ("megatron --pin zero=3,pp=2", "over dp alone"),
        ("megatron --pin microbatch=3", "must divide the batch of 16"),
        ("megatron --pin dp=4,pp=4,chunks=2,microbatch=2", "pp must divide the number of micro"),
        ("megatron --pin tp=2,dp=8,order=tp/dp", "has the orders"),
        ("megatron --pin pp=16", "pin pp=10 or less"),
        ("megatron --pin swap=optimizer", "use --for deepspeed"),
        ("megatron --cut model.layers.2.mlp", "lies inside one"),
        ("megatron --recompute mlp.gate", "no setting for single activations"),
        ("megatron --lora 4", "trains all parameters"),
        ("megatron --set hidden_act=relu", "the activation relu"),
        ("torchtitan --pin cp=2,cp_mode=ring", "has no ring"),
        ("torchtitan --pin dp=4,pp=2,zero=3", "zero=3 without pp"),
        ("torchtitan --set tie_word_embeddings=true --pin pp=2", "cannot tie"),
        ("torchtitan --set vocab_size=1001 --pin tp=2", "pads no vocabulary"),
        ("torchtitan --set attention_bias=true", "have no biases"),
        ("deepspeed --pin tp=2", "data parallelism and ZeRO alone"),
        ("deepspeed --pin swap=state,zero=2", "under zero=3"),
        ("deepspeed --optimizer sgd", "AdamW"),
    ],
)
def test_refusals(line, words):
    assert words in refusal(f"oslo plan {LLAMA} --cluster h100:16 --for {line}")


def test_refusals_of_the_command_line():
    assert "runs on GPUs" in refusal(f"oslo plan {LLAMA} --cluster local:2 --for megatron")
    assert "drop --experts" in refusal("oslo plan gpt2 --experts 4 --for deepspeed", WRONG_USAGE)
    assert "--for" in refusal("oslo plan gpt2 --set n_layer=1 --cluster h100:1 --settings s.sh")


def test_advice_stays_within_the_trainer():
    line = f"{LLAMA} --for megatron --cluster h100:1"
    made = plan(f"{line} --memory 40GiB --settings s.sh", NO_PLAN_FITS)
    assert "settings" not in made["trainer"]
    assert not Path("s.sh").exists()
    assert made["advice"][1:] == ["use 2 devices"]
    assert plan(f"{line} --memory {made['least_budget_bytes']}")["fits"]


def test_a_stored_plan_stays_the_trainers():
    made = plan(f"{LLAMA} --for megatron {STAGES}")

    def store(**edits):
        Path("p.json").write_text(json.dumps(made | {"layout": made["layout"] | edits}))

    store()
    assert plan("--plan p.json")["trainer"] == made["trainer"]
    assert run("oslo report p.json --settings -").stdout == made["trainer"]["settings"]["text"]
    store(remat="full")
    assert "--recompute-method uniform" in plan("--plan p.json")["trainer"]["settings"]["text"]
    store(zero=3)
    assert "over dp alone" in refusal("oslo plan --plan p.json")
    made["placements"][3]["swap"] = True
    store()
    assert "one setting" in refusal("oslo plan --plan p.json")


def test_the_terminal_and_the_page_have_the_settings(reports, open_page):
    report = reports("megatron", f"{LLAMA} --for megatron {STAGES}")
    trainer = report.plan["trainer"]
    total, *parts = (
        trainer["headroom"][key] for key in ("bytes", "state", "kept", "transient", "fixed")
    )
    fullest = max(report.plan["stages"], key=lambda stage: stage["peak_bytes"])
    assert total == sum(parts) == fullest["reserve"]["headroom"]
    assert trainer["settings"]["text"] in report.text
    page = open_page(report.html)
    assert page.locator("#trainer pre").first.text_content() == trainer["settings"]["text"]
    assert "/trainer/headroom/bytes" in check_figures(page, report.plan, "#trainer")
