"""Tiny stand-ins for the files and the Python names that the manual's examples take as given."""

import gzip
import json
import math
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.numpy import save_file
from torch import nn
from torch.nn import functional

import oslo_opt
from product import PROGRAMS, ROOT, run
from reference import save_random_model
from texts import CHATML, SIZE, make_messages, make_text, make_tokenizer, write_records

Names = dict[str, Any]
ROWS = 64
SMALL_BERT = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}


def link(name: str, target: Path | str) -> None:
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).symlink_to(target)


def save_language_model(folder: str, family: str, **sizes: int) -> None:
    save_random_model(family, vocab_size=SIZE, **sizes)
    make_tokenizer(template=CHATML).save_pretrained("model")
    Path(folder).parent.mkdir(exist_ok=True)
    Path("model").rename(folder)


def save_tokens() -> None:
    tokens = np.random.default_rng(0).integers(SIZE, size=(16, 128), dtype=np.uint16)
    for folder in ("web", "code", "shards", "fineweb", "corpus"):
        Path(folder).mkdir()
    for name in ("tokens", "train", "val", "test", "more", "web/0", "code/0", "shards/0"):
        np.save(name, tokens)
    np.save("prompts", tokens[:2, :8])
    for name in ("train", "val"):
        np.savez(name, input_ids=tokens)
        tokens.tofile(f"fineweb/web_{name}_0.bin")
    save_file({"input_ids": tokens}, "chat.safetensors")
    Path("book.txt").write_text(make_text(600))
    write_records("corpus/0.jsonl", [{"text": make_text(50, seed)} for seed in range(4)])
    chat = {"messages": make_messages("user: rain", "assistant: yes")}
    Path("chats.jsonl.gz").write_bytes(gzip.compress(json.dumps(chat).encode()))


class Classifier(nn.Module):
    """Gives its loss, so that it can be exported alone."""

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Linear(6, 2)

    def forward(self, x, y):
        return functional.cross_entropy(self.body(x), y)


def draw_samples() -> tuple[torch.Tensor, torch.Tensor]:
    return torch.randn(ROWS, 6), torch.randint(2, (ROWS,))


def save_export(name: str, model: nn.Module, data: str, **inputs: torch.Tensor) -> None:
    batch = {0: torch.export.Dim("batch")}
    example = tuple(tensor[:4] for tensor in inputs.values())
    program = torch.export.export(model, example, dynamic_shapes=[batch] * len(example))
    torch.export.save(program, name)
    save_file({key: tensor.numpy() for key, tensor in inputs.items()}, data)


def make_common_files() -> None:
    """In the working folder. A folder stands in for a hub model, or a built-in one, of its name."""
    link("build/bin", PROGRAMS)
    link("build/standins", PROGRAMS.parent / "standins")
    for folder in ("docs", "test"):
        link(folder, ROOT / folder)
    shutil.copy(ROOT / "docs/examples/mlp.mlir", "model.mlir")
    save_language_model("gpt2", "gpt2", n_positions=1024, n_embd=16, n_layer=1)
    link("my-gpt2", "gpt2")
    link("openai-community/gpt2", "../gpt2")
    save_language_model("llama", "llama", max_position_embeddings=1024, num_hidden_layers=1)
    link("HuggingFaceTB/SmolLM2-135M-Instruct", "../llama")
    save_tokens()
    x, y = draw_samples()
    save_export("model.pt2", Classifier(), "data.safetensors", x=x, y=y)
    link("images.safetensors", "data.safetensors")
    Path("hosts").write_text("localhost slots=4\n")
    run("oslo build gpt2 --seq 128 --cluster local:4 -o trainer --json plan.json")
    run("oslo plan gpt2 --seq 128 --cluster local:2 --json other.json")
    run("./trainer fit --weights gpt2 --data tokens.npy --steps 1 --save-every 1")


def make_common_names() -> Names:
    images, labels = draw_samples()
    return {
        "F": functional,
        "math": math,
        "oslo_opt": oslo_opt,
        "torch": torch,
        "model": nn.Linear(6, 2),
        "images": images,
        "labels": labels,
        "held_out": draw_samples(),
    }


# What single pages need besides, by the page's name. Each writes its files, and gives its names.
OF_PAGE: dict[str, Callable[[], Names]] = {}


def of_page(name: str) -> Callable[[Callable[[], Names]], None]:
    return lambda make: OF_PAGE.update({name: make})


