"""Activations by name, policies for them, and the loss head in pieces."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from safetensors.numpy import save_file

from product import ROOT, WRONG_USAGE, read_json, read_log, refusal, run, write_config
from reference import Training, assert_same_training_by_plan, save_data, save_random_model

SMALL = "model --batch 4 --seq 32 --cluster h100:1 --pin microbatch=4"
COMMON_NAMES = {
    *(f"attention.{name}" for name in ("input", "norm", "context")),
    *(f"attention.{name}_proj" for name in "qkvo"),
    *(f"mlp.{name}" for name in ("input", "norm", "up", "activation", "down")),
    *(f"head.{name}" for name in ("input", "norm", "logits", "loss")),
}


def plan(flags: str) -> Any:
    return json.loads(run(f"oslo plan {flags} --json -").stdout)


def fates(flags: str) -> dict[str, str]:
    return {row["name"]: "+".join(row["calls"]) for row in plan(flags)["activations"]}


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_families_share_their_names_under_any_layout(family: str) -> None:
    write_config(family)
    assert fates(SMALL).keys() >= COMMON_NAMES
    assert fates("model --seq 32 --cluster local:3 --pin tp=3,sp=1").keys() >= COMMON_NAMES


def test_the_list_shows_size_costs_and_fate() -> None:
    write_config("gpt2")
    lines = run(f"oslo plan {SMALL} --swap mlp.up --list-activations --json plan.json").stdout
    [line] = [line.split() for line in lines.splitlines() if line.startswith("  mlp.up ")]
    assert line[1:3] == ["48", "KiB"]
    assert line[-3:] == ["swap", "2", "swapped"]
    rows = {row["name"]: row for row in read_json("plan.json")["activations"]}
    assert rows["mlp.up"]["bytes"] == 4 * 32 * 192 * 2
    assert rows["mlp.up"]["recompute_seconds"] > 0
    assert rows["mlp.up"]["swap_seconds"] > 0
    assert rows["mlp.input"]["recompute_seconds"] is None


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_keep_beats_swap_beats_recompute(family: str) -> None:
    write_config(family)
    found = fates(
        f"{SMALL} --recompute '.*' --swap 'attention.[qk]_proj' --swap mlp.up --keep '.*k_proj'"
    )
    assert found["attention.k_proj"] == "kept"
    assert found["attention.q_proj"] == found["mlp.up"] == "swapped"
    assert found["attention.v_proj"] == found["attention.context"] == "recomputed"
    assert found["mlp.input"] == "kept"


def test_only_the_swapped_tensor_goes_to_the_host() -> None:
    write_config("gpt2")
    [plain], [swapped] = plan(SMALL)["stages"], plan(f"{SMALL} --swap mlp.up")["stages"]
    assert swapped["host_bytes"] - plain["host_bytes"] == 2 * (4 * 32 * 192 * 2)


def test_a_fused_product_and_its_parts_follow_each_other() -> None:
    write_config("gpt2")
    found = fates(f"{SMALL} --recompute attention.q_proj")
    assert found["attention.q_proj"] == found["attention.qkv_proj"] == "recomputed"
    found = fates(f"{SMALL} --swap attention.qkv_proj")
    assert not any(found[f"attention.{part}_proj"] == "kept" for part in ("q", "k", "v", "qkv"))
    assert found["attention.qkv_proj"] == "swapped" or found["attention.q_proj"] == "swapped"


def test_a_slice_of_a_kept_product_may_be_recomputed() -> None:
    write_config("llama")
    found = fates(f"{SMALL} --keep mlp.gate_up --recompute mlp.gate")
    assert (found["mlp.gate_up"], found["mlp.gate"]) == ("kept", "recomputed")


def test_an_edge_that_arrives_for_a_head_in_pieces_is_listed_as_kept() -> None:
    write_config("llama", vocab_size=4000)
    flags = "model --seq 32 --cluster local:2 --cut lm_head --pin chunks=1,microbatch=8"
    found = fates(f"{flags} --swap head.input --memory 5MiB")
    assert (found["head.logits"], found["head.input"]) == ("in_pieces", "kept")


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        (("placements", 1, "ofload"), "weights", "placements[1] has the unknown key 'ofload'"),
        (("policies", "kep"), ["mlp.up"], "policies has the unknown key 'kep'"),
        (("policies",), "x", 'policies is "x", wanted an object'),
        (("polices",), {}, "did you mean 'policies'?"),
        (("layout", "sp"), 1, "it has tp=1"),
        (("placements", 1, "replay"), True, "placement 1 has replay, which makes mlp.input again"),
        (("placements", 2, "replay"), True, "makes mlp.up again, but the plan's policies swap it"),
    ],
)
def test_an_edit_without_effect_is_refused(path: tuple[Any, ...], value: Any, cause: str) -> None:
    write_config("gpt2")
    stored = place = plan("model --cluster local:1 --keep mlp.input --swap mlp.up")
    for key in path[:-1]:
        place = place[key]
    place[path[-1]] = value
    Path("plan.json").write_text(json.dumps(stored))
    assert cause in refusal("oslo build model --plan plan.json -o trainer")


def test_no_replay_drops_a_kept_input() -> None:
    write_config("gpt2")
    assert fates(f"{SMALL},remat=full")["mlp.input"] == "recomputed"
    assert fates(f"{SMALL},remat=full --keep mlp.input")["mlp.input"] == "kept"


def test_a_name_in_the_ir_follows_its_edge() -> None:
    flags = f"{ROOT}/docs/examples/skip.mlir --cluster local:1"
    assert "kept" not in fates(f"{flags} --swap skip")["skip"]
    assert "is an input of a segment" in refusal(f"oslo plan {flags} --recompute skip")


def test_what_is_kept_without_a_name_gets_one() -> None:
    flags = f"{ROOT}/docs/examples/transformer.mlir --cluster local:2 --pin tp=2,sp=1"
    assert fates(flags)["mlp.contract#1"] == "kept"
    assert fates(f"{flags} --recompute mlp.contract#1")["mlp.contract#1"] == "recomputed"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--keep q_proj", "matches the whole name of no activation; the nearest are attention.q_p"),
        ("--swap mlp.upp", "the nearest are mlp.up,"),
        ("--keep '(mlp'", "--keep '(mlp' is no regular expression"),
        ("--keep '*.up'", "write .* for any text"),
        (r"--keep 'mlp.\w+'", r"POSIX has no \w"),
        ("--keep '((a{200}){200}){200}'", "its counts multiply to more than"),
        ("--recompute mlp.input", "mlp.input is an input of a segment"),
        ("--recompute mlp.up --pin remat=none", "cannot recompute mlp.up under the pin remat=none"),
        ("--keep mlp.up --pin remat=full", "cannot keep mlp.up under the pin remat=full"),
        ("--swap mlp.up --pin swap=none", "cannot swap mlp.up under the pin swap=none"),
        ("--keep mlp.up --pin swap=all", "cannot keep mlp.up under the pin swap=all"),
    ],
)
def test_refused_patterns(flags: str, words: str) -> None:
    write_config("gpt2")
    assert words in refusal(f"oslo plan {SMALL} {flags}")


def test_a_policy_file_is_read_for_the_device() -> None:
    write_config("llama")
    flags = f"model --seq 32 --policy {ROOT}/docs/examples/policy.json"
    on_h100 = plan(f"{flags} --cluster h100:2 --keep mlp.up")
    assert on_h100["layout"]["tp"] == 2
    assert on_h100["policies"]["keep"][0] == "mlp.up"
    assert on_h100["policies"]["recompute"] == [".*"]
    assert plan(f"{flags} --cluster h100:2 --pin tp=1,sp=0")["layout"]["tp"] == 1
    assert plan(f"{flags} --cluster a100-40g:1")["policies"]["swap"]
    assert plan(f"{flags} --cluster local:1")["policies"]["swap"] == []


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"version": 2}, "'version' is 2, wanted 1"),
        ({"policies": [{"device": "b200"}]}, "go by h100, sm_90, cuda; its entries are for b200"),
        ({"policies": [{"device": ".*", "kepe": []}]}, "key 'kepe'; did you mean 'keep'?"),
        ({"policies": [{"device": ".*", "keep": "a"}]}, "wanted a list of patterns"),
        ({"policies": [{"device": ".*"}, {"device": "x", "pins": {"tq": 2}}]}, "entry 2: unknown"),
        ({"policies": [{}]}, "'device' is missing"),
    ],
)
def test_refused_policy_files(changes: dict[str, Any], words: str) -> None:
    write_config("gpt2")
    Path("policy.json").write_text(json.dumps({"version": 1} | changes), encoding="utf-8-sig")
    assert words in refusal(f"oslo plan {SMALL} --policy policy.json")


def test_a_plan_keeps_its_policies() -> None:
    write_config("llama")
    policies = "--swap mlp.gate --recompute 'attention.*_proj'"
    run(f"oslo build model --seq 32 --cluster local:1 {policies} --json plan.json -o first")
    run("oslo build model --seq 32 --plan plan.json --json again.json -o second")
    for key in ("policies", "activations", "placements", "stages"):
        assert read_json("again.json")[key] == read_json("plan.json")[key]
    assert "--plan fixes" in refusal("oslo build model --plan plan.json --keep a -o b", WRONG_USAGE)


def test_policies_are_part_of_the_cache_key() -> None:
    save_random_model("gpt2")
    file, _ = save_data(Training())
    for policy in ("keep", "swap"):
        entry = {"device": ".*", policy: ["mlp.up"]}
        Path("policy.json").write_text(json.dumps({"version": 1, "policies": [entry]}))
        for flags in ("--policy policy.json", f"--{policy} mlp.up"):
            fit = f"--data {file} --steps 1 --overwrite"
            run(f"oslo train model {fit} --cluster local:1 {flags} --json p.json")
            assert read_json("p.json")["policies"][policy] == ["mlp.up"]


@pytest.mark.parametrize(
    ("family", "layout"), [("gpt2", "2:tp=2,sp=1"), ("llama", "2:pp=2,microbatch=2")]
)
def test_policies_change_no_result(family: str, layout: str) -> None:
    save_random_model(family)
    assert_same_training_by_plan(
        Training(layout),
        "--keep attention.k_proj --swap 'mlp.(up|input)|head.logits' --recompute 'attention.*'",
    )


PIECES = {
    "gpt2 by samples": (Training(batch=8, rows=16), 4),
    "llama one sample, uneven": (Training("1:microbatch=1", inputs=("labels",), length=23), 5),
    "gpt2 padded vocabulary, sp": (Training("3:tp=3,sp=1", inputs=("labels",)), 4),
    "llama padded batch": (Training("4:dp=2,tp=2,sp=0,microbatch=2", batch=5, rows=10), 3),
    "llama zero 3": (Training("2:dp=2,zero=3,microbatch=1"), 4),
    "gpt2 zero-bubble, swapped": (Training("2:pp=2,schedule=zero-bubble,microbatch=2,swap=all"), 4),
    "llama f16": (Training("2:tp=2,sp=0", dtype="f16"), 3),
    "gpt2 pipeline in bf16": (Training("2:pp=2,microbatch=2", dtype="bf16"), 4),
}


@pytest.mark.parametrize("case", PIECES)
def test_a_head_in_pieces_trains_alike(case: str) -> None:
    training, pieces = PIECES[case]
    save_random_model(case.split(maxsplit=1)[0])
    assert_same_training_by_plan(training, pieces=pieces)


def test_any_loss_can_be_cut() -> None:
    rows = np.random.default_rng(0).normal(size=(2, 16, 48)).astype(np.float32)
    save_file({"noisy": rows[0], "clean": rows[1]}, "data.safetensors")
    model = f"{ROOT}/docs/examples/skip.mlir"
    edited = plan(f"{model} --cluster local:1 --pin microbatch=16 --optimizer sgd")
    losses = []
    for pieces in (1, 3):
        edited["placements"][-1]["pieces"] = pieces
        Path("plan.json").write_text(json.dumps(edited))
        fit = "--data data.safetensors --steps 3 --lr 1 --overwrite"
        run(f"oslo train {model} --plan plan.json {fit}")
        losses.append(read_log("loss") + read_log("grad_norm"))
    assert losses[1] == pytest.approx(losses[0], rel=2e-5)


def test_the_head_is_cut_when_its_logits_are_the_peak() -> None:
    flags = "gpt2 --set n_layer=1 --batch 16 --seq 1024 --cluster h100:1 --pin microbatch=16"
    whole = plan(flags)
    assert whole["placements"][-1]["pieces"] == 1
    logits = 16 * 1024 * 50304 * 2
    cut = plan(f"{flags} --memory {whole['peak_bytes'] - logits // 2}")
    assert cut["placements"][-1]["pieces"] > 2
    assert cut["step_seconds"] < 1.1 * whole["step_seconds"]
