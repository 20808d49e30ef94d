"""Attention over a split sequence trains as PyTorch does, in a ring and by heads."""

from dataclasses import replace

import pytest

from attention_layer import EVERYTHING, Layer, assert_same_step
from product import (
    DROPOUT,
    cluster_flags,
    read_json,
    read_log,
    run,
    write_config,
    write_tokens,
)
from reference import Training, assert_same_training_by_plan, save_random_model
from standins import SHUFFLED, use_standins

# 70 tokens leave three or four ranks with padding, and stripes pad their shards on two or four.
RING = {
    "stripes with padding": (replace(EVERYTHING, window=0), "4:cp=4"),
    "stripes under a long window": (replace(EVERYTHING, length=72, window=50), "3:cp=3"),
    "hops beyond a window": (Layer(causal=True, window=19, bias="hgk"), "4:cp=4"),
    "a window to both sides": (Layer(window=9, bias="bqk", packed=True), "4:cp=4"),
    "a rank with no token": (Layer(length=5, causal=True, alibi=True), "4:cp=4"),
    "one query a rank": (Layer(length=2, sources=9, bias="hqk"), "2:cp=2"),
    "two sequences": (Layer(sources=45, masked=True, bias="qk"), "2:cp=2"),
    "heads and tokens on tp": (replace(EVERYTHING, heads=3, bias="k"), "4:cp=2,tp=2,sp=1"),
}
HEADS = {
    "fewer key heads than ranks": (EVERYTHING, "4:cp=4"),
    "heads that do not divide": (Layer(heads=5, group=1, causal=True, bias="qk"), "3:cp=3"),
    "two sequences": (Layer(heads=1, group=4, sources=45, bias="hk"), "2:cp=2"),
    "heads on tp": (Layer(causal=True, bias="hgk"), "4:cp=2,tp=2,sp=1"),
}


@pytest.mark.parametrize("case", RING)
def test_ring(case: str) -> None:
    layer, layout = RING[case]
    assert_same_step(layer, f"{layout},cp_mode=ring", flags="--poison")


@pytest.mark.parametrize("case", HEADS)
def test_heads(case: str) -> None:
    layer, layout = HEADS[case]
    assert_same_step(layer, f"{layout},cp_mode=heads", flags="--poison")


def test_unfused() -> None:
    assert_same_step(EVERYTHING, "3:cp=3,attention=unfused", flags="--poison")


def test_dropout_masks_are_those_of_one_rank() -> None:
    write_config("gpt2", n_layer=1, **DROPOUT)
    write_tokens(rows=8, length=21)

    def train(layout: str) -> list[float]:
        flags = f"--batch 4 --steps 2 --overwrite {cluster_flags(layout)}"
        run(f"oslo train model --data data.npy {flags}")
        return read_log("loss") + read_log("grad_norm")

    wanted = train("1")
    for mode in ("ring", "heads"):
        assert train(f"3:cp=3,cp_mode={mode}") == pytest.approx(wanted, rel=1e-5), mode


def test_recomputation_and_a_loss_in_pieces() -> None:
    save_random_model("llama")
    training = Training("3:cp=3,cp_mode=ring,remat=full", length=36, batch=2, rows=4)
    assert_same_training_by_plan(training, pieces=2)


def test_ring_under_the_standins(monkeypatch: pytest.MonkeyPatch) -> None:
    use_standins(monkeypatch)
    monkeypatch.setenv("OSLO_STANDIN_SEED", str(SHUFFLED))
    layer = replace(EVERYTHING, batch=1, length=250, window=0, dtype="bf16")
    assert_same_step(layer, "3:cp=3,cp_mode=ring", "h100")
    assert run("./trainer self-test").stdout.startswith("all ")


def test_four_ranks_hold_about_a_quarter_of_the_activations() -> None:
    write_config("llama", max_position_embeddings=4096)
    write_tokens(rows=1, length=4096)

    def measure(layout: str) -> float:
        flags = cluster_flags(f"{layout},remat=none,swap=none")
        flags += " --overwrite"
        run(f"oslo train model --data data.npy --batch 1 --steps 1 --optimizer sgd {flags}")
        return read_log("peak_bytes")[0]

    # The weights and their gradients count against the ranks too.
    alone = measure("1:cp=1")
    for mode in ("ring", "heads"):
        assert measure(f"4:cp=4,cp_mode={mode}") <= 0.35 * alone, mode


def test_a_longer_ring_takes_no_more_memory() -> None:
    def activations(ranks: int) -> int:
        run(
            f"oslo plan llama3-8b --set num_hidden_layers=1 --set vocab_size=128 --batch 1"
            f" --seq {4096 * ranks} --cluster h100:{ranks} --json plan.json"
            f" --pin cp={ranks},cp_mode=ring,remat=none,swap=none,zero=0"
        )
        return int(read_json("plan.json")["stages"][0]["memory"]["activations"])

    assert activations(32) <= 1.02 * activations(8)
