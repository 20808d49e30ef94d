"""Traced models evaluate and predict as their frameworks do in evaluation mode."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import transformers
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

import oslo_opt
from product import VOCABULARY, read_json, refusal, run


class Classifier(nn.Module):
    """Its modes differ in batch norm, dropout, stochastic depth and an auxiliary loss."""

    def __init__(self, drops_paths: bool = True) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(2, 6, 3), nn.BatchNorm2d(6), nn.ReLU(), nn.Dropout(0.3))
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Conv2d(6, 6, 3, padding=1), nn.BatchNorm2d(6)) for _ in range(2)
        )
        self.aux, self.head = nn.Linear(6, 3), nn.Linear(6, 3)
        self.drops_paths = drops_paths
        for name, buffer in self.named_buffers():
            if "running" in name:
                buffer.uniform_(0.5, 1.5)

    def forward(self, image: Tensor, label: Tensor) -> dict[str, Tensor]:
        early = x = self.stem(image)
        for block in self.blocks:
            y = block(x)
            if self.training and self.drops_paths:
                y = y * y.new_empty(y.shape[0], 1, 1, 1).bernoulli_(0.7) / 0.7
            x = F.gelu(x + y)
        logits = self.head(x.mean((2, 3)))
        loss = F.cross_entropy(logits, label, ignore_index=2)
        if self.training:
            loss = loss + 0.3 * F.cross_entropy(self.aux(early.mean((2, 3))), label)
        return {"loss": loss, "logits": logits, "features": x, "scale": self.head.weight.abs()}


def draw_images(rows: int = 11) -> dict[str, Tensor]:
    return {"image": torch.randn(rows, 2, 8, 8), "label": torch.arange(rows) % 3}


def test_both_modes_of_an_export() -> None:
    model, data = Classifier(), draw_images()
    trainer = oslo_opt.build(model, data, batch=4, cluster="local:4", pin={"dp": 2, "h": 2})
    with torch.no_grad():
        wanted = model.eval()(**data)
    hits = (wanted["logits"].argmax(1) == data["label"])[data["label"] != 2]
    assert oslo_opt.evaluate(trainer, data) == pytest.approx(
        {"loss": wanted["loss"].item(), "accuracy": hits.float().mean().item()}, rel=1e-5
    )
    found = oslo_opt.predict(trainer, {"image": data["image"]})
    assert found.keys() == {"logits", "features"}
    for name, values in found.items():
        np.testing.assert_allclose(values, wanted[name], atol=1e-5)


def test_training_is_planned_as_without_evaluation() -> None:
    oslo_opt.export(Classifier(), draw_images(), path="both.pt2")
    with zipfile.ZipFile("both.pt2") as both, zipfile.ZipFile("one.pt2", "w") as one:
        for entry in both.namelist():
            content = both.read(entry)
            if entry.endswith("oslo.json"):
                content = json.dumps(json.loads(content) | {"evaluation_error": "no"}).encode()
            one.writestr(entry, content)
    plans = [
        oslo_opt.plan(file, batch=8, cluster="h100:2", pin={"pp": 2}, list_activations=True)
        for file in ("both.pt2", "one.pt2")
    ]
    for key in ("step_seconds", "peak_bytes", "placements", "activations"):
        assert plans[0].json[key] == plans[1].json[key]


def test_an_export_of_one_mode() -> None:
    """Dropout and batch norm are turned off. Of anything else, the export does not tell."""
    data = draw_images(4)
    save_file(data, "data.safetensors")
    model = Classifier(drops_paths=False)
    torch.export.save(torch.export.export(model, (), data), "model.pt2")
    run("oslo predict model.pt2 --data data.safetensors --out out.safetensors")
    with torch.no_grad():
        wanted = model.eval()(**data)["logits"]
    torch.testing.assert_close(load_file("out.safetensors")["logits"], wanted)

    torch.export.save(torch.export.export(Classifier(), (), data), "model.pt2")
    message = refusal("oslo evaluate model.pt2 --data data.safetensors")
    assert "aten.bernoulli" in message
    assert "oslo_opt.export" in message


class Odd(nn.Module):
    def __init__(self, change: Any) -> None:
        super().__init__()
        self.layer, self.change = nn.Linear(3, 3), change

    def forward(self, x: Tensor) -> Tensor:
        return self.change(self.layer(x), self.training).square().mean()


@pytest.mark.filterwarnings("ignore:only training mode")
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda y, _: F.dropout(y, 0.5), "drops elements in evaluation mode too"),
        (lambda y, trains: y if trains else y.erfinv(), "aten.erfinv is not supported"),
        (lambda y, trains: y if trains or y.sum() > 0 else -y, "could not be exported"),
    ],
)
def test_what_can_only_be_trained(change: Any, message: str) -> None:
    x = torch.randn(4, 3)
    save_file({"x": x}, "data.safetensors")
    oslo_opt.export(Odd(change), x, path="model.pt2")
    train = "oslo train model.pt2 --data data.safetensors"
    assert message in refusal(f"{train} --val-data data.safetensors")
    run(train)


class Weather(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.step = nn.Conv2d(4, 2, 3, padding=1)

    def forward(self, state: Tensor, sun: Tensor, land: Tensor) -> Tensor:
        return state + self.step(torch.cat([state, sun, land], 1)).tanh()


def test_rollout() -> None:
    """The state is fed back, the sun is given for each step, and the land is held."""
    model = Weather()
    state, sun, land = torch.randn(5, 2, 7, 6), torch.randn(5, 4, 1, 7, 6), torch.randn(5, 1, 7, 6)
    example = {"state": state, "sun": sun[:, 0], "land": land, "next": state}
    exported = oslo_opt.export(model, example, loss=lambda y, all: F.mse_loss(y, all["next"]))
    data = {"state": state, "sun": sun, "land": land}
    layout = {"cluster": "local:4", "pin": {"h": 2, "w": 2, "microbatch": 2}, "batch": 4}
    found = oslo_opt.predict(exported, data, rollout=3, **layout)["output"]
    with torch.no_grad():
        for step in range(3):
            state = model(state, sun[:, step], land)
            np.testing.assert_allclose(found[:, step], state, atol=1e-5)
    with pytest.raises(oslo_opt.CompilerError, match="holds 'sun' for 4 steps"):
        oslo_opt.predict(exported, data, rollout=5, **layout)


def test_a_module_without_a_loss() -> None:
    model, x = nn.Sequential(nn.Linear(3, 4), nn.Dropout(), nn.Linear(4, 2)), torch.randn(3, 3)
    found = oslo_opt.predict(model, x)["output"]
    np.testing.assert_allclose(found, model.eval()(x).detach(), atol=1e-6)


def test_keras() -> None:
    import keras

    layers = keras.layers
    model = keras.Sequential(
        [
            layers.Input((5,)),
            layers.Dense(8),
            layers.BatchNormalization(moving_mean_initializer="normal"),
            layers.GaussianNoise(0.5),
            layers.Dropout(0.5),
            layers.Dense(3),
        ]
    )
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile("sgd", loss, metrics=["accuracy"])
    x, y = np.random.default_rng(0).normal(size=(10, 5)).astype("f4"), np.arange(10) % 3
    found = oslo_opt.evaluate(model, (x, y), batch=4, cluster="local:2")
    assert found == pytest.approx(model.evaluate(x, y, verbose=0, return_dict=True), rel=1e-5)


def test_jax() -> None:
    import jax.numpy as jnp

    import oslo_opt.jax

    def loss(params: Any, batch: Any) -> Any:
        y = oslo_opt.jax.dropout(jnp.tanh(batch["x"] @ params["a"]), 0.5) @ params["b"]
        return jnp.mean((y - batch["y"]) ** 2), {"y": y, "spread": jnp.sort(y, axis=0)[0]}

    draw = np.random.default_rng(0).normal
    params = {"a": jnp.asarray(draw(size=(3, 5))), "b": jnp.asarray(draw(size=(5, 2)))}
    data = {"x": draw(size=(7, 3)).astype("f4"), "y": draw(size=(7, 2)).astype("f4")}
    trainer = oslo_opt.build(oslo_opt.jax.Model(loss, params), data, batch=4)
    value, outputs = loss(params, data)
    assert oslo_opt.evaluate(trainer, data) == pytest.approx({"loss": float(value)}, rel=1e-5)
    found = oslo_opt.predict(trainer, {"x": data["x"]})
    assert list(found) == ["y"]
    np.testing.assert_allclose(found["y"], outputs["y"], atol=1e-5)


def test_a_transformers_folder_predicts_without_labels() -> None:
    sizes = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 24}
    config = transformers.BertConfig(
        vocab_size=VOCABULARY, num_hidden_layers=1, num_labels=3, **sizes
    )
    model = transformers.BertForSequenceClassification(config)
    model.save_pretrained("model")
    tokens = torch.randint(VOCABULARY, (5, 7))
    save_file({"input_ids": tokens}, "data.safetensors")
    run("oslo predict model --data data.safetensors --batch 4 --out out.safetensors --json p.json")
    assert read_json("p.json")["fits"]
    with torch.no_grad():
        torch.testing.assert_close(load_file("out.safetensors")["logits"], model.eval()(tokens)[0])
    assert not list(Path().glob(".*.partial"))
