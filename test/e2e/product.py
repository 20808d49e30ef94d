"""Runs Oslo as a user does. $OSLO_BIN names the folder of its programs."""

import json
import os
import shlex
import subprocess
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = Path(os.environ.get("OSLO_BIN", ROOT / "build" / "bin")).resolve()

FAILED, WRONG_USAGE, NO_PLAN_FITS, STOPPED = 1, 2, 3, 75

VOCABULARY = 101
TINY = {
    "gpt2": {
        "model_type": "gpt2",
        "vocab_size": VOCABULARY,
        "n_positions": 40,
        "n_embd": 48,
        "n_head": 4,
        "n_layer": 2,
        "attn_pdrop": 0.0,
        "embd_pdrop": 0.0,
        "resid_pdrop": 0.0,
        "bos_token_id": 0,
        "eos_token_id": 0,
    },
    "llama": {
        "model_type": "llama",
        "vocab_size": VOCABULARY,
        "max_position_embeddings": 40,
        "hidden_size": 48,
        "intermediate_size": 72,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "num_hidden_layers": 2,
    },
}
DROPOUT = {"attn_pdrop": 0.2, "embd_pdrop": 0.1, "resid_pdrop": 0.3}


def command_line(line: str) -> list[str]:
    program, *words = shlex.split(line)
    return [program if "/" in program else str(PROGRAMS / program), *words]


def run(line: str, status: int = 0) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(
        command_line(line), capture_output=True, text=True, timeout=600, check=False
    )
    assert done.returncode == status, f"{line}\n{done.stderr}"
    return done


def refusal(line: str, status: int = FAILED) -> str:
    """The one line that a failing command prints."""
    message = run(line, status).stderr
    assert message.count("\n") == 1, message
    assert "error: " in message
    assert "loc(" not in message
    return message


def cluster_flags(layout: str, device: str = "local") -> str:
    """From "RANKS" or "RANKS:PINS"."""
    ranks, _, pins = layout.partition(":")
    return f"--cluster {device}:{ranks}" + (f" --pin {pins}" if pins else "")


def write_config(family: str, **changes: Any) -> None:
    """Writes model/config.json."""
    Path("model").mkdir(exist_ok=True)
    Path("model/config.json").write_text(json.dumps(TINY[family] | changes))


def write_tokens(rows: int = 24, length: int = 20) -> None:
    """Writes data.npy."""
    np.save("data.npy", np.random.default_rng(0).integers(VOCABULARY, size=(rows, length)))


def read_json(path: str) -> Any:
    return json.loads(Path(path).read_text())


def read_log(key: str, out: str = "run") -> list[float]:
    return [json.loads(line)[key] for line in Path(out, "log.jsonl").read_text().splitlines()]


def assert_pins_hold(layout: str, out: str = "run") -> None:
    chosen = read_json(f"{out}/plan.json")["layout"]
    for pin in filter(None, layout.partition(":")[2].split(",")):
        key, value = pin.split("=")
        assert chosen[key] == (int(value) if value.isdigit() else value), pin
