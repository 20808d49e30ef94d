"""The order of the mesh's axes on the devices, and the memory that its links take."""

import itertools
import json
from collections import defaultdict
from pathlib import Path

import pytest

from checkpoints import assert_same_checkpoint
from product import DROPOUT, read_json, read_log, refusal, run, write_config, write_tokens
from standins import use_standins

MODEL = "model --data data.npy --batch 4"
FIT = "--data data.npy --lr 1e-3 --save-every 1"


@pytest.fixture(autouse=True)
def _model():
    write_config("gpt2", n_layer=1, n_embd=16, **DROPOUT)
    write_tokens(rows=8, length=6)


def assert_same_run(out, other):
    for key in ("loss", "grad_norm"):
        assert read_log(key, out) == read_log(key, other)
    weights, wanted = (Path(run, "model.safetensors").read_bytes() for run in (out, other))
    assert weights == wanted
    assert_same_checkpoint(out, other)


def test_another_order_changes_no_bit_on_cpu_ranks():
    train = f"oslo train {MODEL} {FIT} --cluster local:4 --pin pp=2,dp=2,zero=1,microbatch=1"
    run(f"{train} --steps 2 --out usual")
    # Each order goes on from the other's checkpoint.
    run(f"{train},order=dp/pp --steps 1")
    assert read_json("run/plan.json")["layout"]["order"] == "dp/pp"
    run(f"{train} --steps 2 --resume")
    assert_same_run("run", "usual")


def train_on_standins(monkeypatch, flags, out="run"):
    """Gives each communicator's GPUs, in the order of its ranks, and whether it is for tensors."""
    use_standins(monkeypatch)
    log = Path(f"{out}.communicators").resolve()
    monkeypatch.setenv("OSLO_STANDIN_COMMUNICATORS", str(log))
    run(f"oslo train {MODEL} {FIT} --steps 1 {flags} --out {out} --overwrite")
    members = defaultdict(dict)
    for name, rank, gpu, is_wide in map(str.split, log.read_text().splitlines()):
        members[name, is_wide == "1"][int(rank)] = int(gpu)
    return sorted(
        ([gpus[rank] for rank in sorted(gpus)], is_wide) for (_, is_wide), gpus in members.items()
    )


def list_planned_communicators(plan):
    """As `train_on_standins` gives them."""
    order = plan["layout"]["order"].split("/")
    places = itertools.product(*(range(plan["layout"][axis]) for axis in order))
    gpus = [dict(zip(order, place, strict=True)) for place in places]
    groups = defaultdict(list)
    for gpu in sorted(gpus, key=lambda gpu: [gpu.get(axis) for axis in ("pp", "dp", "cp", "tp")]):
        for one in plan["stages"][gpu.get("pp", 0)]["reserve"]["communicators"]:
            fixed = [(axis, gpu[axis]) for axis in order if axis not in one["axes"]]
            key = one["ranks"], one["carries_tensors"], str(one.get("stages")), *fixed
            groups[key].append(gpus.index(gpu))
    assert all(len(members) == ranks for (ranks, *_), members in groups.items())
    return sorted((members, key[1]) for key, members in groups.items())


def test_another_order_moves_ranks_to_other_gpus(monkeypatch):
    flags = "--cluster h100:4 --pin dp=2,tp=2,sp=1,zero=1"
    usual = train_on_standins(monkeypatch, flags, "usual")
    assert ([0, 1, 2, 3], False) in usual
    plan = read_json("usual/plan.json")
    assert plan["layout"]["order"] == "dp/tp"
    plan["layout"]["order"] = "tp/dp"
    Path("edited.json").write_text(json.dumps(plan))
    moved = train_on_standins(monkeypatch, "--plan edited.json")
    assert ([0, 2, 1, 3], False) in moved
    assert moved == list_planned_communicators(read_json("run/plan.json"))
    assert_same_run("run", "usual")


def test_the_reserve_lists_the_communicators_that_ranks_make(monkeypatch):
    """GPT-2 ties its embedding to its head, so the stages at the ends have one more."""
    made = train_on_standins(monkeypatch, "--cluster h100:6 --pin pp=3,cp=2,order=cp/pp")
    plan = read_json("run/plan.json")
    assert made == list_planned_communicators(plan)
    assert [len(stage["reserve"]["communicators"]) for stage in plan["stages"]] == [3, 2, 3]
    for stage in plan["stages"]:
        reserve = stage["reserve"]
        nccl = sum(one["bytes"] for one in reserve["communicators"])
        assert reserve["context"] + reserve["workspace"] + nccl == stage["memory"]["reserve"]


def test_the_order_decides_which_axis_gets_the_fast_links():
    plan = "oslo plan gpt2 --cluster h100:64 --batch 64 --pin dp=8,tp=8,sp=0,zero=0,microbatch=8"
    report = run(f"{plan},order=dp/tp --full --json inner.json").stdout
    assert "tp within a node, dp across nodes" in " ".join(report.split())
    assert "NCCL, 64 ranks over dp, tp" in report
    outer = run(f"{plan},order=tp/dp --json outer.json").stdout
    assert "dp within a node, tp across nodes" in " ".join(outer.split())
    inner, outer = (read_json(name)["time"] for name in ("inner.json", "outer.json"))
    assert outer["tensor_parallel"] > 3 * inner["tensor_parallel"]
    assert "pin order=dp/dp names dp twice" in refusal(f"{plan},order=dp/dp")
