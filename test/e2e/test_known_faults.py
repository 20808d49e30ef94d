"""Faults that users of other systems have reported, each as a test that Oslo is free of it.

These reports have their tests elsewhere, in test_parity.py unless another file is named:

https://github.com/huggingface/transformers/issues/24725, a mean of means:
    "llama micro-batches", "gpt2 uneven dp"
https://github.com/pytorch/torchtitan/issues/596, each stage clips by its own norm:
    "gpt2 gpipe"
https://github.com/ROCm/TransformerEngine/pull/715, replicas count in the norm once each:
    "gpt2 tp", "gpt2 uneven tp and sp"
https://github.com/NVIDIA/Megatron-LM/issues/1446, the last norm differs between ranks:
    "llama sp"
https://github.com/bigcode-project/Megatron-LM/issues/35, one key head lacks a sum:
    "llama more ranks than key heads", test_one_key_head_over_two_ranks
https://github.com/allenai/OLMo-core/pull/828, recomputation draws new dropout masks:
    test_same_numbers.py
https://github.com/openxla/xla/issues/40034, resharding loses an all-reduce:
    test/unit/partition/ResharderTest.cpp
"""

import json
import resource
import subprocess
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from one_rank import assert_same_as_one_rank, train_on_one_rank
from product import (
    DROPOUT,
    NO_PLAN_FITS,
    ROOT,
    VOCABULARY,
    assert_pins_hold,
    cluster_flags,
    command_line,
    read_json,
    read_log,
    run,
    write_config,
    write_tokens,
)
from reference import Training, assert_same_training, save_random_model

# AdamW would hide a gradient of the wrong scale, and a first step a read of stale memory.
SGD = "--optimizer sgd"
FIT = "--steps 3 --lr 0.05 --clip 0 --overwrite"


def train(model: str, layout: str, fit_flags: str) -> None:
    run(f"oslo train {model} {cluster_flags(layout)} --poison {fit_flags}")
    assert_pins_hold(layout)


def assert_layout_changes_nothing(model: str, layout: str, data: str) -> None:
    train_on_one_rank(f"{model} {SGD} --data {data}", f"--data {data} {FIT}")
    train(f"{model} {SGD}", layout, f"--data {data} {FIT}")
    assert_same_as_one_rank()


def test_a_rank_with_only_masked_tokens_gives_no_nan() -> None:
    """https://github.com/NVIDIA/Megatron-LM/issues/1764"""
    write_config("llama")
    tokens = np.random.default_rng(0).integers(VOCABULARY, size=(8, 20))
    labels = np.full_like(tokens, -100)
    labels[0, :3] = tokens[0, :3]
    save_file({"input_ids": tokens, "labels": labels}, "data.safetensors")
    assert_layout_changes_nothing("model", "4:dp=2,tp=2,sp=1", "data.safetensors")
    assert min(read_log("grad_norm")) > 0


@pytest.mark.parametrize("zero", [1, 2, 3])
def test_a_tied_embedding_is_cut_alike_on_both_stages(zero: int) -> None:
    """https://github.com/NVIDIA/Megatron-LM/issues/844"""
    save_random_model("llama", tie_word_embeddings=True)
    assert_same_training(Training(f"4:dp=2,pp=2,zero={zero},microbatch=1"))


def test_a_postponed_weight_gradient_comes_before_its_reduction() -> None:
    """https://github.com/NVIDIA/Megatron-LM/issues/1012"""
    save_random_model("llama", tie_word_embeddings=True)
    assert_same_training(Training("4:dp=2,pp=2,schedule=zero-bubble,microbatch=1"))


