"""Attention's masks and bias match PyTorch, on CPU ranks and under the stand-ins."""

from dataclasses import replace

import pytest

from attention_layer import (
    EVERYTHING,
    LAYERS,
    SUNKEN,
    TOLERANCES,
    assert_same_step,
    read_gradients,
)
from product import run
from reference import Training, assert_same_training, save_random_model
from standins import SHUFFLED, use_standins


@pytest.fixture(params=["local", "h100"])
def device(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> str:
    if request.param != "local":
        use_standins(monkeypatch)
        monkeypatch.setenv("OSLO_STANDIN_SEED", str(SHUFFLED))
    return str(request.param)


@pytest.mark.parametrize("layout", ["1:attention=fused", "1:attention=unfused", "2:tp=2"])
@pytest.mark.parametrize("name", LAYERS)
def test_on_the_cpu(name: str, layout: str) -> None:
    assert_same_step(LAYERS[name], layout)


# Three samples and three heads leave a rank with padding, which the bias's gradient must not sum.
@pytest.mark.parametrize("layout", ["2:dp=2", "2:tp=2,sp=1,microbatch=2,remat=full"])
@pytest.mark.parametrize("bias", ["k", "hgqk"])
def test_uneven_shards(bias: str, layout: str) -> None:
    assert_same_step(replace(EVERYTHING, heads=3, bias=bias), layout)


@pytest.mark.parametrize(("dtype", "layout"), [("f32", "1"), ("bf16", "2:tp=2")])
def test_everything_at_once(dtype: str, layout: str, device: str) -> None:
    assert_same_step(replace(EVERYTHING, dtype=dtype), layout, device)
    assert run("./trainer self-test").stdout.startswith("all ")


def test_very_negative_scores_under_a_padding_mask(device: str) -> None:
    for form in ("fused", "unfused"):
        assert_same_step(SUNKEN, f"1:attention={form}", device, out=form)
    fused, unfused = read_gradients("fused"), read_gradients("unfused")
    for name, wanted in unfused.items():
        assert (fused[name] - wanted).norm() <= TOLERANCES["bf16"] * wanted.norm(), name


@pytest.mark.parametrize("window", [7, None])
def test_mistral(window: int | None, device: str) -> None:
    save_random_model("llama", model_type="mistral", sliding_window=window)
    assert_same_training(Training("2:tp=2", batch=4, rows=8, device=device))
