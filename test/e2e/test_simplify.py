"""A model trains the same before and after the passes that tidy it."""

import os
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from product import read_log, run
from raw_models import RawModel

DRAWS = int(os.environ.get("OSLO_DRAWS", "8"))


@pytest.mark.parametrize("seed", range(DRAWS))
def test_drawn_model_keeps_its_numbers(seed):
    model = RawModel(seed, batch=[4, 1, 6][seed % 3], steps=16)
    Path("raw.mlir").write_text(str(model))
    rows = np.random.default_rng(seed).normal(size=model.input_shape)
    save_file({"x": rows.astype(np.float32)}, "data.safetensors")
    run("oslo-opt raw.mlir --oslo-show-factors --oslo-show-factors --oslo-merge-maps -o tidy.mlir")

    for name in ("raw", "tidy"):
        run(
            f"oslo train {name}.mlir --data data.safetensors --cluster local:1 --steps 2"
            f" --optimizer sgd --lr 0.1 --weight-decay 0 --no-shuffle --out {name}"
        )
    for key in ("loss", "grad_norm"):
        np.testing.assert_allclose(
            read_log(key, "tidy"), read_log(key, "raw"), rtol=1e-4, atol=1e-6
        )
    raw, tidy = (load_file(f"{name}/model.safetensors") for name in ("raw", "tidy"))
    for name, weight in tidy.items():
        np.testing.assert_allclose(weight, raw[name], atol=1e-5, err_msg=name, strict=True)
