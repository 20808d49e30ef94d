"""Functions that JAX has lowered train as JAX trains them."""

import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from safetensors.numpy import load_file, save_file

import oslo_opt
import oslo_opt.jax
from product import ROOT, read_log, refusal, run

BATCH, RATE = 4, 0.5
Loss = Callable[[Any, Any], Any]


def draw(*shape: int, seed: int = 0) -> Any:
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def lower(loss: Callable[..., Any], *arguments: Any, locations: bool = True) -> str:
    module = jax.jit(loss).lower(*arguments).compiler_ir()
    text = module.operation.get_asm(print_generic_op_form=True, enable_debug_info=locations)
    Path("model.mlir").write_text(text)
    return "model.mlir"


def train_in_jax(loss: Loss, params: Any, data: Any, batch: int, rate: float) -> tuple[Any, Any]:
    losses, differentiate = [], jax.jit(jax.value_and_grad(loss))
    for start in range(0, len(jax.tree.leaves(data)[0]), batch):
        rows = jax.tree.map(lambda array, start=start: array[start : start + batch], data)
        value, gradients = differentiate(params, rows)
        params = jax.tree.map(lambda p, g: np.asarray(p) - rate * np.conj(g), params, gradients)
        losses.append(float(value))
    return losses, params


def assert_same_trees(found: Any, wanted: Any) -> None:
    assert jax.tree.structure(found) == jax.tree.structure(wanted)
    for (path, one), other in zip(
        jax.tree.leaves_with_path(found), jax.tree.leaves(wanted), strict=True
    ):
        np.testing.assert_allclose(one, other, rtol=1e-4, atol=1e-5, err_msg=str(path))


def assert_trains_alike(loss: Loss, params: Any, data: Any, **flags: Any) -> None:
    losses, trained = train_in_jax(loss, params, data, BATCH, RATE)
    model = oslo_opt.jax.Model(loss, params)
    done = oslo_opt.fit(
        model,
        data,
        batch=BATCH,
        steps=len(losses),
        optimizer="sgd",
        lr=RATE,
        weight_decay=0,
        clip=0,
        shuffle=False,
        quiet=True,
        **{"cluster": "local:1", **flags},
    )
    assert_same_trees(model.params, trained)
    np.testing.assert_allclose(done.losses, losses, rtol=1e-5)


def image(x: Any) -> Any:
    return x.reshape(BATCH, 6, 4, 2)


def convolve(x: Any, filter_shape: tuple[int, ...], **options: Any) -> Any:
    weights = x.sum(0).reshape(-1)[: np.prod(filter_shape)].reshape(filter_shape) / 4
    layouts = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(image(x), weights, dimension_numbers=layouts, **options)


def scan(x: Any, _: Any) -> Any:
    last, steps = lax.scan(lambda h, row: (jnp.tanh(h + row),) * 2, x[:, 0], x.swapaxes(0, 1))
    return steps.swapaxes(0, 1) + last[:, None]


def flax_norm(x: Any, _: Any) -> Any:
    mean = x.mean(-1, keepdims=True)
    variance = jnp.maximum(0, jnp.square(x).mean(-1, keepdims=True) - jnp.square(mean))
    return (x - mean) * (lax.rsqrt(variance + 1e-6) * draw(8)) + draw(8, seed=1)


def fourier_layer(x: Any, _: Any) -> Any:
    given, weights = jnp.fft.rfft2(x), draw(2, 2, 3) + 1j * draw(2, 2, 3, seed=1)
    mixed = jnp.einsum("bim,iom->bom", given[:, :2, :3], weights)
    return jnp.fft.irfft2(jnp.zeros_like(given).at[:, -2:, :3].set(mixed))


def pick(x: Any, labels: Any) -> Any:
    return jnp.take_along_axis(x, labels[..., None], -1).take(0, axis=-1)


