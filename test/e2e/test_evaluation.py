"""`evaluate`, `predict` and validation of language models, against transformers in eval mode."""

import json
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import peft
import pytest
import torch
from safetensors.torch import load_file, save_file

from jobs import Job, wait_until
from product import DROPOUT, FAILED, WRONG_USAGE, cluster_flags, read_json, read_log, refusal, run
from reference import Tensors, Training, load_model, save_data, save_random_model
from standins import use_standins

# The last batch has one row, so most ranks and micro-batches have none.
PADDED = Training(batch=4, rows=9, length=12, inputs=("attention_mask", "labels"))
CASES = {
    "gpt2 dp": replace(PADDED, layout="3:dp=3,zero=3"),
    "llama tp, cp": replace(PADDED, layout="4:tp=2,sp=1,cp=2"),
    "gpt2 pp": replace(PADDED, layout="2:pp=2,microbatch=1,schedule=interleaved,chunks=2"),
    "llama cuda": replace(PADDED, layout="2:tp=2,microbatch=2", device="h100"),
}


def judge(model: Any, data: Tensors) -> dict[str, float]:
    with torch.no_grad():
        result = model.eval()(**data)
    labels = data["labels"][:, 1:]
    hits = (result.logits[:, :-1].argmax(-1) == labels)[labels >= 0]
    loss = result.loss.item()
    return {"loss": loss, "perplexity": math.exp(loss), "accuracy": hits.float().mean().item()}


def generate(model: Any, prompt: list[int], count: int, window: int) -> list[int]:
    tokens = list(prompt)
    with torch.no_grad():
        for _ in range(count):
            logits = model.eval()(torch.tensor([tokens[-window:]])).logits
            tokens.append(int(logits[0, -1].argmax()))
    return tokens[len(prompt) :]


def make_case(family: str, training: Training) -> tuple[Any, Tensors]:
    """Writes model/ and data.safetensors, some of whose labels the model predicts."""
    save_random_model(family, **(DROPOUT if family == "gpt2" else {"attention_dropout": 0.3}))
    model, data = load_model("model"), save_data(training)[1]
    with torch.no_grad():
        best = model.eval()(**data).logits.argmax(-1).roll(1, 1)
    is_easy = (torch.rand(best.shape) < 0.4) & (data["labels"] >= 0)
    data["labels"] = best.where(is_easy, data["labels"])
    save_file(data, "data.safetensors")
    return model, data


def build(training: Training) -> None:
    cluster = cluster_flags(training.layout, training.device)
    run(f"oslo build model --data data.safetensors {training.build_flags} {cluster} -o trainer")


def assert_infers(model: Any, data: Tensors, length: int) -> None:
    """With ./trainer."""
    start = "--weights model --overwrite --data"
    run(f"./trainer evaluate {start} data.safetensors --out metrics.json")
    assert read_json("metrics.json")["rows"] == len(data["labels"])
    assert read_json("metrics.json")["metrics"] == pytest.approx(judge(model, data), rel=1e-4)

    save_file({name: data[name] for name in data.keys() - {"labels"}}, "inputs.safetensors")
    run(f"./trainer predict {start} inputs.safetensors --out all.safetensors --outputs all")
    found, seen = load_file("all.safetensors"), data["attention_mask"].bool()
    with torch.no_grad():
        logits = model(**data).logits
    torch.testing.assert_close(found["logits"][seen], logits[seen], atol=2e-4, rtol=0)
    assert torch.equal(found["tokens"], found["logits"].argmax(-1))

    run(f"./trainer predict {start} inputs.safetensors --out new.safetensors --rollout 3")
    prompts = [row[kept].tolist() for row, kept in zip(data["input_ids"], seen, strict=True)]
    wanted = [generate(model, prompt, 3, window=length) for prompt in prompts]
    assert load_file("new.safetensors")["tokens"].tolist() == wanted


@pytest.mark.parametrize("case", CASES)
def test_layouts(case: str, monkeypatch: pytest.MonkeyPatch) -> None:
    training = CASES[case]
    if training.device != "local":
        use_standins(monkeypatch)
    model, data = make_case(case.split()[0], training)
    build(training)
    assert_infers(model, data, training.length)


