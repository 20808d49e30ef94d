"""Runs the shell blocks of docs/tutorial.md as they stand.

A small model lies in a folder with the real one's name. $OSLO_REAL_TUTORIAL takes the hub's.
"""

import json
import os
from pathlib import Path

import pytest
import torch

from manual import read_blocks, run_blocks
from product import ROOT, read_json, read_log
from reference import load_model, save_random_model
from texts import SIZE, make_tokenizer

MODEL = Path("openai-community/gpt2")
# Before each test's own empty cache replaces them.
HUB_SETTINGS = {name: value for name, value in os.environ.items() if name.startswith("HF_")}


def test_the_page_runs_as_written(monkeypatch: pytest.MonkeyPatch) -> None:
    if os.environ.get("OSLO_REAL_TUTORIAL"):
        for name in ("HF_HOME", "HF_HUB_OFFLINE"):
            monkeypatch.delenv(name)
        for name, value in HUB_SETTINGS.items():
            monkeypatch.setenv(name, value)
    else:
        # Large enough that the run is still going when the page stops it.
        save_random_model("gpt2", vocab_size=SIZE, n_positions=128, n_embd=256)
        make_tokenizer().save_pretrained("model")
        MODEL.parent.mkdir()
        Path("model").rename(MODEL)
    output = run_blocks(read_blocks(ROOT / "docs/tutorial.md"), verbatim=True)
    print(output)

    run, settings = read_json("run/run.json"), read_json("gpt2.json")
    assert run["ranks"] == 2
    assert len(run["starts"]) == 2
    assert read_log("step") == list(range(1, settings["steps"] + 1))
    lines = map(json.loads, Path("run/log.jsonl").read_text().splitlines())
    held_out = [line["val_loss"] for line in lines if "val_loss" in line]
    assert held_out[-1] < held_out[0]
    torch.testing.assert_close(
        load_model("legal-gpt2").state_dict(), load_model("run").state_dict(), rtol=0, atol=0
    )
    assert "legal-gpt2: " in output
