"""The checker refuses each mutant of a real program, or the mutant trains to the same bits.

$OSLO_MUTANTS sets how many are drawn of each kind for each program; `pytest -s` prints the counts.
"""

import os
import random
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from mutants import EXCHANGE_MUTATIONS, MUTATIONS, Program
from product import (
    DROPOUT,
    FAILED,
    ROOT,
    command_line,
    read_log,
    run,
    write_config,
    write_tokens,
)
from standins import SIDE_STREAMS_EARLY, SIDE_STREAMS_LATE, use_standins

DRAWS = int(os.environ.get("OSLO_MUTANTS", "2"))

# The family, the cluster and the pins.
CASES = [
    ("gpt2", "local:8", "dp=2,tp=2,sp=1,pp=2,microbatch=2,schedule=1f1b,zero=0,swap=activations"),
    ("llama", "local:4", "dp=2,tp=2,sp=0,microbatch=2,zero=3,swap=all"),
    ("gpt2", "local:4", "dp=2,pp=2,microbatch=1,schedule=zero-bubble,zero=1,swap=none"),
    ("llama", "local:4", "dp=2,pp=2,microbatch=1,schedule=v,zero=2,swap=optimizer"),
    ("llama", "h100:2", "dp=2,microbatch=2,zero=3,swap=all"),
]

FILTERS = """
!x = tensor<4x4x12x12xf32>
!w = tensor<4x4x3x3xf32>
oslo.model @filters version 1 {
  %x = oslo.input "x" : !x
  %v = oslo.parameter "first" normal(0.0, 0.2) : !w
  %w = oslo.parameter "second" normal(0.0, 0.2) : !w
  %y = oslo.convolution forward %x, %v strides [1, 1] padding [1, 1] dilations [1, 1]
      : (!x, !w) -> !x
  %z = oslo.convolution forward %y, %w strides [1, 1] padding [2, 2] dilations [2, 2]
      : (!x, !w) -> !x
  %terms = oslo.map "bchw,bchw->bchw" arith.mulf(%z, %z) : (!x, !x) -> !x
  oslo.loss %terms : !x
}
"""
# The model, the ranks and the pins, and a word of each mutation that is drawn.
EXCHANGE_CASES = {
    "ring": ("llama", 9, "dp=3,cp=3,cp_mode=ring,microbatch=2", "permute all-to-all gradients"),
    "heads": ("llama", 4, "dp=2,cp=2,cp_mode=heads,microbatch=2", "all-to-all gradients"),
    "grid": ("llama", 4, "tp=4,tp_mode=2d,microbatch=6", "permute panel"),
    "tiles": ("filters", 9, "h=3,w=3", "halo gradients"),
    "experts": ("experts", 4, "dp=4,ep=2,microbatch=2", "all-to-all gradients"),
}


def train(trainer: str) -> tuple[list[float], bytes]:
    # AdamW would hide the scale of a gradient, were it not for the norm.
    run(f"./{trainer} fit --data data.npy --steps 3 --lr 1e-2 --clip 0.1 --overwrite")
    result = read_log("loss") + read_log("grad_norm"), Path("run/model.safetensors").read_bytes()
    for file in Path("run").iterdir():
        file.unlink()
    return result


def is_refused(text: str, reallocates: bool) -> bool:
    """If not, it is built as ./mutant, with poison."""
    Path("mutant.mlir").write_text(text)
    passes = "--exec-allocate" * reallocates + " --exec-check"
    checked = subprocess.run(
        command_line(f"oslo-opt mutant.mlir {passes} -o checked.mlir"),
        capture_output=True,
        text=True,
        check=False,
    )
    if checked.returncode != 0:
        # Neither a crash nor a fault of syntax counts.
        assert checked.returncode == 1, checked.stderr
        assert "error: 'exec." in checked.stderr.splitlines()[0], checked.stderr
        return True
    run("oslo-opt checked.mlir --exec-poison --exec-emit=output=mutant -o /dev/null")
    return False