# Each takes floats of [BATCH, 6, 8], and integers of [BATCH, 6] from -2 to 7.
CASES: dict[str, dict[str, Callable[[Any, Any], Any]]] = {
    "elementwise": {
        "powers": lambda x, _: x**3 / 9 + 2**x + (x * x + 1) ** 0.7 + jnp.cbrt(x * x + 1),
        "logs": lambda x, _: (
            jnp.log1p(x * x) + jnp.expm1(x / 4) + jnp.exp2(x) + jnp.log2(x * x + 1)
        ),
        "angles": lambda x, _: jnp.sin(x) + jnp.tan(jnp.cos(x)) + jnp.arctan2(x, 2) + jnp.arctan(x),
        "hyperbolic": lambda x, _: jnp.sinh(x / 2) + jnp.cosh(x / 2) + jnp.arcsinh(x),
        "gelu": lambda x, _: jax.nn.gelu(x) + jax.nn.gelu(x, approximate=False) + lax.erf(x),
        "smooth": lambda x, _: jax.nn.silu(x) + jax.nn.softplus(x) + jax.nn.elu(x),
        "kinks": lambda x, _: jax.nn.relu(x - lax.stop_gradient(x)) + jax.nn.relu6(x * 4),
        "ties": lambda x, _: jnp.maximum(x - lax.stop_gradient(x), 0) + lax.clamp(-0.5, x, 1.0),
        "steps": lambda x, _: x * (jnp.floor(x) + jnp.round(x) + jnp.sign(x)) + x % 0.7,
        "integers": lambda x, i: (
            x * (i // 3 + i % 3 + (i << 1) + (i >> 1) + (i ^ 5))[..., None] / 9
        ),
        "branch": lambda x, _: jax.vmap(lambda r: lax.cond(r[0, 0] > 0, jnp.sin, jnp.cos, r))(x),
    },
    "shapes": {
        "slices": lambda x, _: jnp.concatenate([x[..., 1::3], x[:, ::-1, :2]], -1),
        "pad": lambda x, _: lax.pad(x, 0.5, [(0, 0, 0), (1, -1, 0), (0, 2, 1)]),
        "roll": lambda x, _: jnp.roll(x, 2, 1).swapaxes(1, 2) * jnp.arange(6),
        "einsum": lambda x, _: jnp.einsum("bsd,btd->bts", x, jnp.tril(x)),
        "folds": lambda x, _: x.max(1) + x.min(1) + x.prod(1) / 9 + x.std(1, ddof=1),
        "positions": lambda x, _: x[:, 0] * (x.argmax(1) - x.argmin(1) + (x > 1).any(1)) / 4,
        "top_k": lambda x, _: lax.top_k(x, 2)[0] * lax.top_k(x, 2)[1] / 4,
        "cumsum": lambda x, _: jnp.cumsum(x, 1) + lax.cumsum(x, 2, reverse=True) + lax.cummax(x, 1),
        "scan": scan,
        "dynamic": lambda x, _: lax.dynamic_update_slice(x, x[:, :2, :3] * 2, (0, 1, 9)),
    },
    "lookups": {
        "rows": lambda x, i: jax.vmap(lambda table, rows: table[rows])(x, i - 2),
        "clip": lambda x, i: jax.vmap(lambda r, n: r.take(n, 0, mode="clip"))(x, i),
        "pairs": lambda x, i: x[jnp.arange(BATCH), i[:, 0] % 6],
        "window": lambda x, i: jax.vmap(lambda r, n: lax.dynamic_slice(r, (n, 2), (2, 3)))(
            x, i[:, 0]
        ),
        "sum": lambda x, i: jax.vmap(lambda r, n: jax.ops.segment_sum(r, n, 5))(x, i),
        "max": lambda x, i: jax.vmap(lambda r, n: jnp.zeros((8, 8)).at[n].max(r))(x, i),
        "set": lambda x, _: x.at[:, 1:3].set(x[:, 4:] ** 2).at[:, 0].add(x[:, 1]),
        "resize": lambda x, _: jax.image.resize(x, (BATCH, 12, 8), "nearest"),
    },
    "windows": {
        "strided": lambda x, _: convolve(x, (3, 2, 2, 3), window_strides=(2, 1), padding="SAME"),
        "grouped": lambda x, _: convolve(
            x,
            (2, 2, 1, 4),
            window_strides=(1, 1),
            padding=((1, 0), (0, 2)),
            rhs_dilation=(2, 1),
            feature_group_count=2,
        ),
        "transposed": lambda x, _: convolve(
            x,
            (3, 2, 1, 4),
            window_strides=(1, 2),
            padding=((2, 1), (0, 1)),
            lhs_dilation=(2, 3),
            feature_group_count=2,
        ),
        "max": lambda x, _: lax.reduce_window(
            image(x), -jnp.inf, lax.max, (1, 3, 2, 1), (1, 2, 2, 1), "SAME"
        ),
        "sum": lambda x, _: lax.reduce_window(x, 0.0, lax.add, (1, 2, 1), (1, 2, 1), "VALID"),
    },
    "fourier": {
        "layer": fourier_layer,
        "odd": lambda x, _: jnp.fft.irfft(jnp.fft.rfft(x, 7, 1, "ortho") ** 2, 5, 1),
        "both": lambda x, _: jnp.fft.ifft2(jnp.fft.fft(x) * jnp.exp(1j * x)).imag,
        "power": lambda x, _: jnp.abs(jnp.fft.fft2(x).conj().sum(1) / (2 + 1j * draw(8))) / 9,
    },
    "composites": {
        "layer": lambda x, _: (x - x.mean(-1)[..., None]) / jnp.sqrt(x.var(-1) + 1e-3)[..., None],
        "flax": flax_norm,
        "rms": lambda x, _: x * lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6) * (1 + draw(8)),
        "softmax": lambda x, _: jax.nn.softmax(x, 1) + jnp.exp(jax.nn.log_softmax(x * 2)),
        "picked": lambda x, i: -pick(jax.nn.log_softmax(x), i),
        "difference": lambda x, i: jax.nn.logsumexp(x, -1) - pick(x, i),
        "one_hot": lambda x, i: (jax.nn.one_hot(i * 2, 8) * jax.nn.log_softmax(x)).sum(-1),
    },
}


