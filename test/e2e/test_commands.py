"""Plans, planned binaries and the cache."""

import os
import re
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from product import (
    FAILED,
    assert_pins_hold,
    command_line,
    read_json,
    read_log,
    refusal,
    run,
    write_config,
    write_tokens,
)
from standins import needs_cuda_toolkit


def read_plan(path: str) -> dict:
    """Without the command that made it."""
    plan = read_json(path)
    del plan["source"]["command"]
    return plan


@pytest.fixture(autouse=True)
def _model_and_data() -> None:
    write_config("gpt2")
    write_tokens()


def test_import_plan_build_and_fit_equal_train() -> None:
    layout = "--cluster local:2 --pin pp=2,microbatch=2"
    run("oslo import model --data data.npy -o model.mlir")
    run(f"oslo plan model.mlir {layout} --json plan.json")
    run("oslo build model.mlir --plan plan.json -o trainer")
    run("./trainer fit --data data.npy --out by-steps")
    run(f"oslo train model --data data.npy {layout}")
    assert read_log("loss", "by-steps") == read_log("loss")
    # A stored plan is built with no search.
    searched = read_plan("plan.json")
    assert read_json("by-steps/plan.json") == searched | {"candidates": 0, "runners_up": []}
    assert 0 < max(read_log("peak_bytes")) <= read_json("plan.json")["peak_bytes"]


def test_the_logged_peak_is_that_of_the_fullest_rank() -> None:
    # The logits make the last stage larger than the first.
    write_config("gpt2", vocab_size=20000)
    pins = "pp=2,microbatch=8,schedule=1f1b"
    run(f"oslo train model --data data.npy --cluster local:2 --pin {pins} --steps 1")
    plan = read_json("run/plan.json")
    first, last = (stage["peak_bytes"] for stage in plan["stages"])
    assert first < read_log("peak_bytes")[0] <= last


def test_a_batch_without_labels_has_no_gradient() -> None:
    tokens = np.load("data.npy")
    save_file({"input_ids": tokens, "labels": np.full_like(tokens, -100)}, "data.safetensors")
    run("oslo train model --data data.safetensors --cluster local:1 --steps 1")
    assert read_log("loss") == read_log("grad_norm") == [0]


def test_a_tight_budget_is_met() -> None:
    shape = "--data data.npy --cluster local:1 --pin microbatch=8"
    run(f"oslo plan model {shape} --json roomy.json")
    budget = read_json("roomy.json")["peak_bytes"] * 9 // 10
    run(f"oslo train model {shape} --memory {budget}")
    assert_pins_hold("1:microbatch=8")
    assert max(read_log("peak_bytes")) <= budget


def test_the_saved_config_has_the_overrides() -> None:
    write_config("llama", torch_dtype="bfloat16")
    run("oslo train model --data data.npy --set num_hidden_layers=1")
    saved = read_json("run/config.json")
    assert saved["num_hidden_layers"] == 1
    assert saved["dtype"] == saved["torch_dtype"] == "float32"


def test_the_cache_holds_one_binary_for_each_program() -> None:
    def train(flags: str) -> dict[Path, int]:
        run(f"oslo train model --data data.npy --steps 1 --overwrite {flags}")
        return {file: file.stat().st_mtime_ns for file in Path("cache").glob("*-*")}

    first = train("")
    assert len(first) == 1
    assert train("--lr 0.1 --seed 1") == first
    assert train("--importer native --json plan.json") == first
    assert read_json("plan.json")["source"]["flags"] == ["--importer=native"]
    os.truncate(next(iter(first)), 1000)
    assert train("").keys() == first.keys(), "a damaged binary should be rebuilt"
    assert len(train("--optimizer sgd")) == 2


@pytest.mark.parametrize(("cluster", "dtype"), [("local:2", "f32"), ("h100:8", "bf16")])
def test_the_default_type_follows_the_cluster(cluster: str, dtype: str) -> None:
    run(f"oslo plan model --cluster {cluster} --json default.json")
    run(f"oslo plan model --cluster {cluster} --dtype {dtype} --json given.json")
    assert read_plan("default.json") == read_plan("given.json")


def test_routines_do_not_grow_with_layers() -> None:
    def count_routines(layers: int) -> int:
        run(f"oslo import model --set n_layer={layers} -o model.mlir")
        pins = "dp=2,tp=2,sp=1,pp=2,microbatch=1,schedule=1f1b,remat=full,swap=none"
        program = run(
            "oslo-opt model.mlir --oslo-segment --oslo-autodiff"
            f" '--oslo-plan=cluster=local:8 pin={pins}'"
            " --oslo-partition --oslo-split --oslo-fuse --oslo-schedule"
        )
        return len(re.findall(r"^\s*exec\.routine ", program.stdout, re.MULTILINE))

    assert count_routines(12) == count_routines(96) > 0


def list_descendants(process: int) -> list[int]:
    children = Path(f"/proc/{process}/task/{process}/children").read_text().split()
    return [found for child in map(int, children) for found in (child, *list_descendants(child))]


def test_a_failed_rank_stops_all() -> None:
    line = "oslo train model --data data.npy --cluster local:3 --steps 10000000"
    with subprocess.Popen(
        command_line(line), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as launcher:
        try:
            assert launcher.stdout
            assert any(printed.startswith("step 2/") for printed in launcher.stdout)
            processes = list_descendants(launcher.pid)
            assert len(processes) >= 3
            os.kill(processes[-1], signal.SIGKILL)
            _, message = launcher.communicate(timeout=120)
        finally:
            launcher.kill()
    assert launcher.returncode == FAILED
    assert message.count("\n") == 1, message
    assert "killed by signal 9" in message
    assert not any(Path(f"/proc/{process}").exists() for process in processes)


@needs_cuda_toolkit
def test_a_cuda_binary_says_that_it_needs_a_gpu(monkeypatch: pytest.MonkeyPatch) -> None:
    run("oslo build gpt2 --cluster h100:8 --batch 64 -o trainer")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "GPU" in refusal("./trainer fit --data data.npy")
