"""`fit --profile` traces what the plan says, on one clock, and trains the same bits."""

from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest

from product import (
    DROPOUT,
    FAILED,
    WRONG_USAGE,
    cluster_flags,
    read_json,
    read_log,
    refusal,
    run,
    write_config,
    write_tokens,
)
from profiles import read_profile, read_trace

FIT = "./trainer fit --data data.npy"


def build(layout: str, flags: str = "--batch 8") -> None:
    write_config("gpt2", **DROPOUT)
    write_tokens()
    run(f"oslo build model --data data.npy {flags} {cluster_flags(layout)} -o trainer")


def traced_steps(out: str = "run") -> list[str]:
    lanes = next(iter(read_profile(out).values()))
    return [piece.name for piece in lanes["compute"] if piece.kind == "step"]


def test_four_ranks() -> None:
    build("4:pp=2,dp=2,zero=1,microbatch=2,schedule=1f1b,swap=all")
    run(f"{FIT} --steps 6 --out plain")
    assert "steps 3 to 5 to run/profile.json" in run(f"{FIT} --steps 6 --profile").stdout
    assert (
        Path("run/model.safetensors").read_bytes() == Path("plain/model.safetensors").read_bytes()
    )
    assert read_log("loss") == read_log("loss", "plain")
    assert not Path("plain/profile.json").exists()
    assert not list(Path("run").glob(".*"))

    ranks = read_profile()
    assert list(ranks) == [f"stage {rank // 2}, rank {rank} (measured)" for rank in range(4)]
    first, _, last, _ = ranks.values()
    assert first.keys() == {"compute", "collectives", "transfers", "to host", "to device"}
    tasks = [
        [piece for piece in lanes["compute"] if piece.kind == "task"] for lanes in (first, last)
    ]
    assert [[task.name for task in stage] for stage in tasks] == [
        3 * ["forward 0", "forward 1", "backward 0", "backward 1"],
        3 * ["count 0", "count 1", "forward 0", "backward 0", "forward 1", "backward 1"],
    ]
    # On one clock, no stage starts on a tensor before the other has made it.
    for name, maker, taker in (("forward 1", *tasks), ("backward 0", *reversed(tasks))):
        made, taken = ([task for task in stage if task.name == name] for stage in (maker, taker))
        assert all(a.end <= b.start for a, b in zip(made, taken, strict=True))
    # Two micro-batches of 2 samples, 20 tokens and 48 features, in f32.
    assert sum(piece.args["bytes"] for piece in first["transfers"]) == 3 * 2 * (2 * 20 * 48 * 4)

    run("oslo report run/plan.json --trace predicted.json")
    for predicted, measured in zip(
        read_trace("predicted.json").values(), (first, last), strict=True
    ):
        assert predicted.keys() == measured.keys()
        for lane in predicted:
            # A transfer that sends and receives may be two slices of a prediction.
            expected, found = (
                [
                    (piece.name, piece.args.get("bytes"))
                    for piece in side[lane]
                    if piece.kind == "task" or piece.args.get("bytes")
                ]
                for side in (predicted, measured)
            )
            assert found == 3 * expected, lane

    summaries = read_json("run/run.json")["profile"]["ranks"]
    for lanes, summary in zip(ranks.values(), summaries, strict=True):
        leaves = [p for p in lanes["compute"] if p.kind in ("kernel", "wait", "host")]
        steps = [piece for piece in lanes["compute"] if piece.kind == "step"]
        assert sum(a.end != b.start for a, b in pairwise(leaves)) < len(steps)
        seconds = sum(step.end - step.start for step in steps) / 3e9
        assert sum(summary["time"].values()) == pytest.approx(seconds, abs=1e-8)
        calls = Counter(piece.name for piece in leaves)
        assert all(
            calls[row["name"]] == 3 * row["calls"]
            for row in summary["work"]
            if row["kind"] != "traffic"
        )


def test_which_steps_are_traced() -> None:
    build("1")
    for steps, wanted in ((1, [1]), (2, [2]), (4, [2, 3, 4]), (9, [3, 4, 5])):
        run(f"{FIT} --steps {steps} --profile --no-save --overwrite")
        assert traced_steps() == [f"step {step}" for step in wanted]
    run(f"{FIT} --steps 2 --no-save --overwrite")
    assert not Path("run/profile.json").exists()

    kept = f"{FIT} --no-save --save-every 5 --resume"
    run(f"{kept} --steps 5 --profile-steps 4-7")
    assert traced_steps() == ["step 4", "step 5"]
    assert "profiled nothing" in run(f"{kept} --steps 10 --profile-steps 4").stdout
    assert traced_steps() == ["step 4", "step 5"]
    run(f"{kept} --steps 20 --profile")
    assert traced_steps() == ["step 13", "step 14", "step 15"]

    assert "ends at step 3" in refusal(f"{FIT} --out new --steps 3 --profile-steps 4", WRONG_USAGE)
    for steps in ("0", "3-2", "1-21", "2-", "-2", "a", "1-2-3", "99999999999999999999"):
        assert "a range such as" in refusal(f"{FIT} --profile-steps={steps}", WRONG_USAGE)


def test_a_large_run_that_diverges() -> None:
    """Each of the 20 steps that were asked for gets its share of the size."""
    write_config("llama", num_hidden_layers=4, hidden_size=16, intermediate_size=16)
    write_tokens(length=2)
    cluster = cluster_flags("18:pp=2,dp=9,microbatch=1,schedule=gpipe,remat=full,zero=0")
    flags = "--steps 20 --profile-steps 1-20 --lr 1e30 --clip 0 --optimizer sgd"
    run(f"oslo train model --data data.npy --batch 576 {cluster} {flags}", FAILED)
    ranks = read_profile()
    assert list(ranks) == ["stage 0, rank 0 (measured)", "stage 1, rank 9 (measured)"]
    about = read_json("run/profile.json")["otherData"]
    assert about["last_step"] == read_json("run/run.json")["ended"]["step"]
    assert 0 < about["detailed_microbatches"] < about["microbatches"] == 64
    for lanes in ranks.values():
        assert sum(map(len, lanes.values())) <= 300_000 / (20 * 2) * about["last_step"]
        assert {"forward 63", "backward 63"} <= {piece.name for piece in lanes["compute"]}


def test_traffic_is_booked_as_the_simulator_books_it() -> None:
    write_config("llama", model_type="mixtral", num_local_experts=2, num_hidden_layers=1)
    write_tokens()
    cluster = cluster_flags("8:dp=2,ep=2,cp=2,tp=2,zero=3")
    run(f"oslo train model --data data.npy --batch 2 {cluster} --steps 1 --profile --no-save")
    predicted = read_json("run/plan.json")["stages"][0]
    measured = read_json("run/run.json")["profile"]["ranks"][0]
    causes = [{key for key, time in side["time"].items() if time} for side in (predicted, measured)]
    assert causes[0] - {"recompute"} == causes[1] - {"data"}
    assert causes[1] >= {f"{kind}_parallel" for kind in ("tensor", "data", "tile", "expert")}
    moved = Counter()
    for row in measured["work"]:
        if row["kind"] == "traffic":
            moved[row["name"].split()[1]] += row["bytes"]
    for row in predicted["traffic"]:
        # What routing leaves empty is in the buffer, but not in the prediction.
        bound = moved.pop(",".join(row["axes"]))
        assert row["bytes"] <= bound if row["axes"] == ["ep"] else row["bytes"] == bound
    assert not moved
