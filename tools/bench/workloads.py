"""What the benchmarks share, apart from PyTorch, which is slow to import."""

import argparse
import contextlib
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

REPOSITORY = Path(__file__).resolve().parent.parent.parent
LEARNING_RATE = 1e-4
CLIP_NORM = 1.0
# Every turn starts with steps that are not counted: they compile, and warm the caches.
WARM_UP_STEPS = 2


@dataclass(frozen=True)
class Workload:
    name: str
    batch: int
    seq: int
    config: dict[str, Any]

    def tokens(self) -> Any:
        """One batch."""
        return np.random.default_rng(0).integers(
            self.config["vocab_size"], size=(self.batch, self.seq)
        )


def gpt2(**sizes: int) -> dict[str, Any]:
    no_dropout = {"attn_pdrop": 0.0, "embd_pdrop": 0.0, "resid_pdrop": 0.0}
    # GPT-2's own function, under the name for which PyTorch has one kernel.
    activation = {"activation_function": "gelu_pytorch_tanh"}
    return {"model_type": "gpt2", "vocab_size": 50257, **no_dropout, **activation, **sizes}


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


class BenchmarkError(Exception):
    """A failure whose message tells the user all there is to know."""


def run(*command: object, **options: Any) -> subprocess.CompletedProcess[str]:
    """`options` go to `subprocess.run`."""
    words = [str(word) for word in command]
    try:
        result = subprocess.run(words, capture_output=True, text=True, check=False, **options)
    except OSError as error:
        raise BenchmarkError(f"cannot start {words[0]}: {error.strerror}") from error
    except subprocess.TimeoutExpired as error:
        said = ((error.stdout or b"") + (error.stderr or b"")).decode(errors="replace")
        raise BenchmarkError(f"{words[0]} ran past {error.timeout} s:\n{said.strip()}") from error
    if result.returncode != 0:
        said = result.stdout + result.stderr
        raise BenchmarkError(
            f"{' '.join(words)} ended with status {result.returncode}:\n{said.strip()}"
        )
    return result


def list_family(pid: int) -> list[int]:
    """The process, and then its descendants."""
    family = [pid]
    with contextlib.suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            for child in (task / "children").read_text().split():
                family += list_family(int(child))
    return family
