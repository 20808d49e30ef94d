"""Trains a small JAX transformer on two tensor-parallel CPU ranks, with a policy by name.

Each layer keeps its attention's context on the device, swaps the MLP's hidden activation to the
host, and recomputes the rest. Names come from `jax.named_scope` and `checkpoint_name`.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.ad_checkpoint import checkpoint_name

import oslo_opt
import oslo_opt.jax

VOCABULARY, LENGTH, WIDTH, HEADS, LAYERS = 96, 32, 64, 4, 2
BATCH, STEPS, RATE = 8, 20, 0.1


def make_params() -> dict[str, Any]:
    random = np.random.default_rng(0)

    def matrix(rows: int, columns: int) -> jax.Array:
        return jnp.asarray(random.normal(0, 0.05, (rows, columns)), jnp.float32)

    def norm() -> dict[str, jax.Array]:
        return {"scale": jnp.ones(WIDTH), "bias": jnp.zeros(WIDTH)}

    def layer() -> dict[str, Any]:
        return {
            "attention": {"norm": norm(), **{name: matrix(WIDTH, WIDTH) for name in "qkvo"}},
            "mlp": {
                "norm": norm(),
                "up": matrix(WIDTH, 4 * WIDTH),
                "down": matrix(4 * WIDTH, WIDTH),
            },
        }

    return {
        "tokens": matrix(VOCABULARY, WIDTH),
        "positions": matrix(LENGTH, WIDTH),
        "layers": [layer() for _ in range(LAYERS)],
        "norm": norm(),
    }


def make_data() -> dict[str, Any]:
    """Each row counts up from a random token."""
    starts = np.random.default_rng(1).integers(VOCABULARY, size=(BATCH * STEPS, 1))
    tokens = (starts + np.arange(LENGTH + 1)) % VOCABULARY
    return {"tokens": tokens[:, :-1], "labels": tokens[:, 1:]}


def dense(params: Any, name: str, x: jax.Array) -> Any:
    with jax.named_scope(name):
        return x @ params[name]


@jax.named_scope("norm")
def layer_norm(params: Any, x: jax.Array) -> Any:
    unit = (x - x.mean(-1, keepdims=True)) * jax.lax.rsqrt(x.var(-1, keepdims=True) + 1e-5)
    return unit * params["scale"] + params["bias"]


@jax.named_scope("attention")
def attention(params: Any, x: jax.Array) -> Any:
    x = layer_norm(params["norm"], x)
    q, k, v = (dense(params, name, x).reshape(*x.shape[:2], HEADS, -1) for name in "qkv")
    context = jax.nn.dot_product_attention(q, k, v, is_causal=True)
    return dense(params, "o", context.reshape(x.shape))


@jax.named_scope("mlp")
def mlp(params: Any, x: jax.Array) -> Any:
    x = layer_norm(params["norm"], x)
    hidden = checkpoint_name(dense(params, "up", x), "mlp.hidden")
    return dense(params, "down", jax.nn.gelu(hidden))


def loss(params: Any, batch: Any) -> jax.Array:
    x = params["tokens"][batch["tokens"]] + params["positions"]
    for layer in params["layers"]:
        x = x + attention(layer["attention"], x)
        x = x + mlp(layer["mlp"], x)
    logits = layer_norm(params["norm"], x) @ params["tokens"].T
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), batch["labels"][..., None], -1).mean()


def train() -> tuple[oslo_opt.Run, Any]:
    model = oslo_opt.jax.Model(loss, make_params())
    run = oslo_opt.fit(
        model,
        make_data(),
        cluster="local:2",
        pin={"tp": 2},
        keep=r"attention\.context",
        swap=r"mlp\.hidden",
        recompute=".*",
        list_activations=True,
        batch=BATCH,
        steps=STEPS,
        optimizer="sgd",
        lr=RATE,
        weight_decay=0,
        clip=0,
        shuffle=False,
    )
    return run, model.params


if __name__ == "__main__":
    _, trained = train()
    first = {name: rows[:BATCH] for name, rows in make_data().items()}
    print(f"loss in JAX: {loss(make_params(), first):.3f} before, {loss(trained, first):.3f} after")
