"""Trains a Keras 3 functional model with two branches and two heads on four CPU ranks.

The layout is two pipeline stages, each data-parallel. The losses, their weights, the sample
weights, the regulariser and the optimizer all come from `compile`.
"""

import os
from typing import Any

os.environ["KERAS_BACKEND"] = "torch"

import keras
import numpy as np
from keras import layers

import oslo_opt

BATCH = 16
LAYOUT: dict[str, Any] = {"cluster": "local:4", "pin": {"pp": 2, "dp": 2, "microbatch": 4}}


def make_model() -> Any:
    keras.utils.set_random_seed(0)
    signal = keras.Input((24, 3), name="signal")
    features = keras.Input((10,), name="features")

    x = layers.Conv1D(16, 5, padding="same", activation="gelu")(signal)
    x = layers.Conv1D(32, 3, strides=2, activation="gelu")(x)
    x = layers.GlobalAveragePooling1D()(x)
    y = layers.Dense(32, activation="tanh", kernel_regularizer=keras.regularizers.L2(1e-3))(
        features
    )

    joint = layers.Concatenate()([x, y])
    for _ in range(3):
        inner = layers.Dense(128, activation="gelu")(layers.LayerNormalization()(joint))
        joint = layers.Add()([joint, layers.Dense(64)(inner)])

    kind = layers.Dense(4, name="kind")(joint)
    # One branch also goes round the trunk, and so from the first stage to the last.
    energy = layers.Dense(1, name="energy")(layers.Concatenate()([joint, y]))

    model = keras.Model({"signal": signal, "features": features}, {"kind": kind, "energy": energy})
    model.compile(
        optimizer=keras.optimizers.SGD(0.02),
        loss={
            "kind": keras.losses.SparseCategoricalCrossentropy(from_logits=True),
            "energy": keras.losses.Huber(),
        },
        loss_weights={"kind": 1.0, "energy": 0.5},
    )
    return model


def make_data(rows: int = 10 * BATCH) -> tuple[Any, Any, Any]:
    """`x`, `y` and `sample_weight`, as `model.fit` takes them."""
    random = np.random.default_rng(0)
    signal = random.normal(size=(rows, 24, 3)).astype("float32")
    features = random.normal(size=(rows, 10)).astype("float32")
    targets = {
        "kind": features[:, :4].argmax(1),
        "energy": features[:, 4:5] + signal.mean((1, 2))[:, None],
    }
    weights = random.uniform(0.5, 1.5, rows).astype("float32")
    return {"signal": signal, "features": features}, targets, weights


def train(model: Any, data: tuple[Any, Any, Any]) -> oslo_opt.Run:
    """One epoch. Afterwards `model` has the trained weights."""
    return oslo_opt.fit(model, data, batch=BATCH, shuffle=False, **LAYOUT)


if __name__ == "__main__":
    data = make_data()
    ours, theirs = make_model(), make_model()
    train(ours, data)
    theirs.fit(*data[:2], sample_weight=data[2], batch_size=BATCH, shuffle=False, verbose=0)
    for name, model in ("Oslo", ours), ("Keras", theirs):
        loss = model.evaluate(*data[:2], sample_weight=data[2], verbose=0, return_dict=True)["loss"]
        print(f"loss after an epoch of {name}: {loss:.6f}")
