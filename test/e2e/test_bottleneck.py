"""The sentences on what limits a plan, and on the levers that bear on it."""

import json

import pytest

from product import NO_PLAN_FITS, ROOT, run

MODEL = "llama3-8b --set num_hidden_layers=8 --set vocab_size=8192 --seq 4096"


def find_bottleneck(flags: str, status: int = 0) -> str:
    return json.loads(run(f"oslo plan {flags} --json -", status).stdout)["summary"]["bottleneck"]


@pytest.mark.parametrize(
    ("flags", "finding", "lever"),
    [
        ("h100:1 --batch 8", "Compute takes", "more or faster devices"),
        ("h100:8 --batch 2 --pin dp=8,zero=1", "the batch of 2 is padded", "--batch of 8"),
        ("a100-40g:64 --batch 64 --pin dp=64,zero=1", "data-parallel traffic", "larger --batch"),
        ("h100:1 --batch 8 --pin remat=full", "recomputation", "The pin remat=full"),
        ("h100:1 --batch 8 --recompute '.*'", "recomputation", "The policy --recompute"),
        ("h100:1 --batch 8 --pin swap=all", "waiting for the host", "The pin swap=all"),
        ("h100:1 --batch 8 --memory 45GiB --pin microbatch=8,swap=none", "recomp", "price of"),
        ("h100:16 --batch 8 --pin tp=16,sp=1", "tensor-parallel", "16 crosses nodes of 8 devices;"),
        ("h100:16 --batch 16 --pin tp=8,dp=2,order=tp/dp", "tensor-parallel", "with tp last"),
        ("h100:16 --batch 16 --pin tp=8,dp=2,order=dp/tp", "tensor-parallel", "A smaller tp"),
        ("h100:4 --batch 2 --pin pp=4,chunks=1", "only 2 micro-batches; a larger", "more chunks"),
        ("h100:4 --batch 4 --pin pp=4,chunks=1,microbatch=4", "bubbles", "a smaller micro-batch"),
    ],
)
def test_it_follows_the_plan(flags, finding, lever) -> None:
    words = find_bottleneck(f"{MODEL} --cluster {flags}")
    assert finding in words
    assert lever in words


def test_memory_is_blamed_if_nothing_fits() -> None:
    flags = "--cluster h100:1 --batch 1 --memory 8GiB --pin swap=none"
    words = find_bottleneck(f"{MODEL} {flags}", NO_PLAN_FITS)
    assert words.startswith("Memory: weights")
    assert "--lora" in words


def test_a_pin_is_blamed_however_full_the_device_is() -> None:
    flags = f"{MODEL} --cluster h100:1 --batch 8 --pin remat=full,microbatch=8,swap=none"
    peak = json.loads(run(f"oslo plan {flags} --json -").stdout)["peak_bytes"]
    assert "The pin remat=full" in find_bottleneck(f"{flags} --memory {peak}")


def test_slow_kernels_do_not_hide_traffic() -> None:
    pins = "tp=4,tp_mode=2d,cp=2"
    words = find_bottleneck(f"gpt2 --cluster h100:8 --batch 8 --seq 1024 --pin {pins}")
    assert "a smaller tp or cp" in words
    assert "most goes to tensor-parallel traffic" in words


def test_chunks_are_not_advised_without_calls_to_make_them_of() -> None:
    words = find_bottleneck(f"{ROOT}/docs/examples/skip.mlir --cluster local:5 --pin pp=5")
    assert "fewer stages" in words
    assert "chunks" not in words


def test_what_a_policy_recomputes_is_not_counted_as_compute() -> None:
    line = f"oslo plan {MODEL} --cluster h100:1 --batch 8 --pin microbatch=8,swap=none --json -"
    plain = json.loads(run(line).stdout)["time"]
    forced = json.loads(run(f"{line} --recompute '.*'").stdout)["time"]
    assert plain["recompute"] == 0
    assert forced["compute"] == pytest.approx(plain["compute"], rel=0.02)
    assert forced["recompute"] > plain["compute"] / 5
