"""Compares a run with that of one rank, for what PyTorch cannot repeat: dropout, and model IR."""

import numpy as np
import pytest
from safetensors.numpy import load_file

from product import assert_pins_hold, cluster_flags, read_log, run, write_config, write_tokens
from reference import TOLERANCES


def train_on_one_rank(model: str, fit_flags: str) -> None:
    """Writes one/, and start/ with the weights from the seed. `model` has the shape flags."""
    run(f"oslo build {model} --cluster local:1 --pin remat=none,swap=none -o one-rank")
    run(f"./one-rank fit {fit_flags} --out one --overwrite")
    run(f"./one-rank fit {fit_flags} --steps 1 --lr 0 --out start --overwrite")


def assert_same_as_one_rank(out: str = "run", dtype: str = "f32") -> None:
    loss_tolerance, norm_tolerance, change_tolerance = TOLERANCES[dtype]
    for key, tolerance in (("loss", loss_tolerance), ("grad_norm", norm_tolerance)):
        assert read_log(key, out) == pytest.approx(read_log(key, "one"), rel=tolerance), key
    before, wanted, found = (load_file(f"{run}/model.safetensors") for run in ("start", "one", out))
    assert found.keys() == wanted.keys()
    for name, weight in wanted.items():
        rounding = np.finfo(np.float32).eps * np.linalg.norm(weight)
        change = np.linalg.norm(weight - before[name])
        assert np.linalg.norm(found[name] - weight) <= change_tolerance * change + rounding, name


def assert_resumes(steps: list[tuple[str, str]], **changes: object) -> None:
    """Takes each step of AdamW on its own layout and device, starting from the seed."""
    write_config("llama", tie_word_embeddings=True, num_hidden_layers=1, **changes)
    write_tokens()
    model, fit = "model --data data.npy --batch 6 --dtype f32", "--data data.npy --lr 1e-3"
    train_on_one_rank(model, f"{fit} --steps {len(steps)}")
    for step, (layout, device) in enumerate(steps, start=1):
        cluster = cluster_flags(layout, device)
        run(f"oslo train {model} {cluster} {fit} --steps {step} --save-every 1 --resume")
        assert_pins_hold(layout)
    assert_same_as_one_rank()
