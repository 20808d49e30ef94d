"""How tools/bench/kernel_figures.py counts memory traffic and launches."""

from pathlib import Path

import pytest

from kernel_figures import (
    MAX_LAUNCHES,
    MODELS,
    Model,
    compile_step,
    count_launches,
    count_moved,
    find_gaps,
    find_spills,
)
from product import PROGRAMS, run
from standins import needs_cuda_toolkit
from step_trace import Program

PROGRAM = """
exec.kernel @look_up {
  %0 = oslo.gather %arg0[%arg1] dim 0 : (tensor<100x5xf32>, tensor<2xi32>) -> tensor<2x5xf32>
}
exec.routine @layer {
^bb0(%arg0: !exec.buffer<2000>, %arg1: !exec.buffer<8>, %arg2: !exec.buffer<40>):
  %0 = exec.alloc : <40>
  exec.launch @look_up(%arg0, %arg1) -> (%0)
  exec.launch @scale(%0) -> (%arg2)
}
exec.stage 0 {
  %0 = exec.alloc : <2048>
  %1 = exec.view %0[0] : <2048> to <2000>
  %2 = exec.view %0[2000] : <2048> to <8>
  %3 = exec.alloc : <40>
  %4 = exec.alloc : <16>
  exec.call @layer(%1, %2, %3)
  exec.matmul [1, 2, 2, 5] %3, %3 transposed of f32 to %4 of f32
  exec.launch @update(%4, %1) -> (%1)
}
"""


def test_only_what_crosses_a_gap_is_needed() -> None:
    forward, update = find_gaps(list(Program(PROGRAM).unroll()), holding=set())
    assert forward.kernels == ["look_up", "scale"]
    # Two rows of the table, their positions and the result; the rest is a round trip.
    assert forward.needed == 40 + 8 + 40
    assert forward.moved == forward.needed + 2 * 40
    # The next step reads the table.
    assert update.needed == update.moved == 16 + 2 * 2000


@pytest.mark.parametrize("remat", ["none", "selective"])
def test_the_loss_and_its_gradient_are_one_launch_in_place(remat: str) -> None:
    run("oslo import gpt2 --set num_hidden_layers=1 --batch 2 --seq 64 --dtype bf16 -o model.mlir")
    plan = f"cluster=h100:1 pin=remat={remat},swap=none,microbatch=2"
    step = Program(run(f"oslo-opt model.mlir --oslo-compile='{plan}'").stdout).unroll()
    size = 2 * 64 * 50304 * 2
    [(loss, logits)] = [
        (work, span)
        for work in step
        for span in work.reads | work.writes
        if work.kind == "launch" and span.size == size
    ]
    assert logits in loss.reads & loss.writes
    assert count_moved(loss, holds_row=True) // size == 2
    assert count_moved(loss, holds_row=False) // size == 4


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.name)
def test_a_layer_keeps_to_its_launches(model: Model) -> None:
    def launches(layers: int) -> float:
        shape = f"--set num_hidden_layers={layers} --batch {model.batch} --seq {model.seq}"
        run(f"oslo import {model.name} {shape} --dtype bf16 -o model.mlir")
        plan = f"cluster=h100:1 memory=1TiB pin=remat=none,swap=none,microbatch={model.batch}"
        program = Program(run(f"oslo-opt model.mlir --oslo-compile='{plan}'").stdout)
        # Attention launches one kernel forward and two backward.
        return count_launches(list(program.unroll()), kernels_per_attention=1.5)

    assert 0 < launches(3) - launches(2) <= MAX_LAUNCHES


@needs_cuda_toolkit
def test_the_figures_of_a_binary_can_be_read() -> None:
    step = compile_step(MODELS[0], 1, Path.cwd(), PROGRAMS)
    spills = find_spills(Path("trainer"))
    assert {work.name for work in step if work.kind == "launch"} <= set(spills)
    assert sum(name.startswith("attention") for name in spills) == 3