def test_validation() -> None:
    """It changes no bit of training, and judges the weights of its step."""
    training = replace(PADDED, layout="4:dp=2,zero=2,pp=2,microbatch=1", optimizer="adamw")
    _, data = make_case("gpt2", training)
    build(training)
    fit = "./trainer fit --weights model --data data.safetensors --lr 1e-2 --steps 5"
    run(f"{fit} --out plain")
    run(f"{fit} --out run --val-data data.safetensors --eval-every 2 --eval-batches 2")
    assert read_log("loss") == read_log("loss", "plain")
    weights = Path("run/model.safetensors").read_bytes()
    assert weights == Path("plain/model.safetensors").read_bytes()

    lines = [json.loads(line) for line in Path("run/log.jsonl").read_text().splitlines()]
    assert [line["step"] for line in lines if "val_loss" in line] == [2, 4, 5]
    wanted = judge(load_model("run"), {name: rows[:8] for name, rows in data.items()})
    assert {name: lines[-1][f"val_{name}"] for name in wanted} == pytest.approx(wanted, rel=1e-4)


def test_commands() -> None:
    """They plan for inference alone, and make room for the new tokens."""
    model, data = make_case("llama", PADDED)
    said = run("oslo evaluate model --data data.safetensors --batch 5 --cluster local:2").stdout
    words = said.splitlines()[-1].split()
    found = dict(zip(words[::2], map(float, words[1::2]), strict=True))
    assert found == pytest.approx(judge(model, data) | {"rows": 9}, rel=1e-4)

    prompts = data["input_ids"][:3, :5]
    np.save("prompts.npy", prompts.numpy())
    run("oslo predict model --data prompts.npy --rollout 6 --out new.safetensors")
    wanted = [generate(model, prompt, 6, window=40) for prompt in prompts.tolist()]
    assert load_file("new.safetensors")["tokens"].tolist() == wanted


def test_an_adapter() -> None:
    model, data = make_case("gpt2", PADDED)
    before = judge(model, data)
    flags = "model --data data.safetensors --lora 2"
    run(f"oslo train {flags} --lr 0.1")
    run(f"oslo evaluate {flags} --weights run --out metrics.json")
    wanted = judge(peft.PeftModel.from_pretrained(model, "run"), data)
    assert wanted != pytest.approx(before, rel=1e-3)
    assert read_json("metrics.json")["metrics"] == pytest.approx(wanted, rel=1e-4)


def test_refusals() -> None:
    _, data = make_case("gpt2", PADDED)
    build(PADDED)
    predict = "./trainer predict --weights model --data data.safetensors"
    run(f"{predict} --out out.safetensors --batches 1")
    assert {name: list(t.shape) for name, t in load_file("out.safetensors").items()} == {
        "tokens": [4, 12]
    }
    assert "add --overwrite" in refusal(f"{predict} --out out.safetensors")
    assert "which is the data" in refusal(f"{predict} --out data.safetensors --overwrite")
    assert "no regular file" in refusal(f"{predict} --out model --overwrite")
    assert "are free for" in refusal(f"{predict} --out o --rollout {2**60}")
    for flags, message in {
        "": "add --out",
        "--out o --outputs hidden": "the outputs 'logits', 'tokens'",
        "--out o --prompt-length 3": "add --rollout",
        "--out o --rollout 2 --outputs logits": "gives only 'tokens'",
        "--out o --rollout 2 --feed logits=input_ids": "cannot feed",
        "--out o --rollout 2 --feed logits": "OUTPUT=INPUT",
    }.items():
        assert message in refusal(f"{predict} {flags}", WRONG_USAGE)
    fit = "./trainer fit --data data.safetensors"
    assert "add --val-data" in refusal(f"{fit} --eval-every 2", WRONG_USAGE)
    assert "absent.npy" in refusal(f"{fit} --val-data absent.npy")
    job = Job(f"{predict} --out o --rollout 1000000")
    try:
        wait_until(Path(".o.partial").exists, "it predicts")
        job.process.terminate()
        assert "none were written" in job.end(FAILED)
    finally:
        job.kill()

    data["labels"][:] = -100
    data["attention_mask"][5] = 0
    save_file(data, "data.safetensors")
    assert "no label" in refusal("./trainer evaluate --data data.safetensors")
    assert "row 5 has no prompt" in refusal(f"{predict} --out o --rollout 2")
    assert not [*Path().glob("o"), *Path().glob(".*.partial")]