def combine(group: str) -> tuple[Loss, Any, Any]:
    """Each case has a parameter of its own, whose update shows whether it is right."""

    def loss(params: Any, batch: Any) -> Any:
        total = 0
        for name, case in CASES[group].items():
            result = case(batch["x"] * params[name], batch["i"])
            total += (result * (1 + draw(*result.shape[1:]) / 2)).mean()
        return total

    params = {name: 1 + draw(6, 8) / 4 for name in CASES[group]}
    labels = np.random.default_rng(0).integers(-2, 8, (BATCH, 6))
    return loss, params, {"x": draw(BATCH, 6, 8), "i": labels}


@pytest.mark.parametrize("group", CASES)
def test_ops_have_the_values_and_gradients_of_jax(group: str) -> None:
    assert_trains_alike(*combine(group))


def test_complex_parameters_descend() -> None:
    def loss(params: Any, batch: Any) -> Any:
        return jnp.square(jnp.fft.irfft(jnp.fft.rfft(batch["x"]) * params["gains"]) - 1).mean()

    assert_trains_alike(loss, {"gains": draw(5) + 1j * draw(5, seed=1)}, {"x": draw(BATCH, 8)})


def test_composites_are_found_as_jax_spells_them() -> None:
    ir = run(f"oslo import {lower(*combine('composites'))}").stdout
    counts = {"norm layer": 2, "norm rms": 1, "softmax": 2, "cross_entropy": 3}
    assert {op: ir.count(f"oslo.{op} ") for op in counts} == counts


def test_the_example_trains_as_jax_does() -> None:
    example = runpy.run_path(str(ROOT / "docs/examples/jax_transformer.py"))
    done, trained = example["train"]()
    losses, wanted = train_in_jax(
        example["loss"],
        example["make_params"](),
        example["make_data"](),
        example["BATCH"],
        example["RATE"],
    )
    np.testing.assert_allclose(done.losses, losses, rtol=1e-4)
    assert_same_trees(trained, wanted)
    assert done.plan.layout["tp"] == 2
    calls = {entry["name"]: entry["calls"] for entry in done.plan.json["activations"]}
    assert calls["attention.context"]["kept"] == calls["mlp.hidden"]["swapped"] == example["LAYERS"]


def test_layers_without_scopes_share_their_code() -> None:
    """The masks are floats, as in Flax, and the weights are read transposed."""

    def loss(layers: Any, x: Any, kept: Any) -> Any:
        causal = jnp.tril(jnp.ones((6, 6)))
        mask = jnp.logical_and(causal, kept[:, None]).astype(jnp.float32)
        for weight in layers:
            h = x @ (weight * 2).T
            scores = jnp.where(mask, jnp.einsum("bqd,bkd->bqk", h, h), jnp.finfo(x.dtype).min)
            x = x + jax.nn.softmax(scores) @ h
        return jnp.square(x).mean()

    file = lower(loss, [draw(8, 8)] * 6, draw(BATCH, 6, 8), draw(BATCH, 6))
    ir = run(f"oslo-opt {file} --oslo-import-stablehlo --oslo-segment").stdout
    assert ir.count("oslo.call") >= 6
    assert 0 < ir.count("oslo.attention causal") <= 3
    assert " bias " not in ir


