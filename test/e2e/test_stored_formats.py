"""What users stored with any release opens, and means the same."""

import shutil
from pathlib import Path

import pytest
from safetensors.numpy import load_file

from product import ROOT, read_json, read_log, run


@pytest.fixture(autouse=True, params=sorted(ROOT.glob("test/formats/*/")), ids=lambda f: f.name)
def _release(request: pytest.FixtureRequest) -> None:
    shutil.copytree(request.param, Path.cwd(), dirs_exist_ok=True)


def assert_stored_losses(out: str) -> None:
    assert read_log("loss", out) == pytest.approx(read_json("losses.json"), rel=1e-5)


def test_model_config_and_policy() -> None:
    run("oslo train --config config.json --out new")
    assert_stored_losses("new")
    plan = read_json("new/plan.json")
    assert (plan["layout"]["dp"], plan["layout"]["zero"]) == (2, 1)
    assert plan["policies"] == read_json("plan.json")["policies"]


def test_cluster() -> None:
    run("oslo plan model.mlir --cluster cluster.json --json new.json")
    cluster = read_json("new.json")["cluster"]
    assert (cluster["name"], cluster["inter_node"]["bandwidth"]) == ("stored", 12.5e9)


def test_plan() -> None:
    assert "stored" in run("oslo report plan.json --html plan.html").stdout
    run(
        "oslo train model.mlir --plan plan.json --data data.safetensors --steps 4 --lr .1 --out new"
    )
    assert_stored_losses("new")
    for key in ("layout", "placements"):
        assert read_json("new/plan.json")[key] == read_json("plan.json")[key]


@pytest.mark.parametrize("flags", ["--cluster local:2 --policy policy.json", "--cluster local:1"])
def test_checkpoint_resumes(flags: str) -> None:
    run(f"oslo train model.mlir {flags} --data data.safetensors --steps 4 --lr .1 --resume")
    assert_stored_losses("run")


def test_checkpoint_exports() -> None:
    run("oslo export run/checkpoints/step-00000002 -o merged")
    stored, merged = load_file("run/model.safetensors"), load_file("merged/model.safetensors")
    assert {name: merged[name].tolist() for name in merged} == {
        name: stored[name].tolist() for name in stored
    }