def test_a_norm_that_split_heads_share_sums_its_gradient() -> None:
    """https://github.com/NVIDIA-NeMo/RL/issues/3716"""
    attention = "%context0, %lse0 = oslo.attention causal %q0,"
    with_norm = """
        %q_norm = oslo.parameter "q_norm" normal(1.0, 0.1) : tensor<16xf32>
        %normed = oslo.norm rms %q0 scale %q_norm epsilon 1.0e-5
            : (!heads, tensor<16xf32>) -> !heads
    """ + attention.replace("%q0", "%normed")
    text = (ROOT / "docs/examples/transformer.mlir").read_text()
    Path("model.mlir").write_text(text.replace(attention, with_norm))
    write_tokens(length=32)
    assert_layout_changes_nothing("model.mlir", "2:tp=2,sp=0", "data.npy")
    before, after = (load_file(f"{out}/model.safetensors")["q_norm"] for out in ("start", "run"))
    assert (before != after).any()


def assert_resuming_changes_nothing(rows: int, stops: dict[int, str]) -> None:
    """Trains model/ on shuffled rows, up to each step under its own layout."""
    write_tokens(rows)
    fit = "--data data.npy --lr 0.05 --clip 0"
    train_on_one_rank(f"model {SGD} --data data.npy", f"{fit} --steps {max(stops)}")
    for step, layout in stops.items():
        train(f"model {SGD}", layout, f"{fit} --steps {step} --save-every {step} --resume")
    assert_same_as_one_rank()


def test_resumed_ranks_go_on_with_the_same_dropout() -> None:
    """https://github.com/NVIDIA/Megatron-LM/pull/6858"""
    write_config("gpt2", **DROPOUT)
    assert_resuming_changes_nothing(48, {2: "4:dp=2,tp=2", 4: "4:dp=2,tp=2"})


def test_fused_weights_resume_at_another_tp() -> None:
    """https://github.com/bigscience-workshop/Megatron-DeepSpeed/issues/338"""
    write_config("gpt2")
    assert_resuming_changes_nothing(48, {2: "4:tp=2,dp=2,zero=3", 4: "3:pp=3"})


def test_a_resumed_run_does_not_replay_the_first_shuffle() -> None:
    """https://github.com/huggingface/accelerate/pull/4232"""
    write_config("llama")
    assert_resuming_changes_nothing(24, {3: "1", 4: "1", 9: "2:dp=2"})


@pytest.mark.parametrize("layout", ["4:pp=4", "2:pp=2,schedule=interleaved,chunks=2"])
def test_uneven_stages_lose_no_layer(layout: str) -> None:
    """https://github.com/NVIDIA/Megatron-LM/issues/1304"""
    save_random_model("llama", num_hidden_layers=7)
    assert_same_training(Training(layout))


@pytest.mark.parametrize(
    ("schedule", "microbatches"),
    [("gpipe", 2), ("1f1b", 1), ("1f1b", 3), ("interleaved", 3), ("zero-bubble", 2), ("v", 3)],
)
def test_fewer_microbatches_than_stages_do_not_hang(schedule: str, microbatches: int) -> None:
    """https://github.com/pytorch/torchtitan/issues/775"""
    save_random_model("llama", num_hidden_layers=4)
    assert_same_training(Training(f"4:pp=4,schedule={schedule},microbatch={6 // microbatches}"))
    assert read_json("run/plan.json")["microbatches"] == microbatches


def test_two_stages_that_send_to_each_other_do_not_hang(monkeypatch: pytest.MonkeyPatch) -> None:
    """https://github.com/pytorch/pytorch/issues/172668"""
    # Above this many bytes, a send waits for its receiver. Open MPI 4 has the first name.
    for transport in ("vader", "sm"):
        monkeypatch.setenv(f"OMPI_MCA_btl_{transport}_eager_limit", "256")
    save_random_model("llama")
    assert_same_training(Training("2:pp=2,schedule=interleaved,chunks=2,microbatch=1"))


def test_ranks_that_run_out_of_rows_still_take_the_step() -> None:
    """https://github.com/facebookresearch/vggt/issues/301"""
    save_random_model("llama")
    assert_same_training(Training("4:dp=4", batch=8, rows=9))


