"""Hugging Face folders that no native importer reads train as they do in transformers.

OSLO_ALL_FAMILIES=1 runs every model that docs/models.md lists as matching.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from comparison import RATE, assert_same_changes, assert_same_losses, copy_state, train
from families import LENGTH, VOCABULARY, make_data, make_model
from oslo_opt import _folders
from product import cluster_flags, read_json, read_log, refusal, run, write_config
from reference import stored_names

ROWS, BATCH = 10, 4
FIT = f"--batch {BATCH} --optimizer sgd --lr {RATE} --clip 0 --no-shuffle"

HEADS = {
    "L": "ForCausalLM",
    "M": "ForMaskedLM",
    "G": "ForConditionalGeneration",
    "S": "ForSequenceClassification",
    "T": "ForTokenClassification",
    "Q": "ForQuestionAnswering",
    "C": "ForMultipleChoice",
    "I": "ForImageClassification",
    "H": "LMHeadModel",
    "X": "MTModel",
}
STAGES = {"hidden_sizes": [8, 16], "depths": [1, 2]}
# The prefix of the classes' names: its heads, and what it needs besides small sizes.
FAMILIES: dict[str, tuple[str, dict[str, Any]]] = {
    "Albert": ("MSTQC", {"embedding_size": 16}),
    "Bart": ("GLSQ", {}),
    "Beit": ("I", {}),
    "Bert": ("MSTQC", {}),
    "BigBird": ("M", {"attention_type": "original_full"}),
    "BioGpt": ("LS", {}),
    "Blenderbot": ("GL", {}),
    "BlenderbotSmall": ("G", {}),
    "Bloom": ("LS", {}),
    "Camembert": ("M", {}),
    "CodeGen": ("L", {}),
    "Cohere": ("L", {}),
    "ConvBert": ("M", {}),
    "ConvNext": ("I", STAGES | {"num_stages": 2}),
    "CTRL": ("H", {}),
    "Data2VecText": ("M", {}),
    "Deberta": ("MS", {}),
    "DebertaV2": ("MSQ", {"relative_attention": True, "pos_att_type": ["p2c", "c2p"]}),
    "DeiT": ("I", {}),
    "Dinov2": ("I", {}),
    "DistilBert": ("MSTQ", {}),
    "Electra": ("MSQ", {"embedding_size": 16}),
    "Ernie": ("M", {}),
    "Esm": ("M", {"mask_token_id": 2, "position_embedding_type": "rotary"}),
    "Falcon": ("LS", {}),
    "FNet": ("M", {}),
    "Gemma": ("LST", {}),
    "Gemma2": ("LS", {}),
    "Gemma3": ("L", {}),
    "Glm": ("L", {}),
    "GPT2": ("HSTQ", {}),
    "GPTBigCode": ("L", {}),
    "GPTJ": ("LSQ", {}),
    "GPTNeo": ("LSTQ", {"attention_types": [[["global", "local"], 1]]}),
    "GPTNeoX": ("LSQ", {}),
    "Granite": ("L", {}),
    "Helium": ("L", {}),
    "Llama": ("LSTQ", {}),
    "LongT5": ("G", {"local_radius": 3, "decoder_start_token_id": 1}),
    "M2M100": ("G", {}),
    "Mamba": ("L", {"state_size": 4}),
    "Marian": ("X", {}),
    "MBart": ("GSQ", {}),
    "MegatronBert": ("M", {}),
    "Mistral": ("LS", {}),
    "MobileBert": ("M", {"intra_bottleneck_size": 16, "embedding_size": 16}),
    "ModernBert": ("MS", {"local_attention": 4}),
    "MPNet": ("MS", {}),
    "Mpt": ("L", {}),
    "MT5": ("G", {}),
    "Nemotron": ("L", {}),
    "Olmo": ("L", {}),
    "Olmo2": ("L", {}),
    "OpenAIGPT": ("H", {}),
    "OPT": ("LSQ", {}),
    "Pegasus": ("G", {}),
    "Persimmon": ("L", {}),
    "Phi": ("L", {}),
    "Phi3": ("LS", {}),
    "PLBart": ("G", {}),
    "PoolFormer": ("I", STAGES | {"num_encoder_blocks": 2}),
    "Qwen2": ("LS", {}),
    "Qwen3": ("LQ", {}),
    "RegNet": ("I", STAGES | {"embedding_size": 8, "groups_width": 4}),
    "RemBert": ("M", {"input_embedding_size": 16, "output_embedding_size": 24}),
    "ResNet": ("I", STAGES | {"embedding_size": 8}),
    "Roberta": ("MSTQ", {}),
    "RoFormer": ("M", {}),
    "Segformer": ("I", STAGES | {"num_encoder_blocks": 2, "num_attention_heads": [2, 2]}),
    "SmolLM3": ("L", {}),
    "SqueezeBert": ("M", {}),
    "StableLm": ("L", {}),
    "Starcoder2": ("L", {}),
    "Swin": ("I", {"embed_dim": 8, "depths": [2, 2], "num_heads": [2, 2], "window_size": 2}),
    "T5": ("GSQ", {"decoder_start_token_id": 1}),
    "ViT": ("I", {}),
    "XGLM": ("L", {}),
    "XLM": ("S", {}),
    "XLMRoberta": ("MS", {}),
    "XLNet": ("S", {"d_inner": 48, "d_head": 8}),
}
# Those that every run takes, and their layouts.
LAYOUTS = {
    "AlbertForQuestionAnswering": "2:tp=2",
    "BartForSequenceClassification": "2:dp=2",
    "BlenderbotForConditionalGeneration": "2:pp=2",
    "ConvBertForMaskedLM": "1",
    "FNetForMaskedLM": "3:cp=3",
    "GemmaForTokenClassification": "2:tp=2",
    "GPTJForCausalLM": "2:tp=2",
    "GPTNeoForQuestionAnswering": "1",
    "ResNetForImageClassification": "2:dp=2",
    "T5ForConditionalGeneration": "1",
    "ViTForImageClassification": "1",
}
MODELS = {
    prefix + HEADS[head]: changes for prefix, (heads, changes) in FAMILIES.items() for head in heads
}


def save(name: str, **changes: Any) -> tuple[Any, dict[str, torch.Tensor]]:
    """Writes model/ and data.safetensors."""
    made = make_model(name, **changes)
    made.save_pretrained("model")
    data = make_data(made, ROWS)
    save_file(data, "data.safetensors")
    return type(made).from_pretrained("model"), data


def export_here(data: dict[str, torch.Tensor]) -> dict[str, Any]:
    """What `oslo` has Python do, without the seconds that another Python takes to start."""
    columns = {
        name: {"type": "float" if rows.is_floating_point() else "integer", "shape": rows.shape[1:]}
        for name, rows in data.items()
    }
    config = Path("model/config.json").read_text()
    request = {"config": config, "set": [], "added": [], "columns": columns, "sequence": None}
    Path("request.json").write_text(json.dumps(request | {"predicts": False, "packed": False}))
    _folders.main(Path())
    return read_json("reply.json")


def assert_run_is_right(model: Any, data: dict[str, torch.Tensor]) -> None:
    before = copy_state(model)
    losses = train(model, lambda at: model(**{k: v[at] for k, v in data.items()}).loss, ROWS, BATCH)
    assert_same_losses(read_log("loss"), losses)
    assert stored_names("run") == stored_names("model")
    trained = type(model).from_pretrained("run")
    assert_same_changes(before, trained.state_dict(), model.state_dict())


@pytest.mark.parametrize("name", MODELS if os.environ.get("OSLO_ALL_FAMILIES") else LAYOUTS)
def test_family(name: str) -> None:
    model, data = save(name, **MODELS[name])
    assert export_here(data).get("error") is None
    layout = cluster_flags(LAYOUTS.get(name, "1"))
    run(f"oslo train model.pt2 --weights model --data data.safetensors {FIT} {layout}")
    assert_run_is_right(model, data)


def test_a_folder_is_exported_once_and_its_code_never_runs(monkeypatch: pytest.MonkeyPatch) -> None:
    model, _ = save("Qwen2ForCausalLM", tie_word_embeddings=True)
    tokens = torch.randint(VOCABULARY, (ROWS, LENGTH))
    np.save("data.npy", tokens.numpy())
    Path("transformers.py").write_text("raise SystemExit('the working folder is on the path')")
    Path("bin").mkdir()
    Path("bin/python3").write_text(f'#!/bin/sh\necho >>starts\nexec "{sys.executable}" "$@"\n')
    Path("bin/python3").chmod(0o755)
    monkeypatch.setenv("OSLO_PYTHON", "bin/python3")

    run("oslo plan model --data data.npy --batch 16 --cluster h100:2")
    run(f"oslo train model --data data.npy {FIT}")
    assert Path("starts").read_text() == "\n"
    assert_run_is_right(model, {"input_ids": tokens, "labels": tokens})


def test_a_config_with_another_head_starts_from_the_models_own_initialiser() -> None:
    write_config("llama", initializer_range=0.25, pad_token_id=1)
    save_file(make_data(make_model("LlamaForSequenceClassification"), ROWS), "data.safetensors")
    run(
        "oslo train model/config.json --data data.safetensors --steps 1 --lr 0 --set num_labels=3"
        " --set 'architectures=[\"LlamaForSequenceClassification\"]'"
    )
    weights = load_file("run/model.safetensors")
    assert weights["score.weight"].shape == (3, 48)
    assert weights["model.layers.1.mlp.up_proj.weight"].std() == pytest.approx(0.25, rel=0.1)
    assert weights["model.norm.weight"].eq(1).all()
    assert len(read_json("run/config.json")["id2label"]) == 3


def test_old_names_in_a_checkpoint_are_read_and_kept() -> None:
    model, data = save("BertForMaskedLM")
    old = {
        name.removeprefix("bert.").replace("Norm.weight", "Norm.gamma"): tensor
        for name, tensor in load_file("model/model.safetensors").items()
    }
    save_file(old, "model/model.safetensors", {"format": "pt"})
    export_here(data)
    run(f"oslo train model.pt2 --weights model --data data.safetensors {FIT}")
    assert_run_is_right(model, data)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"decoder_layerdrop": 0.1}, "set the probability to 0 with --set decoder_layerdrop=0"),
        ({"model_type": "own"}, "a folder's own code is never run"),
        ({"auto_map": {"AutoModel": "own.Model"}}, "--set auto_map=null"),
        ({"architectures": ["BartModel"]}, "BartModel computes no loss"),
        ({"architectures": ["Trainer"]}, "wanted one of BartForCausalLM"),
    ],
)
def test_what_the_exporter_refuses(changes: dict[str, Any], cause: str) -> None:
    _, data = save("BartForConditionalGeneration")
    Path("model/config.json").write_text(json.dumps(read_json("model/config.json") | changes))
    assert cause in export_here(data)["error"]


def test_exported_experts_are_refused_with_the_ways_out() -> None:
    _, data = save("MixtralForSequenceClassification")
    assert "only the native importers read" in export_here(data)["error"]


def test_without_python_the_message_says_what_to_install(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("OSLO_PYTHON", "./absent")
    write_config("llama", model_type="qwen2")
    assert "pip install torch transformers" in refusal("oslo plan model")
