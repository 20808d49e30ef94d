"""Budgets on the device and on the host, and what the planner says when nothing fits."""

import json
import re
from pathlib import Path
from typing import Any

import pytest

from product import NO_PLAN_FITS, read_json, read_log, refusal, run, write_config, write_tokens


@pytest.fixture(autouse=True)
def _model() -> None:
    write_config("llama", num_hidden_layers=12)


def plan(flags: str, status: int = 0) -> Any:
    run(f"oslo plan model {flags} --json plan.json", status)
    return read_json("plan.json")


def test_a_tight_budget_is_spent() -> None:
    flags = "--batch 16 --pin microbatch=16,swap=none"
    ample = plan(flags)
    seconds = ample["step_seconds"]
    for share in (0.7, 0.5, 0.35):
        budget = int(share * ample["peak_bytes"])
        tight = plan(f"{flags} --memory {budget}")
        assert 0.95 * budget <= tight["peak_bytes"] <= budget
        assert tight["step_seconds"] > seconds
        seconds = tight["step_seconds"]


def test_full_recomputation_keeps_one_tensor_a_layer() -> None:
    def activations(layers: int) -> int:
        found = plan(f"--set num_hidden_layers={layers} --seq 32 --pin microbatch=8,remat=full")
        return int(found["stages"][0]["memory"]["activations"])

    tensor = 8 * 32 * 48 * 4
    assert activations(16) - activations(8) == pytest.approx(8 * tensor, rel=0.05)


def test_state_of_four_times_the_device_trains_with_no_pins() -> None:
    write_tokens()
    train = "oslo train model --data data.npy --steps 3 --lr 0.01"
    run(f"{train} --out ample")
    state = 16 * read_json("ample/plan.json")["model"]["parameters"]
    run(f"{train} --out tight --memory {state // 4}")
    assert read_json("tight/plan.json")["host_bytes"] > state * 3 // 4
    assert max(read_log("peak_bytes", "tight")) <= state // 4
    assert read_log("loss", "tight") == pytest.approx(read_log("loss", "ample"), rel=1e-5)


def test_the_host_is_named_when_it_is_short() -> None:
    flags = "--pin swap=all --host-memory"
    message = refusal(f"oslo plan model {flags} 1KiB --json plan.json", NO_PLAN_FITS)
    assert "no plan fits in 1 KiB on the host" in message
    short = read_json("plan.json")
    assert short["fits"] is False
    assert short["host_budget_bytes"] == 1024
    assert "least_budget_bytes" not in short

    least = short["least_host_budget_bytes"]
    assert plan(f"{flags} {least}")["host_bytes"] == least
    run("oslo build model --plan plan.json --json again.json -o trainer")
    assert read_json("again.json")["host_budget_bytes"] == least


def least_budget(model: str, flags: str) -> int:
    run(f"oslo plan {model} {flags} --memory 1 --json plan.json", NO_PLAN_FITS)
    return int(read_json("plan.json")["least_budget_bytes"])


def test_calls_that_share_a_weight_may_offload() -> None:
    lines = [
        "!t = tensor<8x32xf32>",
        "!w = tensor<32x32xf32>",
        "!g = tensor<32xf32>",
        "oslo.model @gain version 1 {",
        '%h0 = oslo.input "x" : !t',
        '%g = oslo.parameter "gain" normal(1.0, 0.0) : !g',
    ]
    for i in range(16):
        lines += [
            f'%w{i} = oslo.parameter "w{i}" normal(0.0, 0.2) : !w',
            f'%m{i} = oslo.contract "bi,io->bo" %h{i}, %w{i} : (!t, !w) -> !t',
            f'%s{i} = oslo.map "bo,o->bo" arith.mulf(%m{i}, %g) : (!t, !g) -> !t',
            f'%h{i + 1} = oslo.map "bo->bo" math.tanh(%s{i}) : (!t) -> !t',
        ]
    Path("gain.mlir").write_text("\n".join([*lines, "oslo.loss %h16 : !t", "}"]))
    run("oslo plan gain.mlir --cluster local:1 --memory 128KiB --json plan.json")
    # Not all of the state has to go, as it would under a pin.
    assert 0 < read_json("plan.json")["host_bytes"] < 16 * 32 * 32 * 14


def test_no_pin_needs_less_than_the_least_budget() -> None:
    tied = "gpt2 --seq 128 --set n_layer=2 --batch 4 --cluster local:1"
    least = least_budget(tied, "")
    for pins in ("swap=all", "swap=optimizer", "swap=state,remat=full"):
        assert least <= least_budget(tied, f"--pin {pins}")
    run(f"oslo plan {tied} --memory {least}")


def test_the_least_budget_is_that_of_the_leanest_schedule() -> None:
    write_config("gpt2", n_layer=3)
    flags = "--seq 20 --cluster local:4 --host-memory 800000 --swap '.*' --pin pp=2,remat=selective"
    least = least_budget("model", flags)
    for schedule in ("1f1b", "interleaved", "v"):
        assert least <= least_budget("model", f"{flags},schedule={schedule}")


def test_a_stored_plan_speaks_for_itself_alone() -> None:
    stored = plan("")
    Path("plan.json").write_text(json.dumps(stored | {"budget_bytes": 1024}))
    message = refusal("oslo build model --plan plan.json -o trainer", NO_PLAN_FITS)
    assert "the plan does not fit in 1 KiB a device; it needs" in message


