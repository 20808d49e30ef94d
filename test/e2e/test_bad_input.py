"""Each bad input gets one message that names its cause, and the right exit status."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from safetensors.numpy import save_file

from product import (
    NO_PLAN_FITS,
    VOCABULARY,
    WRONG_USAGE,
    read_json,
    refusal,
    run,
    write_config,
    write_tokens,
)
from reference import save_random_model

TRAIN = "oslo train model --data data.npy"


@pytest.fixture(autouse=True)
def _model_and_data() -> None:
    write_config("gpt2")
    write_tokens()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("oslo", "no command"),
        ("oslo trian model", "did you mean 'train'?"),
        ("oslo plan", "no model"),
        ("oslo plan model other", "second model"),
        ("oslo plan model --clutser local", "did you mean '--cluster'?"),
        ("oslo plan model --batch-size=4", "did you mean '--batch'?"),
        ("oslo plan model --lr 1", "'oslo plan' has no flag --lr"),
        ("oslo plan model --batch", "--batch needs a value"),
        ("oslo plan model --batch --seq 4", "--batch needs a value"),
        ("oslo plan model --batch 0", "--batch needs a whole number"),
        ("oslo plan model --dtype f8", "f32|bf16|f16, but got 'f8'"),
        ("oslo plan model --set n_layer", "KEY=VALUE"),
        ("oslo build model", "-o trainer"),
        ("oslo build model --plan plan.json --pin tp=2 -o trainer", "--plan fixes"),
        ("oslo train model", "--data"),
        (f"{TRAIN} --stpes 3", "did you mean '--steps'?"),
        (f"{TRAIN} --lr fast", "--lr needs a finite number"),
    ],
)
def test_wrong_usage(line: str, cause: str) -> None:
    assert cause in refusal(line, WRONG_USAGE)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("oslo plan ./absent", "no such file"),
        ("oslo plan absent.mlir", "absent.mlir"),
        ("oslo plan .", "config.json"),
        ("oslo plan data.npy", "is no model"),
        ("oslo plan absent.safetensors", "is no model"),
        ("oslo plan llama3-70b --batch 2000000000", "too large"),
        ("oslo plan llama3-7b", "llama3-8b"),
        ("oslo plan model --seq 41", "41 tokens is longer than the 40"),
        ("oslo plan model --seq 1", "2 or more"),
        ("oslo plan model --set n_layers=3", "did you mean 'n_layer'?"),
        ("oslo plan model --set n_layer.x=3", "wanted an object"),
        ("oslo plan model --cluster h1000:8", "h1000"),
        ("oslo plan model --memory lots", "lots"),
        ("oslo plan model --pin pq=2", "pq"),
        ("oslo plan model --cluster local:4 --pin tp=2,tp=4", "tp=2 and tp=4 contradict"),
        ("oslo plan model --cluster local:4 --pin dp=2,tp=2,pp=2", "number of devices, 4"),
        ("oslo plan model --cluster local:4 --pin tp=3", "tp=3"),
        ("oslo plan model --cluster local:2 --pin tp=1,sp=1", "sp=1"),
        ("oslo build model --plan absent.json -o trainer", "absent.json"),
        ("oslo build model --plan model/config.json -o trainer", "is no plan"),
        ("oslo build model -o data.npy/trainer", "data.npy/trainer"),
        ("oslo import model -o model", "cannot write"),
        ("oslo train model --data absent.npy", "absent.npy"),
        (f"{TRAIN} --seq 16", "[20]"),
        (f"{TRAIN} --weights absent", "absent"),
    ],
)
def test_bad_argument(line: str, cause: str) -> None:
    assert cause in refusal(line)


@pytest.mark.parametrize(
    ("family", "changes", "cause"),
    [
        ("gpt2", {"model_type": "mamba"}, '"mamba", but the native families are gpt2, llama'),
        ("gpt2", {"architectures": ["GPT2ForSequenceClassification"]}, "GPT2LMHeadModel"),
        ("gpt2", {"add_cross_attention": True}, "add_cross_attention is true"),
        ("gpt2", {"pruned_heads": {"0": [1]}}, "pruned_heads"),
        ("gpt2", {"activation_function": "prelu"}, '"prelu", but must be one of gelu'),
        ("gpt2", {"n_head": 5}, "n_head is 5, but must divide n_embd"),
        ("gpt2", {"n_head": 0}, "n_head is 0"),
        ("gpt2", {"n_layer": "two"}, 'n_layer is "two"'),
        ("gpt2", {"n_layer": 10**9}, "from 1 to 10000"),
        ("gpt2", {"attn_pdrop": 1.0}, "below 1"),
        ("llama", {"quantization_config": {"bits": 4}}, "quantized"),
        ("llama", {"auto_map": {"AutoModel": "own.Model"}}, "own code"),
        ("llama", {"is_causal": False}, "is_causal"),
        ("llama", {"num_key_value_heads": 3}, "must divide num_attention_heads"),
        ("llama", {"head_dim": 7}, "even"),
        ("llama", {"pad_token_id": VOCABULARY}, "pad_token_id"),
        ("llama", {"partial_rotary_factor": 0.5}, "whole heads"),
        ("llama", {"rope_scaling": 2}, "must be an object"),
        ("llama", {"rope_scaling": {"type": "longrope"}}, '"longrope"'),
        ("llama", {"rope_scaling": {"type": "linear"}}, "rope_scaling.factor is absent"),
    ],
)
def test_bad_config(family: str, changes: dict[str, Any], cause: str) -> None:
    write_config(family, **changes)
    assert cause in refusal("oslo plan model --importer native")


@pytest.mark.parametrize("text", ["[]", "[" * 100_000, '{"a": ' * 999 + "1" + "}" * 999], ids=len)
def test_config_of_another_form(text: str) -> None:
    Path("model/config.json").write_text(text)
    assert "config.json" in refusal("oslo plan model")


@pytest.mark.parametrize("file", ["model/config.json", "model/model.safetensors", "data.npy"])
def test_cut_off_file(file: str) -> None:
    save_random_model("gpt2")
    os.truncate(file, Path(file).stat().st_size // 2)
    assert file in refusal(TRAIN)
    assert not Path("cache").exists(), "nothing should have been compiled"


def test_weights_of_another_shape() -> None:
    save_random_model("gpt2")
    assert "transformer.wte.weight" in refusal(f"{TRAIN} --set n_embd=64 --cluster local:2")


@pytest.mark.parametrize(
    ("figure", "cause"),
    [
        ('"memory_bandwidth": 1e-310', "wanted 1e4 to 1e30"),
        ('"product_flops_16": 1e-300', "wanted 1e4 to 1e30"),
        ('"inter_node": {"bandwidth": 50}', "as in 50e9 for 50 GB/s"),
        ('"context_bytes": 9223372036854775807', "'context_bytes' is 9223372036854775807"),
    ],
)
def test_cluster_whose_figures_overflow(figure: str, cause: str) -> None:
    Path("cluster.json").write_text(f'{{"version": 1, "preset": "h100", {figure}}}')
    assert cause in refusal("oslo plan model --cluster cluster.json")


def test_pickled_weights_are_not_passed_over() -> None:
    Path("model/pytorch_model.bin").touch()
    assert "pytorch_model.bin" in refusal(TRAIN)


@pytest.mark.parametrize("token", [VOCABULARY, -1])
def test_token_outside_the_vocabulary(token: int) -> None:
    tokens = np.load("data.npy")
    tokens[5, 7] = token
    np.save("data.npy", tokens)
    message = refusal(f"{TRAIN} --cluster local:2")
    assert "row 5" in message
    assert f"holds {token} at position 7" in message


@pytest.mark.parametrize(
    ("shape", "dtype", "cause"),
    [((64,), "int32", "shape [64]"), ((8, 8), "float32", "floats"), ((8, 41), "int32", "41")],
)
def test_data_of_another_form(shape: tuple[int, ...], dtype: str, cause: str) -> None:
    np.save("data.npy", np.zeros(shape, dtype))
    assert cause in refusal(TRAIN)


def test_an_input_that_the_model_would_ignore() -> None:
    tokens = np.load("data.npy")
    save_file({"input_ids": tokens, "token_type_ids": tokens}, "data.safetensors")
    message = refusal("oslo train model --data data.safetensors --importer native")
    assert "token_type_ids" in message


@pytest.mark.parametrize("command", ["plan", "build -o trainer", "train --data data.npy"])
def test_budget_too_small(command: str) -> None:
    message = refusal(f"oslo {command} model --memory 64KiB --json plan.json", NO_PLAN_FITS)
    assert "no plan fits" in message
    assert read_json("plan.json")["fits"] is False
    assert not Path("trainer").exists()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("oslo.gather", "oslo.gahter", "model.mlir:5:"),
        ('"bsd,vd->bsv"', '"bsd,dv->bsv"', "oslo.contract"),
        ("version 1", "version 99", "99"),
    ],
)
def test_invalid_ir(old: str, new: str, cause: str) -> None:
    Path("model.mlir").write_text(run("oslo import model").stdout.replace(old, new))
    assert cause in refusal("oslo plan model.mlir")


def test_ir_without_a_model() -> None:
    Path("model.mlir").touch()
    assert "0 oslo.model ops" in refusal("oslo plan model.mlir")


@pytest.mark.parametrize("flag", ["--batch 3", "--seq 9", "--dtype bf16", "--set n_layer=1"])
def test_flag_that_contradicts_the_ir(flag: str) -> None:
    run("oslo import model -o model.mlir")
    assert "contradicts model.mlir" in refusal(f"oslo plan model.mlir {flag}")