def stacked_loss(params: Any, x: Any, y: Any) -> Any:
    def layer(h: Any, weights: Any) -> Any:
        return h + jax.nn.gelu(h @ weights["w"] + weights["b"], approximate=False), None

    return jnp.square(lax.scan(layer, x, params["layers"])[0] @ params["head"][0] - y).mean() / 9


STACKED = {"layers": {"w": draw(3, 8, 8) / 4, "b": draw(3, 8) / 4}, "head": [draw(8, 2) / 4]}
ROWS = draw(2 * BATCH, 8), draw(2 * BATCH, 2)
EXAMPLE = ROWS[0][:BATCH], ROWS[1][:BATCH]


def test_the_command_line_trains_a_plain_lowering() -> None:
    def flatten(tree: Any) -> dict[str, Any]:
        return {"layers.w": tree["layers"]["w"], "layers.b": tree["layers"]["b"]} | {
            "head.0": tree["head"][0]
        }

    save_file(flatten(STACKED), "start.safetensors")
    save_file({"x": ROWS[0], "y": ROWS[1]}, "data.safetensors")
    run(
        f"oslo train {lower(stacked_loss, STACKED, *EXAMPLE)} --cluster local:2 --pin dp=2 "
        "--weights start.safetensors --data data.safetensors --steps 2 --no-shuffle "
        f"--optimizer sgd --lr {RATE} --weight-decay 0 --clip 0 --out run"
    )
    losses, trained = train_in_jax(lambda p, b: stacked_loss(p, *b), STACKED, ROWS, BATCH, RATE)
    np.testing.assert_allclose(read_log("loss"), losses, rtol=1e-5)
    assert_same_trees(load_file("run/model.safetensors"), flatten(trained))


def test_scanned_weights_are_a_parameter_for_each_layer() -> None:
    def loss(params: Any, batch: Any) -> Any:
        return jax.jit(stacked_loss)(params, *batch)

    assert_trains_alike(loss, STACKED, ROWS, cluster="local:2", pin="pp=2", out="run")
    assert load_file("run/model.safetensors")["layers.w.2"].shape == (8, 8)
    oslo_opt.export(oslo_opt.jax.Model(loss, STACKED), EXAMPLE, path="model.mlir")
    assert "oslo.concat" not in run("oslo import model.mlir").stdout


def test_arguments_without_locations_go_by_number() -> None:
    ir = run(f"oslo import {lower(stacked_loss, STACKED, *EXAMPLE, locations=False)}").stdout
    assert all(f'oslo.parameter "arg{number}"' in ir for number in (0, 1, 2))
    assert all(f'oslo.input "arg{number}"' in ir for number in (3, 4))


def test_dropout_is_oslos_own() -> None:
    model = oslo_opt.jax.Model(lambda w, x: oslo_opt.jax.dropout(x @ w, 0.25).mean(), draw(8, 2))
    ir = run(f"oslo import {oslo_opt.export(model, EXAMPLE[0], path='model.mlir').path}").stdout
    assert "rate 2.500000e-01 site 0" in ir


def test_refusals_say_what_to_do() -> None:
    def loss(w: Any, x: Any) -> Any:
        with jax.named_scope("noise"):
            x = x * jax.random.bernoulli(jax.random.key(0), 0.5, x.shape)
        with jax.named_scope("ranking"):
            return jnp.sort(x @ w).mean()

    message = run(f"oslo plan {lower(loss, draw(8, 2), EXAMPLE[0])}", status=1).stderr
    assert all(part in message for part in ("stablehlo.sort", "ranking", "jax.random", "noise"))

    assert "--batch 8" in refusal(f"oslo plan {lower(stacked_loss, STACKED, *EXAMPLE)} --batch 8")
    Path("custom.mlir").write_text(jax.jit(stacked_loss).lower(STACKED, *EXAMPLE).as_text())
    assert "print_generic_op_form=True" in refusal("oslo plan custom.mlir")