def test_advice_drops_the_policy_that_is_in_the_way() -> None:
    flags = "--cluster local:1 --pin microbatch=8 --recompute mlp.norm"
    budget = least_budget("model", flags)
    advice = plan(f"{flags} --keep '.*' --memory {budget}", NO_PLAN_FITS)["advice"]
    assert [words for words in advice if "drop" in words] == ["drop --keep '.*'"]
    assert "drop --swap '.*'" in plan("--swap '.*' --host-memory 1KiB", NO_PLAN_FITS)["advice"]


def test_the_peak_is_explained() -> None:
    short = plan("--pin microbatch=8,remat=none,swap=none --memory 1MiB", NO_PLAN_FITS)
    sizes = [tensors["bytes"] for tensors in short["peak_tensors"]]
    assert sizes == sorted(sizes, reverse=True)
    assert 0.8 * short["peak_bytes"] <= sum(sizes) <= short["peak_bytes"]
    named = {tensors["name"]: tensors for tensors in short["peak_tensors"]}
    assert named["attention.q_proj"] == {
        "name": "attention.q_proj",
        "kind": "activations",
        "count": 12,
        "bytes": 12 * 8 * 40 * 48 * 4,
        "shape": [8, 40, 2, 2, 12],
        "type": "f32",
    }
    assert sum(short["stages"][0]["memory"].values()) == short["peak_bytes"]


def test_each_piece_of_advice_makes_a_plan_fit() -> None:
    pins = {"microbatch": "8", "remat": "none", "swap": "none"}

    def flags(**changes: str) -> str:
        return "--pin " + ",".join(f"{key}={value}" for key, value in (pins | changes).items())

    budget = f"--memory {int(0.7 * plan(flags())['peak_bytes'])}"
    follow = {
        r"raise --memory to (\S+) (\S+)": lambda m: f"{flags()} --memory {m[1]}{m[2]}",
        r"pin microbatch=(\d+)": lambda m: f"{flags(microbatch=m[1])} {budget}",
        r"drop the pin on (remat|swap)": lambda m: f"{flags(**{m[1]: 'auto'})} {budget}",
        r"use (\d+) devices": lambda m: f"{flags()} {budget} --cluster local:{m[1]}",
    }
    advice = plan(f"{flags()} {budget}", NO_PLAN_FITS)["advice"]
    for pattern, change in follow.items():
        matches = [match for words in advice if (match := re.fullmatch(pattern, words))]
        assert matches, (pattern, advice)
        assert all(plan(change(match))["fits"] for match in matches)


def test_a_pin_that_keeps_one_long_sample_whole_is_named() -> None:
    write_config("llama", num_hidden_layers=1, max_position_embeddings=2048)
    flags = "--batch 1 --seq 2048 --cluster local:2 --pin tp=1,pp=1,remat=none,swap=none"
    flags = f"--memory {plan(f'{flags},cp=2')['peak_bytes']} {flags}"
    assert plan(flags)["layout"]["cp"] == 2
    assert "drop the pin on cp" in plan(f"{flags},cp=1", NO_PLAN_FITS)["advice"]


def test_a_smaller_batch_is_advised_where_it_helps() -> None:
    flags = "--pin schedule=gpipe,remat=none,swap=none"
    budget = int(0.5 * plan(f"{flags} --batch 32")["peak_bytes"])
    flags += f" --memory {budget}"
    advice = plan(f"{flags} --batch 32", NO_PLAN_FITS)["advice"]
    [batch] = [int(words.split()[-1]) for words in advice if words.startswith("use --batch")]
    assert plan(f"{flags} --batch {batch}")["fits"]
    assert not plan(f"{flags} --batch {2 * batch}", NO_PLAN_FITS)["fits"]


def test_a_cut_may_name_a_weight_that_is_stacked_with_another() -> None:
    write_config("llama")
    found = plan("--cluster local:2 --pin chunks=1 --cut model.layers.0.mlp.up_proj.weight")
    assert [placement["stage"] for placement in found["placements"]] == [0, 0, 1, 1, 1, 1]


def test_cuts_take_the_names_of_modules() -> None:
    write_config("gpt2")
    found = plan("--cluster local:3 --pin chunks=1 --cut transformer.h.1 --cut lm_head")
    assert [placement["stage"] for placement in found["placements"]] == [0, 0, 0, 1, 1, 2]


def test_a_budget_above_the_hardware_is_flagged(open_page) -> None:
    job = "oslo plan llama3-8b --cluster h100:1 --batch 1 --seq 512 --pin swap=none"
    assert "(that takes a larger device: it has 79 GiB)" in " ".join(
        run(job, NO_PLAN_FITS).stdout.split()
    )
    text = " ".join(run(f"{job} --memory 199.4GiB --html plan.html").stdout.split())
    assert "Fits the budget only: " in text
    assert text.endswith("of 199.4 GiB, but the device has only 79 GiB")
    headline = open_page("plan.html").locator(".headline").first.text_content()
    assert headline.endswith("of 199.4 GiB a device, but the device has only 79 GiB")

    job = "oslo plan llama3-70b --cluster h100:1 --batch 1 --seq 512"
    assert "takes a larger host" in " ".join(run(job, NO_PLAN_FITS).stdout.split())
    text = " ".join(run(f"{job} --host-memory 2TiB").stdout.split())
    assert "but the host has only 224 GiB of the " in text
