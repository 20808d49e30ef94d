"""Text on the command line. test_tokenize.py has what becomes of each kind."""

from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from families import make_model
from product import WRONG_USAGE, read_json, read_log, refusal, run, write_config
from reference import TOLERANCES, load_model, save_random_model
from texts import CHATML, SIZE, make_messages, make_text, make_tokenizer, write_records

LOSS_TOLERANCE = TOLERANCES["f32"][0]


def test_packed_chats_have_the_loss_of_their_answers(monkeypatch: pytest.MonkeyPatch) -> None:
    save_random_model("llama", vocab_size=SIZE, max_position_embeddings=96)
    tokenizer = make_tokenizer(template=CHATML)
    tokenizer.save_pretrained("model")
    chats = [
        make_messages(f"user: {make_text(2, seed)}", f"assistant: yes {make_text(seed, seed)}")
        for seed in range(7)
    ]
    Path("chats").mkdir()
    write_records("chats/a.jsonl", [{"messages": chat} for chat in chats[:3]])
    write_records("chats/b.jsonl", [{"messages": chat} for chat in chats[3:]])
    train = "oslo train model --data chats --pack --batch 7 --cluster local:2 --steps 1"
    assert "chats: 7 documents" in run(train).stdout

    model, losses = load_model("model"), []
    for chat in chats:
        ids = torch.tensor(tokenizer.apply_chat_template(chat)["input_ids"])
        start = len(
            tokenizer.apply_chat_template(chat[:1], add_generation_prompt=True)["input_ids"]
        )
        logits = model(ids[None]).logits[0, start - 1 : -1]
        losses.append(torch.nn.functional.cross_entropy(logits, ids[start:], reduction="none"))
    assert read_log("loss") == pytest.approx([torch.cat(losses).mean().item()], rel=LOSS_TOLERANCE)

    # The cache answers without Python, until the text changes.
    monkeypatch.setenv("OSLO_PYTHON", "absent")
    assert "chats: 7 documents" in run(f"{train} --out again").stdout
    assert read_log("loss", "again") == read_log("loss")
    write_records("chats/b.jsonl", [{"messages": chats[0]}])
    assert "pip install transformers" in refusal(f"{train} --out changed")


def test_text_in_a_blend_with_rows() -> None:
    write_config("gpt2", vocab_size=SIZE)
    make_tokenizer().save_pretrained("tokenizer")
    Path("a.txt").write_text(make_text(200))
    assert "--tokenizer" in refusal("oslo plan model --data a.txt")
    run("oslo tokenize model --tokenizer tokenizer --data a.txt --seq 12 -o rows.npy")
    assert np.load("rows.npy").shape[1] == 12
    train = "oslo train model --tokenizer tokenizer --data a.txt:3,rows.npy:1 --steps 2"
    assert "rows of 12" in run(train).stdout
    assert len(read_log("loss")) == 2
    assert read_json("run/tokenizer.json") == read_json("tokenizer/tokenizer.json")


def test_prompts_are_continued_in_their_order() -> None:
    save_random_model("llama", vocab_size=SIZE)
    tokenizer = make_tokenizer("pieces")
    tokenizer.save_pretrained("model")
    prompts = [make_text(1 + seed % 3, seed) for seed in range(5)]
    write_records("a.jsonl", [{"prompt": prompt, "completion": "unseen"} for prompt in prompts])
    run("oslo predict model --data a.jsonl --batch 2 --rollout 4 --out out.safetensors")
    model = load_model("model")
    for prompt, tokens in zip(prompts, load_file("out.safetensors")["tokens"], strict=True):
        ids = tokenizer(prompt, return_tensors="pt")
        wanted = model.generate(**ids, max_new_tokens=4, eos_token_id=None)
        assert tokens.tolist() == wanted[0, -4:].tolist()


def test_the_names_of_labels_reach_the_run() -> None:
    model = make_model("BertForSequenceClassification", vocab_size=SIZE, pad_token_id=0).eval()
    model.save_pretrained("model")
    tokenizer = make_tokenizer("words")
    tokenizer.save_pretrained("model")
    texts, names = [make_text(2 + seed, seed) for seed in range(4)], ["wet", "dry", "icy", "dry"]
    write_records("a.jsonl", [{"text": a, "label": b} for a, b in zip(texts, names, strict=True)])
    run("oslo train model --data a.jsonl --batch 4")
    assert read_json("run/config.json")["id2label"] == {"0": "dry", "1": "icy", "2": "wet"}
    run("oslo predict run --data a.jsonl --batch 4 --out logits.safetensors")
    assert load_file("logits.safetensors")["logits"].shape == (4, 3)
    batch = tokenizer(texts, padding=True, return_tensors="pt")
    loss = model(**batch, labels=torch.tensor([2, 0, 1, 0])).loss
    assert read_log("loss") == pytest.approx([loss.item()], rel=LOSS_TOLERANCE)


@pytest.mark.parametrize(
    "flags",
    [
        "--data a.txt",
        "--data a.txt -o a.txt",
        "--data a.txt --pack -o a.npy",
        "--data a.txt --mask-rate 2 -o a.npy",
    ],
)
def test_wrong_usage(flags: str) -> None:
    refusal(f"oslo tokenize model {flags}", WRONG_USAGE)
