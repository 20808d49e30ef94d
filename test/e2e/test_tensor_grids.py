"""2-D, 2.5-D and 3-D tensor parallelism train as PyTorch does."""

from dataclasses import replace
from typing import Any

import pytest

from reference import Training, assert_same_training, save_random_model
from standins import SIDE_STREAMS_LATE, use_standins

SMALL = Training(batch=4, rows=8)
PADDED = ("attention_mask", "labels")
# Nothing here is a multiple of 2.
ODD = {"hidden_size": 27, "intermediate_size": 35, "head_dim": 6, "num_attention_heads": 3}

CASES: dict[str, tuple[dict[str, Any], Training]] = {
    "gpt2 2d, zero, short batch": (
        {},
        Training("8:dp=2,tp=4,tp_mode=2d,sp=0,zero=3,microbatch=2", batch=8, rows=11, clip=0.5),
    ),
    "llama 2d, odd sizes, one key head": (
        ODD | {"num_key_value_heads": 1},
        Training("4:tp=4,tp_mode=2d,sp=0,microbatch=3", batch=3, rows=6, inputs=PADDED),
    ),
    "llama 2.5d, one sample at a time": (
        {"tie_word_embeddings": True},
        replace(SMALL, layout="8:tp=8,tp_mode=2.5d,sp=1,zero=1,microbatch=1", optimizer="adamw"),
    ),
    "gpt2 3d, recomputed": ({}, replace(SMALL, layout="8:tp=8,tp_mode=3d,sp=0,remat=full")),
}


@pytest.mark.parametrize("name", CASES)
def test_training(name: str) -> None:
    family = name.split()[0]
    changes, training = CASES[name]
    save_random_model(family, num_hidden_layers=1, **changes)
    assert_same_training(training)


def test_under_the_standins(monkeypatch: pytest.MonkeyPatch) -> None:
    use_standins(monkeypatch)
    monkeypatch.setenv("OSLO_STANDIN_SEED", str(SIDE_STREAMS_LATE))
    save_random_model("gpt2", num_hidden_layers=1)
    assert_same_training(
        replace(SMALL, layout="4:tp=4,tp_mode=2d,sp=0", device="h100", dtype="bf16")
    )