@pytest.mark.parametrize(("family", "cluster", "pins"), CASES)
def test_mutants(family: str, cluster: str, pins: str, monkeypatch: pytest.MonkeyPatch) -> None:
    orders = [SIDE_STREAMS_LATE]
    if not cluster.startswith("local"):
        use_standins(monkeypatch)
        orders.append(SIDE_STREAMS_EARLY)
    write_config(family, **(DROPOUT if family == "gpt2" else {}))
    write_tokens(length=8)
    run("oslo import model --data data.npy --batch 8 --dtype f32 -o model.mlir")
    options = f"cluster={cluster} pin={pins} emit=original"
    program = Program(run(f"oslo-opt model.mlir --oslo-compile='{options}'").stdout)
    wanted = train("original")

    counts: Counter[tuple[str, str]] = Counter()
    for name, mutation in MUTATIONS.items():
        draw = random.Random(f"{name} {pins}")
        for text in dict.fromkeys(program.mutate(mutation, draw) for _ in range(DRAWS)):
            if text is None:
                continue
            if is_refused(text, mutation.reallocates):
                counts[name, "refused"] += 1
                continue
            for order in orders:
                monkeypatch.setenv("OSLO_STANDIN_SEED", str(order))
                is_same = train("mutant") == wanted
                assert is_same, f"{name}: {Path('mutant.mlir').resolve()} passed, but is wrong"
            counts[name, "right"] += 1
    for name in MUTATIONS:
        print(f"{name}: {counts[name, 'refused']} refused, {counts[name, 'right']} right")
    assert counts["drop a reduction", "refused"] > 0


@pytest.mark.parametrize("case", EXCHANGE_CASES)
def test_mutants_of_exchanges_are_refused(case: str) -> None:
    model, ranks, pins, words = EXCHANGE_CASES[case]
    if model == "llama":
        write_config(model, num_key_value_heads=4, num_hidden_layers=1)
        run("oslo import model --batch 12 --seq 18 --dtype f32 -o model.mlir")
    else:
        experts = ROOT / "docs/examples/experts.mlir"
        Path("model.mlir").write_text(FILTERS if model == "filters" else experts.read_text())
    options = f"cluster=local:{ranks} pin={pins},zero=0"
    program = Program(run(f"oslo-opt model.mlir --oslo-compile='{options}'").stdout)

    for name, mutation in EXCHANGE_MUTATIONS.items():
        if not any(word in name for word in words.split()):
            continue
        draw = random.Random(f"{name} {pins}")
        texts = dict.fromkeys(program.mutate(mutation, draw) for _ in range(DRAWS))
        for text in texts:
            assert text, f"{name}: the program has no place for it"
            was_refused = is_refused(text, mutation.reallocates)
            assert was_refused, f"{name}: {Path('mutant.mlir').resolve()} passed"
        print(f"{name}: {len(texts)} refused")


def test_poison_changes_no_bit_and_shows_a_stale_read() -> None:
    write_config("gpt2", **DROPOUT)
    write_tokens(length=8)
    flags = "model --data data.npy --batch 5 --cluster local:3 --pin tp=3,sp=1"
    run(f"oslo build {flags} -o plain")
    run(f"oslo build {flags} --poison -o poisoned")
    assert Path("plain").stat().st_size < Path("poisoned").stat().st_size
    is_same = train("plain") == train("poisoned")
    assert is_same

    run("oslo import model --data data.npy --batch 4 -o model.mlir")
    lines = run("oslo-opt model.mlir --oslo-compile=cluster=local:1").stdout.splitlines()
    head = next(index for index, line in enumerate(lines) if "routine @loss_forward" in line)
    lines.remove(next(line for line in lines[head:] if "exec.matmul" in line))
    Path("stale.mlir").write_text("\n".join(lines))
    run("oslo-opt stale.mlir --exec-poison --exec-emit=output=stale -o /dev/null")
    assert "not a number" in run("./stale fit --data data.npy --steps 1 --out bad", FAILED).stderr
