"""Training in f16, with a loss scale that follows the gradients."""

from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file
from safetensors.torch import load_file
from safetensors.torch import save_file as save_weights

from checkpoints import assert_same_checkpoint, read_checkpoint
from product import (
    DROPOUT,
    VOCABULARY,
    WRONG_USAGE,
    cluster_flags,
    read_log,
    refusal,
    run,
    write_config,
    write_tokens,
)
from reference import Training, assert_same_training, save_random_model

BATCH, LENGTH = 4, 20
SCALE = 65536


@pytest.mark.parametrize(
    ("family", "layout"), [("gpt2", "1:microbatch=2"), ("llama", "4:tp=2,sp=1,pp=2")]
)
def test_parity(family: str, layout: str) -> None:
    save_random_model(family)
    assert_same_training(Training(layout, dtype="f16", clip=0.5))
    assert read_log("loss_scale") == [SCALE] * 3


def test_the_scale_saves_small_gradients() -> None:
    """Behind a last norm this faint, gradients lie below the least number of f16."""
    save_random_model("llama")
    weights = load_file("model/model.safetensors")
    weights["model.norm.weight"] *= 2**-15
    save_weights(weights, "model/model.safetensors")
    write_tokens()

    def first_moment(flags: str) -> torch.Tensor:
        fit = "--data data.npy --steps 1 --save-every 1 --overwrite"
        run(f"oslo train model --cluster local:1 {fit} {flags}")
        return torch.tensor(
            read_checkpoint()["optimizer/exp_avg/model.layers.0.mlp.up_proj.weight"]
        )

    wanted = first_moment("--dtype f32")
    assert (first_moment("--dtype f16") - wanted).norm() < 0.01 * wanted.norm()
    assert (first_moment("--dtype f16 --loss-scale 1") - wanted).norm() > 0.5 * wanted.norm()


def test_self_test() -> None:
    write_config("gpt2", **DROPOUT)
    run("oslo build model --batch 2 --dtype f16 --cluster local:1 -o trainer")
    assert "match their references" in run("./trainer self-test").stdout


def write_batches(file: str, kinds: list[str]) -> None:
    """A sparse batch has one label, in its last row, whose gradient is the whole scale."""
    tokens = np.concatenate(
        [
            np.random.default_rng(len(kind)).integers(VOCABULARY, size=(BATCH, LENGTH))
            for kind in kinds
        ]
    )
    labels = tokens.copy().reshape(len(kinds), -1)
    labels[[kind == "sparse" for kind in kinds], :-1] = -100
    save_file({"input_ids": tokens, "labels": labels.reshape(tokens.shape)}, file)


@pytest.mark.parametrize("pins", ["zero=0", "zero=2,swap=all"])
def test_all_ranks_skip_a_step_that_overflows_on_one(pins: str) -> None:
    save_random_model("llama")
    write_batches("plain.safetensors", ["first", "last"])
    write_batches("spiked.safetensors", ["first", "sparse", "last"])
    cluster = cluster_flags(f"4:dp=2,pp=2,microbatch=1,{pins}")
    run(f"oslo build model --data plain.safetensors --batch {BATCH} --dtype f16 {cluster} -o fit")
    fit = "./fit fit --weights model --no-shuffle --lr 1e-3 --save-every 9 --resume"
    run(f"{fit} --data plain.safetensors --out plain")

    # The scale doubles, overflows, and is back where the plain run's is.
    spiked = f"{fit} --data spiked.safetensors --growth-interval 1"
    assert "skipped: overflow at loss scale 131072" in run(f"{spiked} --steps 2").stdout
    run(spiked)
    assert read_log("loss_scale") == [SCALE, 2 * SCALE, SCALE]
    assert read_log("skipped_steps") == [0, 1, 1]
    first, last = read_log("grad_norm", "plain")
    assert read_log("grad_norm") == [first, None, last]
    assert_same_checkpoint("run", "plain")


def test_a_run_changes_its_type() -> None:
    save_random_model("llama")
    write_tokens()
    train = "oslo train model --data data.npy --cluster local:1 --save-every 9 --resume"
    run(f"{train} --dtype f32 --steps 1")
    run(f"{train} --dtype f16 --steps 2 --loss-scale 512 --growth-interval 2")
    run(f"{train} --dtype f16 --steps 4 --growth-interval 2")
    lines = Path("run/log.jsonl").read_text().splitlines()
    assert "loss_scale" not in lines[0]
    Path("run/log.jsonl").write_text("\n".join(lines[1:]))
    assert read_log("loss_scale") == [512, 512, 1024]
    assert read_log("good_steps") == [1, 0, 1]


STEEP = """
oslo.model @steep version 1 {
  %x = oslo.input "x" : tensor<1x1xf16>
  %w = oslo.parameter "w" normal(0.0, 0.0) : tensor<1x1xf16>
  %0 = oslo.contract "bi,io->bo" %x, %w : (tensor<1x1xf16>, tensor<1x1xf16>) -> tensor<1x1xf16>
  %1 = oslo.map "bo->bo" math.OPERATION(%0) : (tensor<1x1xf16>) -> tensor<1x1xf32>
  oslo.loss %1 : tensor<1x1xf32>
}
"""


@pytest.mark.parametrize(
    ("operation", "message", "skipped"),
    [
        ("sqrt", "norm of step 3 is infinite even at a loss scale of 1,", [1, 2]),
        ("log", "the loss of step 1 is infinite", []),
    ],
)
def test_a_hopeless_run_stops(operation: str, message: str, skipped: list[int]) -> None:
    Path("steep.mlir").write_text(STEEP.replace("OPERATION", operation))
    np.save("data.npy", np.ones((1, 1), np.float32))
    error = refusal(
        "oslo train steep.mlir --data data.npy --cluster local:1 --steps 9 --loss-scale 4"
    )
    assert message in error
    assert "--dtype bf16" in error
    assert read_log("skipped_steps") == skipped
    assert not Path("run/model.safetensors").exists()


def test_only_f16_takes_the_flags_of_loss_scaling() -> None:
    write_config("gpt2")
    write_tokens()
    run("oslo build model --seq 20 --cluster local:1 -o trainer")
    for flag in ("--loss-scale", "--growth-interval"):
        message = refusal(f"./trainer fit --data data.npy {flag} 8", WRONG_USAGE)
        assert f"{flag} is for f16" in message