def test_swaps_take_the_host_memory_that_was_planned() -> None:
    """https://github.com/pytorch/pytorch/issues/95823"""
    write_config("llama")
    write_tokens()
    train("model", "1:swap=all,microbatch=8", "--data data.npy --steps 2")
    (stage,) = read_json("run/plan.json")["stages"]
    assert stage["host_bytes"] > 0
    assert read_log("host_bytes") == [stage["host_bytes"]] * 2

    cluster = read_json("run/plan.json")["cluster"] | {"host_memory_bytes": 1024}
    Path("cluster.json").write_text(json.dumps(cluster))
    done = run("oslo plan model --cluster cluster.json --pin swap=all", NO_PLAN_FITS)
    assert "host" in done.stderr


def test_communicators_count_against_the_budget() -> None:
    """https://github.com/NVIDIA/nccl/issues/964"""
    write_config("llama")
    command = "oslo plan model --cluster h100:8 --pin dp=2,tp=2,pp=2"
    run(f"{command} --json plan.json")
    plan = read_json("plan.json")
    cluster = plan["cluster"]
    reserve = cluster["context_bytes"] + 3 * cluster["communicator_bytes"]
    for stage in plan["stages"]:
        assert stage["memory"]["reserve"] >= reserve
        assert sum(stage["memory"].values()) == stage["peak_bytes"] <= plan["budget_bytes"]
    # The arena alone would fit a thousand times.
    run(f"{command} --memory {reserve}", NO_PLAN_FITS)


def test_planning_a_huge_model_takes_little_memory() -> None:
    """https://github.com/microsoft/nnscaler/issues/7"""
    done = subprocess.run(
        command_line(
            "oslo plan llama3-70b --set max_position_embeddings=131072 --seq 131072 --batch 8"
            " --cluster h100:64 --pin tp=8,pp=8 --json -"
        ),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31)),
        capture_output=True,
        timeout=600,
        check=False,
    )
    assert done.returncode in (0, NO_PLAN_FITS), done.stderr
    assert json.loads(done.stdout)["model"]["parameters"] > 70e9


@pytest.mark.parametrize("zero", range(4))
def test_bf16_gradients_are_summed_in_f32(zero: int) -> None:
    """https://github.com/deepspeedai/DeepSpeed/issues/2768"""
    write_config("llama", num_hidden_layers=1)
    np.save("data.npy", np.tile(np.arange(8), (1024, 1)))
    fit = "--data data.npy --steps 1 --overwrite"
    train("model --dtype bf16 --batch 1", "1", fit)
    one_row = read_log("grad_norm")
    train("model --dtype bf16 --batch 1024", f"2:dp=2,microbatch=1,zero={zero}", fit)
    assert read_log("grad_norm") == pytest.approx(one_row, rel=0.01)


@pytest.mark.parametrize("rows", [4, 3])
def test_a_roll_over_shards_of_one_element(rows: int) -> None:
    """https://github.com/jax-ml/jax/issues/39301"""
    Path("roll.mlir").write_text(f"""
        !all = tensor<{rows}x5xf32>
        !last = tensor<1x5xf32>
        !rest = tensor<{rows - 1}x5xf32>
        oslo.model @roll version 1 {{
          %x = oslo.input "x" : !all
          %w = oslo.parameter "w" normal(0.0, 0.5) : tensor<5x5xf32>
          %y = oslo.contract "bi,io->bo" %x, %w : (!all, tensor<5x5xf32>) -> !all
          %last = oslo.slice %y dim 0 from {rows - 1} : (!all) -> !last
          %rest = oslo.slice %y dim 0 from 0 : (!all) -> !rest
          %joined = oslo.concat %last, %rest dim 0 : (!last, !rest) -> !all
          %padded = oslo.pad %rest dim 0 at 1 : (!rest) -> !all
          %sum = oslo.map "bo,bo->bo" arith.addf(%joined, %padded) : (!all, !all) -> !all
          %terms = oslo.map "bo,bo->bo" arith.mulf(%sum, %x) : (!all, !all) -> !all
          oslo.loss %terms : !all
        }}
    """)
    x = np.random.default_rng(0).standard_normal((3 * rows, 5), np.float32)
    save_file({"x": x}, "data.safetensors")
    assert_layout_changes_nothing("roll.mlir", "4:dp=4", "data.safetensors")
