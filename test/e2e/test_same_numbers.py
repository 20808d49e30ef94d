"""With dropout, shuffling and weights from the seed, the plan changes nothing."""

from pathlib import Path

import pytest

from product import (
    DROPOUT,
    assert_pins_hold,
    cluster_flags,
    read_log,
    run,
    write_config,
    write_tokens,
)


@pytest.fixture(autouse=True)
def _model_and_data() -> None:
    write_config("gpt2", **DROPOUT)
    write_tokens(rows=18)


def train(layout: str, out: str, flags: str = "") -> list[float]:
    run(
        f"oslo train model --data data.npy --batch 6 --steps 5 --lr 1e-3 --seed 3 --out {out}"
        f" {cluster_flags(layout)} {flags}"
    )
    assert_pins_hold(layout, out)
    return read_log("loss", out) + read_log("grad_norm", out)


def test_layouts_share_one_curve() -> None:
    wanted = train("1", "one")
    for index, layout in enumerate(
        ["4:dp=4", "4:tp=2,sp=1,pp=2,microbatch=2", "2:tp=2,sp=0,attention=unfused"]
    ):
        assert train(layout, f"many{index}") == pytest.approx(wanted, rel=1e-4), layout


def test_the_seed_and_each_dropout_matter() -> None:
    usual = train("1", "usual")
    assert train("1", "again") == usual
    assert train("1", "seeded", "--seed 4") != usual
    for key in DROPOUT:
        assert train("1", key, f"--set {key}=0") != usual, key


@pytest.mark.parametrize(
    ("layout", "dtype"),
    [("1:microbatch=3", "bf16"), ("2:tp=2,sp=1,microbatch=6", "f32")],
)
def test_remat_and_swap_change_no_bit(layout: str, dtype: str) -> None:
    def trained_weights(remat: str, swap: str) -> bytes:
        out = f"{remat}-{swap}"
        train(f"{layout},attention=fused,remat={remat},swap={swap}", out, f"--dtype {dtype}")
        return Path(out, "model.safetensors").read_bytes()

    kept = trained_weights("none", "none")
    for remat, swap in [("full", "none"), ("selective", "all")]:
        is_same = trained_weights(remat, swap) == kept
        assert is_same, (remat, swap)
