"""Under any plan, and poisoned, the forward-only programs give what they give on one rank."""

import json
import re
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import drawn_models
from drawn_models import DATA
from product import (
    DROPOUT,
    NO_PLAN_FITS,
    ROOT,
    cluster_flags,
    read_json,
    read_log,
    refusal,
    run,
    write_config,
    write_tokens,
)
from standins import use_standins

# The last batch is short.
BATCH, ROWS = 6, 8
Results = tuple[dict[str, float], dict[str, Any]]


def infer(evaluate: str, predict: str, flags: str) -> Results:
    run(f"{evaluate} {flags} --out metrics.json --overwrite")
    run(f"{predict} {flags} --out out.safetensors --overwrite --outputs all")
    return read_json("metrics.json")["metrics"], load_file("out.safetensors")


def infer_with(binary: str, flags: str) -> Results:
    return infer(f"{binary} evaluate", f"{binary} predict", flags)


def assert_same(found: Results, wanted: Results) -> None:
    assert found[0] == pytest.approx(wanted[0], rel=1e-4)
    assert found[1].keys() == wanted[1].keys()
    for name, output in wanted[1].items():
        np.testing.assert_allclose(found[1][name], output, rtol=1e-4, atol=1e-5, err_msg=name)


def write_gpt2() -> str:
    write_config("gpt2", n_layer=2, initializer_range=0.1, **DROPOUT)
    # No number of pieces that a plan below asks for divides it.
    write_tokens(ROWS, length=11)
    return "model --dtype f32 --data data.npy"


def write_mixtral() -> str:
    flags = drawn_models.draw_mixtral(Random(1), 2, BATCH, ROWS).flags
    return f"{flags} --balance-loss 0.1 --data {DATA}"


def write_drawn(draw: Any) -> str:
    """The terms of its loss become its output."""
    flags = draw(Random(1), 6, BATCH, ROWS).flags
    path = Path(flags.split()[0])
    output = r'oslo.output "terms" \1\n\g<0>'
    path.write_text(re.sub(r"oslo\.loss (.*)", output, path.read_text()))
    return f"{flags} --data {DATA}"


# The model, the layout, the device, and what is changed in every placement and in the last.
CASES = {
    "v, offload, pieces": (
        write_gpt2,
        "4:pp=2,dp=2,zero=3,schedule=v,microbatch=1",
        "local",
        {"offload": "weights", "swap": True},
        {"pieces": 4},
    ),
    "grid": (write_gpt2, "4:tp=4,tp_mode=2d", "local", {}, {}),
    "cuda": (write_gpt2, "2:dp=2,zero=1,microbatch=2", "h100", {}, {"pieces": 3}),
    "experts, tally": (write_mixtral, "4:pp=2,dp=2,ep=2,microbatch=1", "local", {}, {}),
    "tiles": (lambda: write_drawn(drawn_models.draw_images), "3:w=3", "local", {}, {}),
    "skips": (
        lambda: write_drawn(drawn_models.draw_graph),
        "3:pp=3,schedule=zero-bubble,microbatch=2",
        "local",
        {"swap": True},
        {},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_plans(case: str, monkeypatch: pytest.MonkeyPatch) -> None:
    write_model, layout, device, each, last = CASES[case]
    if device != "local":
        use_standins(monkeypatch)
    model = write_model()
    data = model[model.index("--data") :]
    shape = model if "--batch" in model or ".mlir" in model else f"{model} --batch {BATCH}"
    run(f"oslo plan {shape} {cluster_flags(layout, device)} --json plan.json")
    plan = read_json("plan.json")
    plan["placements"] = [placement | each for placement in plan["placements"]]
    plan["placements"][-1] |= last
    Path("plan.json").write_text(json.dumps(plan))
    run(f"oslo build {shape} --plan plan.json --poison -o trainer")
    run(f"oslo build {shape} --cluster local:1 -o one-rank")
    assert_same(infer_with("./trainer", data), infer_with("./one-rank", data))


def test_modes_and_early_outputs() -> None:
    """Against numpy, after steps that have moved the running mean; and with the plan's peak."""
    generator = np.random.default_rng(0)
    x, y = generator.normal(size=(11, 16)).astype(np.float32), generator.integers(12, size=11)
    save_file({"x": x, "y": y}, DATA)
    model = ROOT / "test/passes/forward/Inputs/normed.mlir"
    run(f"oslo build {model} --cluster local:3 --pin pp=3,microbatch=2 --poison -o trainer")
    run(f"./trainer fit --data {DATA} --steps 3 --val-data {DATA} --eval-every 1")
    assert max(read_log("peak_bytes")) == read_json("run/plan.json")["peak_bytes"]

    weights = load_file("run/model.safetensors")
    assert weights["second.running"].any()
    hidden = x @ weights["first.weight"]
    centred = hidden @ weights["second.weight"] - weights["second.running"]
    logits = centred @ weights["head.weight"]
    terms = np.log(np.exp(logits).sum(1)) - logits[np.arange(len(y)), y]
    wanted = (
        {"loss": terms.mean(), "accuracy": (logits.argmax(1) == y).mean()},
        {"hidden": hidden.reshape(-1, 4, 4), "logits": logits},
    )
    assert_same(infer_with("./trainer", f"--data {DATA} --weights run"), wanted)


def test_too_large_to_train() -> None:
    """The budget holds neither the optimizer's state nor a micro-batch's logits."""
    write_config("gpt2", vocab_size=2000, initializer_range=0.1)
    write_tokens(ROWS, length=40)
    model = f"model --data data.npy --batch {BATCH} --cluster local:1"
    tight = f"{model} --pin microbatch={BATCH},swap=none --memory 1600KiB"
    assert "no plan fits" in refusal(f"oslo build {tight} -o trainer", NO_PLAN_FITS)
    run(f"oslo build {model} -o trainer")
    wanted = infer_with("./trainer", "--data data.npy")
    assert_same(infer("oslo evaluate", "oslo predict", tight), wanted)
