"""Compiled Keras models train through `oslo_opt` as they do by themselves."""

import runpy
from typing import Any

import keras
import numpy as np
import pytest
from keras import layers
from torch.nn.attention import SDPBackend, sdpa_kernel

import oslo_opt
from comparison import Tensors, assert_same_changes, assert_same_losses
from product import ROOT

RANDOM = np.random.default_rng(0)


def normal(*shape: int) -> Any:
    return RANDOM.normal(size=shape).astype("float32")


def copy_state(model: Any) -> Tensors:
    return {
        f"{at} {each.path}": each.value.detach().clone() for at, each in enumerate(model.weights)
    }


def assert_trains_alike(model: Any, data: tuple[Any, ...], batch: int, train: Any) -> Any:
    """`train` runs an epoch with Oslo. The model then goes back, and runs it with Keras."""
    before = copy_state(model)
    result = train()
    trained = copy_state(model)
    model.set_weights([value.numpy() for value in before.values()])
    losses = []
    for first in range(0, len(keras.tree.flatten(data)[0]), batch):
        model.reset_metrics()
        rows = keras.tree.map_structure(lambda array, at=first: array[at : at + batch], data)
        losses.append(model.train_on_batch(*rows, return_dict=True)["loss"])
    assert_same_losses(result.losses, losses)
    assert_same_changes(before, trained, copy_state(model))
    return result


def assert_fits_alike(model: Any, data: tuple[Any, ...], batch: int, **flags: Any) -> None:
    one = keras.tree.map_structure(lambda array: array[:1], data)
    exported = oslo_opt.export(model, one)
    assert_trains_alike(
        model,
        data,
        batch,
        lambda: oslo_opt.fit(exported, data, batch=batch, shuffle=False, **flags),
    )


def test_the_example_with_branches() -> None:
    example = runpy.run_path(str(ROOT / "docs/examples/keras_branches.py"))
    model, data = example["make_model"](), example["make_data"](rows=48)
    result = assert_trains_alike(
        model, data, example["BATCH"], lambda: example["train"](model, data)
    )
    assert (result.plan.layout["pp"], result.plan.layout["dp"]) == (2, 2)


def test_batch_norm_frozen_layers_regularisers_and_a_short_batch() -> None:
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            layers.Conv2D(4, 3, padding="same", kernel_regularizer="l2", use_bias=False),
            layers.BatchNormalization(momentum=0.5),
            layers.MaxPooling2D(),
            layers.Flatten(),
            layers.Dense(8, activation="tanh", trainable=False),
            layers.Dense(8, activity_regularizer=keras.regularizers.L1L2(0.01, 0.02)),
            layers.Dense(3, activation="softmax"),
        ]
    )
    optimizer = keras.optimizers.SGD(0.05, weight_decay=0.1, global_clipnorm=0.5)
    model.compile(optimizer, "categorical_crossentropy")
    labels = np.eye(3, dtype="float32")[RANDOM.integers(3, size=14)]
    assert_fits_alike(model, (normal(14, 6, 6, 2), labels), batch=6, cluster="local:2", pin="dp=2")


def test_masks_reach_attention_and_the_loss() -> None:
    keras.utils.set_random_seed(0)
    tokens = keras.Input((8,), dtype="int32")
    x = layers.Embedding(20, 16, mask_zero=True)(tokens)
    mixed = layers.LayerNormalization()(layers.Add()([x, layers.MultiHeadAttention(2, 8)(x, x)]))
    model = keras.Model(tokens, [layers.Dense(20)(mixed), layers.Dense(20)(x)])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile("sgd", [loss, loss])
    present = np.arange(8) < RANDOM.integers(2, 9, size=(10, 1))
    inputs, labels = RANDOM.integers(1, 20, size=(2, 10, 8))
    # PyTorch's fused kernel has wrong gradients for a query whose keys are all hidden.
    with sdpa_kernel(SDPBackend.MATH):
        assert_fits_alike(model, (inputs * present, [labels, labels]), batch=4, pin="microbatch=2")


@pytest.mark.parametrize(
    ("layer", "variance"),
    [
        (lambda: layers.Dropout(0.75), 3),
        (lambda: layers.SpatialDropout1D(0.2, seed=1), 0.25),
        (lambda: layers.GaussianNoise(0.5), 0.25),
    ],
)
def test_random_layers_draw_anew_in_each_step(layer: Any, variance: float) -> None:
    model = keras.Sequential([layers.LayerNormalization(beta_initializer="ones"), layer()])
    model.compile(keras.optimizers.SGD(0.0), "mse")
    ones = np.ones((128, 2, 64), "float32")
    first, second = oslo_opt.fit(model, (ones, ones), batch=128, steps=2).losses
    assert first != second
    assert [first, second] == pytest.approx([variance] * 2, rel=0.1)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("SGD", {"momentum": 0.8, "nesterov": True}),
        ("Adam", {"beta_1": 0.7, "beta_2": 0.6, "epsilon": 0.01, "amsgrad": True}),
        ("RMSprop", {"rho": 0.8, "epsilon": 0.01, "momentum": 0.5, "centered": True}),
        ("Adagrad", {"epsilon": 0.1}),
        ("Lamb", {"epsilon": 0.01}),
    ],
)
def test_an_optimizer_keeps_its_settings(kind: str, settings: dict[str, Any]) -> None:
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((3,)), layers.Dense(5, "tanh"), layers.Dense(2)])
    optimizer = getattr(keras.optimizers, kind)(0.05, weight_decay=0.5, **settings)
    optimizer.exclude_from_weight_decay(var_list=[model.layers[0].kernel], var_names=["bias"])
    model.compile(optimizer, "mse")
    assert_fits_alike(model, (normal(16, 3), normal(16, 2)), batch=4)


@pytest.mark.parametrize(
    ("optimizer", "cause"),
    [
        (lambda: "nadam", "the optimizer is Nadam"),
        (lambda: keras.optimizers.SGD(clipvalue=0.5), "clipvalue=0.5"),
        (lambda: keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(1.0, 9)), "schedule"),
    ],
)
def test_an_optimizer_that_oslo_lacks_is_not_replaced_in_silence(
    optimizer: Any, cause: str
) -> None:
    model = keras.Sequential([layers.Dense(2)])
    model.compile(optimizer(), "mse")
    with pytest.raises(oslo_opt.OsloError, match=cause):
        oslo_opt.fit(model, (normal(8, 3), normal(8, 2)))
