"""Losses, gradient norms and trained weights equal those of PyTorch."""

from pathlib import Path
from typing import Any

import pytest
import torch
from safetensors.torch import load_file, save_file

from reference import Training, assert_same_training, save_random_model

PADDED = ("attention_mask", "labels")
LLAMA3_ROPE = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
TRAINED_ON_32 = {"original_max_position_embeddings": 32}

CONFIGS: dict[str, dict[str, Any]] = {
    "gpt2": {},
    "gpt2 untied, exact gelu": {"tie_word_embeddings": False, "activation_function": "gelu"},
    "gpt2 scaled by layer": {
        "scale_attn_weights": False,
        "scale_attn_by_inverse_layer_idx": True,
        "activation_function": "quick_gelu",
    },
    "gpt2 aliased keys": {
        "num_hidden_layers": 1,
        "n_inner": 50,
        "layer_norm_epsilon": 0.01,
        "activation_function": "relu",
    },
    "llama": {},
    "llama tied, biased": {"tie_word_embeddings": True, "attention_bias": True, "mlp_bias": True},
    "llama one key head": {"num_key_value_heads": 1, "head_dim": 10, "hidden_act": "relu2"},
    "llama padding row": {"num_key_value_heads": None, "pad_token_id": 5, "rms_norm_eps": 0.01},
    "llama linear rope": {"rope_theta": 50.0, "rope_scaling": {"type": "linear", "factor": 3.0}},
    "llama dynamic rope": {
        "max_position_embeddings": 8,
        "rope_parameters": {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 100.0},
        "hidden_act": "leaky_relu",
    },
    "llama llama3 rope": {
        "rope_theta": 30.0,
        "rope_scaling": {"rope_type": "llama3"} | LLAMA3_ROPE | TRAINED_ON_32,
    },
    "llama yarn rope": {
        "rope_theta": 7.0,
        "rope_parameters": {"rope_type": "yarn", "factor": 4.0, "rope_theta": 50.0} | TRAINED_ON_32,
    },
}

TRAININGS = {
    "llama adamw": Training(optimizer="adamw", clip=0.5),
    "llama mask alone": Training(inputs=("attention_mask",)),
    "gpt2 labels alone": Training(inputs=("labels",)),
    "llama micro-batches": Training("1:microbatch=2", inputs=PADDED),
    "gpt2 short last batch": Training("2:dp=2,microbatch=2", batch=8, rows=17),
    "gpt2 uneven dp": Training("3:dp=3", batch=10, rows=20, inputs=PADDED),
    "llama idle rank": Training("4:dp=4", batch=5, rows=10),
    "gpt2 tp": Training("4:tp=4,sp=0", clip=0.3),
    "gpt2 uneven tp and sp": Training("3:tp=3,sp=1", inputs=PADDED),
    "llama sp": Training("2:tp=2,sp=1"),
    "llama more ranks than key heads": Training("4:tp=4,sp=1"),
    "gpt2 gpipe": Training("2:pp=2,schedule=gpipe,microbatch=2", clip=0.3),
    "llama 1f1b": Training("3:pp=3,schedule=1f1b,microbatch=1", inputs=PADDED),
    "gpt2 all axes": Training("8:dp=2,tp=2,sp=1,pp=2,microbatch=1", clip=1),
    "llama mixed adamw": Training("4:dp=2,pp=2,microbatch=1", optimizer="adamw", clip=1),
    "gpt2 full remat": Training("2:tp=2,sp=1,remat=full"),
    "llama unfused attention": Training("1:remat=selective,attention=unfused", inputs=PADDED),
    "llama swap": Training("2:pp=2,microbatch=2,swap=all"),
    "llama free choice": Training("4"),
    "gpt2 bf16": Training(dtype="bf16"),
    "llama bf16 sp": Training("2:tp=2,sp=1", dtype="bf16"),
}


@pytest.mark.parametrize("case", CONFIGS)
def test_config(case: str) -> None:
    save_random_model(case.split()[0], **CONFIGS[case])
    assert_same_training(Training())


@pytest.mark.parametrize("case", TRAININGS)
def test_training(case: str) -> None:
    save_random_model(case.split()[0])
    assert_same_training(TRAININGS[case])


def test_one_key_head_over_two_ranks() -> None:
    save_random_model("llama", num_key_value_heads=1)
    assert_same_training(Training("2:tp=2"))


def test_sharded_weights() -> None:
    save_random_model("llama", shard_size="30kB")
    assert len(list(Path("model").glob("model-*.safetensors"))) > 2
    assert_same_training(Training("2:pp=2"))


@pytest.mark.parametrize("prefix_and_head", [("", "wte"), ("transformer.", "lm_head")], ids=str)
def test_other_weight_names(prefix_and_head: tuple[str, str]) -> None:
    prefix, head = prefix_and_head
    save_random_model("gpt2")
    weights = load_file("model/model.safetensors")
    renamed = {f"{head}.weight": weights.pop("transformer.wte.weight")}
    renamed |= {name.replace("transformer.", prefix): value for name, value in weights.items()}
    save_file(renamed, "model/model.safetensors", {"format": "pt"})
    assert_same_training(Training())


def test_weights_stored_as_bf16() -> None:
    save_random_model("llama", dtype="float32")
    weights = load_file("model/model.safetensors")
    narrow = {name: value.to(torch.bfloat16) for name, value in weights.items()}
    save_file(narrow, "model/model.safetensors", {"format": "pt"})
    assert_same_training(Training())