@of_page("checkpoints")
def _two_trainers() -> Names:
    link("four-ranks", "trainer")
    run("oslo build --plan other.json -o two-ranks")
    return {}


@of_page("coming-from")
def _keras_model() -> Names:
    import keras

    model = keras.Sequential([keras.Input((6,)), keras.layers.Dense(2, activation="softmax")])
    model.compile("sgd", "sparse_categorical_crossentropy")
    x, y = draw_samples()
    shutil.rmtree("gpt2")
    save_language_model("gpt2", "gpt2", n_positions=128, n_embd=16)
    return {"model": model, "x": x.numpy(), "y": y.numpy()}


@of_page("data")
def _streams() -> Names:
    dataset = torch.utils.data.TensorDataset(*draw_samples())
    return {"dataset": dataset, "crawl": lambda: np.load("tokens.npy")}


@of_page("fine-tuning")
def _base_model() -> Names:
    import peft

    return {"peft": peft, "base_model": transformers.AutoModelForCausalLM.from_pretrained("gpt2")}


@of_page("importing")
def _model_with_its_loss() -> Names:
    x, y = draw_samples()
    return {"model": Classifier(), "x": x, "y": y}


@of_page("models")
def _other_families() -> Names:
    bert = transformers.BertConfig(vocab_size=SIZE, num_hidden_layers=1, **SMALL_BERT)
    transformers.BertForSequenceClassification(bert).save_pretrained("my-bert")
    reviews = {"input_ids": np.load("tokens.npy")[:, :8].copy(), "labels": np.arange(16) % 2}
    save_file(reviews, "reviews.safetensors")
    t5 = transformers.T5Config(vocab_size=SIZE, d_model=8, d_ff=8, num_layers=1, num_heads=1)
    t5.update({"architectures": ["T5ForConditionalGeneration"], "decoder_start_token_id": 0})
    t5.save_pretrained("google-t5/t5-small")
    return {}


class EdgeScores(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.score = nn.Linear(3, 4), nn.Linear(4, 1)

    def forward(self, nodes, source, target):
        nodes = self.embed(nodes)
        return self.score(nodes[source] * nodes[target]).squeeze(-1)


@of_page("parallelism")
def _graphs() -> Names:
    source, target = torch.randint(5, (2, 8, 32))
    graphs = (torch.randn(8, 5, 3), source, target), torch.rand(8, 32)
    return {"model": EdgeScores(), "graphs": graphs, "edge_loss": functional.mse_loss}


@of_page("python")
def _bert() -> Names:
    bert = transformers.BertConfig(vocab_size=SIZE, num_hidden_layers=1, **SMALL_BERT)
    transformers.BertModel(bert).save_pretrained("google-bert/bert-base-uncased")
    shutil.rmtree("run")
    return {
        "AutoModelForSequenceClassification": transformers.AutoModelForSequenceClassification,
        "tokenizer": make_tokenizer("words"),
        "texts": [make_text(3, seed) for seed in range(ROWS)],
    }


class Forecaster(nn.Module):
    """Convolves and then filters a field, and gives its loss."""

    def __init__(self) -> None:
        super().__init__()
        self.lift = nn.Conv2d(4, 4, 3, padding=1)

    def forward(self, now, later):
        return functional.mse_loss(self.transform(self.lift(now)), later)

    def transform(self, field):
        return field


class SpectralForecaster(Forecaster):
    def transform(self, field):
        return torch.fft.irfft2(torch.fft.rfft2(field)[..., :3], s=(8, 8))


@of_page("spatial")
def _scans() -> Names:
    now, later = torch.randn(2, 4, 4, 8, 8)
    save_export("unet.pt2", Forecaster(), "scans.safetensors", now=now.clone(), later=later.clone())
    return {}


@of_page("spectral")
def _fields() -> Names:
    states, futures = torch.randn(2, 4, 4, 8, 8)
    return {"model": SpectralForecaster(), "states": states, "futures": futures}


@of_page("stablehlo")
def _jax_function() -> Names:
    import jax

    def loss_fn(params, batch):
        return ((batch["x"] @ params["w"] - batch["y"]) ** 2).mean()

    params = {"w": np.ones(6, np.float32)}
    data = {"x": draw_samples()[0].numpy(), "y": np.ones(ROWS, np.float32)}
    save_file(params, "start.safetensors")
    save_file(data, "data.safetensors")
    batch = {name: rows[:8] for name, rows in data.items()}
    return {"jax": jax, "loss_fn": loss_fn, "params": params, "data": data, "batch": batch}
