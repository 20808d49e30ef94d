"""Packed rows train as their documents do in PyTorch, where each has a row of its own."""

from typing import Any

import pytest
import torch
from safetensors.torch import save_file
from torch.nn.utils.rnn import pad_sequence

from families import make_model
from oslo_opt import ExportError
from oslo_opt._packing import call_packed
from product import cluster_flags, read_log, run
from reference import TOLERANCES, load_model

# The lengths of each row's documents. What is left of a row is padding.
ROWS = [[20], [7, 2, 11], [3, 9], [10, 10], [2, 2, 2, 13], [6]]
LENGTH, RATE = 20, 0.05
TRAIN = (
    f"oslo train model --data data.safetensors --batch {len(ROWS)} --steps 2 --optimizer sgd"
    f" --lr {RATE} --clip 0"
)


def write_packed_rows(vocabulary: int) -> list[torch.Tensor]:
    """Gives the documents."""
    tokens = torch.randint(4, vocabulary, (len(ROWS), LENGTH))
    positions, documents = torch.zeros_like(tokens), []
    for row, lengths in enumerate(ROWS):
        positions[row, : sum(lengths)] = torch.cat([torch.arange(each) for each in lengths])
        documents += tokens[row, : sum(lengths)].split(lengths)
    labels = tokens.where(positions > 0, -100)
    columns = {"input_ids": tokens, "position_ids": positions, "labels": labels}
    save_file(columns, "data.safetensors")
    return documents


def assert_trains_as_unpacked(model: Any, flags: str) -> None:
    model.save_pretrained("model")
    documents = write_packed_rows(model.config.vocab_size)
    run(f"{TRAIN} {flags} --overwrite")

    labels = pad_sequence(documents, batch_first=True, padding_value=-100)
    batch = {"input_ids": labels.clamp(min=1), "attention_mask": labels >= 0, "labels": labels}
    before = load_model("model").state_dict()
    optimizer = torch.optim.SGD(model.train().parameters(), lr=RATE)
    loss_tolerance, _, change_tolerance = TOLERANCES["f32"]
    for found in read_log("loss"):
        optimizer.zero_grad()
        loss = model(**batch).loss
        assert found == pytest.approx(loss.item(), rel=loss_tolerance)
        loss.backward()
        optimizer.step()
    after = load_model("run").state_dict()
    for name, weight in model.state_dict().items():
        rounding = torch.finfo(torch.float32).eps * weight.norm()
        allowed = change_tolerance * (weight - before[name]).norm() + rounding
        assert (after[name] - weight).norm() <= allowed, name


@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("GPT2LMHeadModel", "4:tp=2,pp=2,microbatch=2"),
        ("MistralForCausalLM", "3:cp=3"),
        ("MixtralForCausalLM", "2:dp=2,ep=2"),
    ],
)
def test_native_families(name: str, layout: str) -> None:
    assert_trains_as_unpacked(make_model(name), f"--importer native {cluster_flags(layout)}")


def test_a_family_whose_attention_transformers_leaves_open() -> None:
    assert_trains_as_unpacked(make_model("BloomForCausalLM"), "--cluster local:2")
    # No tensor has an element for each pair of positions.
    ir = run("oslo import model --data data.safetensors").stdout
    assert ir.count(" documents %") == 2
    assert f"{LENGTH}x{LENGTH}" not in ir


@pytest.mark.parametrize("family", ["BioGpt", "Falcon", "Gemma2", "Mpt", "OPT", "Qwen3", "XGLM"])
def test_the_exporter_hides_an_earlier_document(family: str) -> None:
    model = make_model(f"{family}ForCausalLM", use_cache=False).eval()
    tokens = torch.randint(4, model.config.vocab_size, (1, 14))
    positions = torch.cat([torch.arange(6), torch.arange(8)])[None]
    packed = call_packed(model, {"input_ids": tokens, "position_ids": positions})
    torch.testing.assert_close(packed.logits[:, 6:], model(input_ids=tokens[:, 6:]).logits)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("MambaForCausalLM", "carries a state"),
        ("MiniMaxForCausalLM", "carries a state"),
        ("BartForCausalLM", "counts positions"),
        ("RobertaForCausalLM", "counts positions"),
        ("OpenAIGPTLMHeadModel", "its own attention mask"),
    ],
)
def test_a_family_that_cannot_keep_documents_apart(name: str, reason: str) -> None:
    inputs = dict.fromkeys(["input_ids", "position_ids"], torch.arange(4)[None])
    with pytest.raises(ExportError, match=reason):
        call_packed(make_model(name), inputs)
