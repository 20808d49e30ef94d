"""A stored plan suits the model and the cluster that it was made for, and edits take effect."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from safetensors.numpy import save_file

from product import ROOT, WRONG_USAGE, read_json, refusal, run, write_config


@pytest.fixture(autouse=True)
def _model() -> None:
    write_config("llama")


def make(flags: str = "--cluster h100:2", model: str = "model --batch 6 --seq 12") -> Any:
    run(f"oslo plan {model} {flags} --json plan.json")
    return read_json("plan.json")


def assess(plan: Any, model: str = "") -> Any:
    Path("plan.json").write_text(json.dumps(plan))
    return json.loads(run(f"oslo plan {model} --plan plan.json --json -").stdout)


def refuse(plan: Any) -> str:
    Path("plan.json").write_text(json.dumps(plan))
    return refusal("oslo plan --plan plan.json")


def test_another_model_is_refused_with_the_difference() -> None:
    make()
    for flags, difference in {
        "--batch 8": "batch is 6 in the plan and 8 here",
        "--seq 16": "seq is 12 in the plan and 16 here",
        "--dtype f32": 'dtype is "bf16" in the plan and "f32" here',
        "--set intermediate_size=80": "config.intermediate_size is 72 in the plan and 80 here",
        "--set num_hidden_layers=3": "config.num_hidden_layers is 2 in the plan and 3 here",
        "--set hidden_act=relu": 'config.hidden_act is absent in the plan and "relu" here',
        "--lora 2": 'lora_A.weight is absent in the plan and "2 of 2x48" here',
    }.items():
        message = refusal(f"oslo build model {flags} --plan plan.json -o trainer")
        assert difference in message
        assert "plan again with --pin" in message
    assert 'name is "llama" in the plan and "gpt2"' in refusal("oslo plan gpt2 --plan plan.json")
    assert not Path("trainer").exists()
    assert "as it was planned (model --seq=12)" in refusal(
        "oslo plan model --seq 16 --plan plan.json"
    )


def test_another_graph_of_the_same_shapes_is_refused() -> None:
    text = run("oslo import model --seq 12").stdout
    Path("model.mlir").write_text(text)
    plan = make("--cluster local:1", "model.mlir")
    assert "arith.addf" in text
    Path("model.mlir").write_text(text.replace("arith.addf", "arith.subf"))
    assert "the graph has other ops" in refusal("oslo plan model.mlir --plan plan.json")
    del plan["model"]
    assert assess(plan, "model.mlir")["placements"] == plan["placements"]


def test_another_cluster_is_refused_with_the_difference() -> None:
    make()
    run("oslo plan model --plan plan.json --cluster h100:2")
    for cluster, difference in {
        "h100:4": "devices is 2 in the plan and 4 here",
        "h200:2": 'name is "h100" in the plan and "h200" here; memory_bytes is',
        "local:2": 'target is "cuda" in the plan and "cpu" here',
    }.items():
        assert difference in refusal(f"oslo plan model --plan plan.json --cluster {cluster}")
    Path("mine.json").write_text('{"version": 1, "preset": "h100", "name": "mine", "devices": 2}')
    run("oslo plan model --plan plan.json --cluster mine.json")


def test_harmless_differences_are_not_refused() -> None:
    plan = make()
    write_config("llama", initializer_range=0.5, transformers_version="9", use_cache=False)
    shutil.move("model", "moved")
    run("oslo import moved --batch 6 --seq 12 --dtype bf16 -o model.mlir")
    plan["note"] = plan["layout"]["note"] = plan["placements"][0]["note"] = "for the rented node"
    for model in ("moved", "model.mlir", ""):
        assert assess(plan, model)["peak_bytes"] == plan["peak_bytes"]


@pytest.mark.parametrize("column", ["labels", "attention_mask"])
def test_the_data_may_bring_inputs_that_the_plan_did_not_know(column: str) -> None:
    tokens = np.ones((6, 12), np.int64)
    save_file({"input_ids": tokens, column: tokens}, "data.safetensors")
    plan = make("--cluster h100:2 --pin pp=2")
    model = "model --data data.safetensors"
    fuller = assess(plan, model)
    assert set(fuller["model"]["inputs"]) == {"input_ids", column}
    assert (fuller["layout"], fuller["placements"]) == (plan["layout"], plan["placements"])
    message = refusal(f"oslo plan {model} --set intermediate_size=80 --plan plan.json")
    assert "another model: config.intermediate_size is 72" in message


def test_a_plan_knows_its_model() -> None:
    plan = make("--cluster local:1 --set num_hidden_layers=1 --lora 2")
    assert plan["source"].pop("command").startswith("oslo plan model --batch 6 ")
    assert plan["source"] == {"model": "model", "flags": ["--set=num_hidden_layers=1", "--lora=2"]}
    shutil.rmtree("model")
    run("oslo build --plan plan.json --json again.json -o trainer")
    assert read_json("again.json") == plan | {"candidates": 0}
    assert "no model" in refusal("oslo plan --plan plan.json --batch 3", WRONG_USAGE)
    assert "holds no weights" in refusal("oslo train --plan plan.json --data x.npy", WRONG_USAGE)
    assert "give it as --plan plan.json" in refusal("oslo build plan.json -o trainer")


def test_a_graph_is_found_beside_its_plan() -> None:
    shutil.copy(ROOT / "docs/examples/mlp.mlir", ".")
    make("--cluster local:1", "mlp.mlir")
    Path("away").mkdir()
    shutil.move("mlp.mlir", "away")
    assert "mlp.mlir" in refusal("oslo plan --plan plan.json")
    shutil.move("plan.json", "away")
    run("oslo plan --plan away/plan.json")


@pytest.mark.parametrize(("key", "value"), [("remat", "full"), ("swap", "all")])
def test_an_edit_of_the_layout_reaches_the_placements(key: str, value: str) -> None:
    pins = {"remat": "none", "swap": "none", "microbatch": 6}

    def plan_with(pins: dict[str, Any]) -> Any:
        return make("--cluster h100:1 " + " ".join(f"--pin {k}={v}" for k, v in pins.items()))

    plan, pinned = plan_with(pins), plan_with(pins | {key: value})
    plan["layout"][key] = value
    edited = assess(plan)
    assert edited["layout"] == pinned["layout"]
    assert edited["peak_bytes"] == pinned["peak_bytes"] != plan["peak_bytes"]


def test_edits_that_contradict_are_refused() -> None:
    plan = make("--cluster h100:1 --pin remat=none")
    plan["placements"][1]["remat"] = "full"
    assert assess(plan)["layout"]["remat"] == "auto"
    plan["layout"]["remat"] = "selective"
    assert "its layout has remat=selective, but its placements come to remat=auto" in refuse(plan)


def test_new_tensor_ranks_get_splits_and_new_stages_a_way_out() -> None:
    plan = make("--cluster h100:2 --pin dp=2,microbatch=3,zero=0")
    plan["layout"] |= {"dp": 1, "tp": 2}
    assert "mlp" not in str(plan["splits"])
    assert "mlp" in str(assess(plan)["splits"])
    plan["layout"] |= {"tp": 1, "pp": 2}
    assert "plan again with --pin pp=2," in refuse(plan)


def test_the_pins_of_a_runner_up_give_its_experts_ranks() -> None:
    model = "mixtral-8x7b --set num_hidden_layers=1 --batch 2 --seq 128"
    others = make("--cluster h100:2", model)["runners_up"]
    replicated = [other for other in others if other["layout"]["dp"] > 1]
    assert {other["layout"]["ep"] for other in replicated} == {1, 2}
    assert all(f",ep={other['layout']['ep']}," in other["pins"] for other in replicated)


def test_files_that_are_no_plans() -> None:
    plan = make()
    assert "it has version 2, and this Oslo reads version 1" in refuse(plan | {"version": 2})
    assert "in its source" in refuse(plan | {"source": {"model": "model", "flags": ["--lr=1"]}})
    text = json.dumps(plan)
    for data, cause in [(text.encode("utf-32"), "not UTF-8"), (b"[" * 100_000, "nests")]:
        Path("plan.json").write_bytes(data)
        assert cause in refusal("oslo plan --plan plan.json")
    Path("plan.json").write_bytes(text.encode("utf-8-sig"))
    run("oslo plan --plan plan.json")
