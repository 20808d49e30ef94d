"""Times PyTorch in a process of its own, which compiles early and then waits for its turn."""

import gc
import multiprocessing
import os
import statistics
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from trainers import Result, catching
from workloads import WARM_UP_STEPS, BenchmarkError, Workload


def describe_speed(workload: Workload, step_seconds: list[float]) -> Result:
    seconds = statistics.median(step_seconds[WARM_UP_STEPS:])
    unit = "tokens" if "vocab_size" in workload.config else "samples"
    rate = workload.batch * (workload.seq if unit == "tokens" else 1) / seconds
    return {
        "passed": True,
        "summary": f"{rate:,.0f} {unit}/s, {1e3 * seconds:.1f} ms",
        f"{unit}_per_second": rate,
        "seconds": seconds,
        "step_seconds": step_seconds,
    }


@catching
def time_torch(trainer: Any, workload: Workload, steps: int) -> Result:
    """Halves the micro-batch until the step fits in memory."""
    import torch

    trainer.microbatches = 1
    while True:
        gc.collect()
        torch.cuda.empty_cache()
        try:
            result = describe_speed(workload, trainer.take_steps(WARM_UP_STEPS + steps))
        except torch.OutOfMemoryError:
            if trainer.microbatches >= workload.batch:
                raise
            trainer.microbatches *= 2
            continue
        if trainer.microbatches > 1:
            result["summary"] += f", in {trainer.microbatches} micro-batches"
        if trainer.device == "cuda" and trainer.forward is not trainer.model:
            result["kernels"] = trainer.time_kernels()
        return result | {"microbatches": trainer.microbatches}


def serve(
    driver: Connection, workload: Workload, device: str, dtype: str, steps: int, log: Path
) -> None:
    with log.open("w") as file:
        os.dup2(file.fileno(), 2)
    import torch
    from torch._inductor.compile_fx import compile_fx

    from torch_trainer import TorchTrainer

    has_turn = False

    def await_turn() -> None:
        nonlocal has_turn
        if not has_turn:
            has_turn = True
            torch.cuda.empty_cache()
            driver.send("ready")
            driver.recv()

    def inductor(graph: Any, inputs: list[Any]) -> Any:
        """Stops between compiling and running, when only the weights take memory."""
        compiled = compile_fx(graph, inputs)
        await_turn()
        return compiled

    torch._functorch.config.force_non_lazy_backward_lowering = True
    # Oslo pads the vocabulary for tensor cores by itself, as PyTorch's users do by hand.
    if vocabulary := workload.config.get("vocab_size"):
        workload.config["vocab_size"] = vocabulary + -vocabulary % 64
    trainer = TorchTrainer(workload, device, dtype, inductor)
    compiled = time_torch(trainer, workload, steps)
    await_turn()
    driver.send(compiled)
    trainer.forward = trainer.model
    driver.send(time_torch(trainer, workload, steps))


class Peer:
    TRAINERS = ("torch.compile", "eager")

    def __init__(self, workload: Workload, device: str, dtype: str, steps: int, log: Path) -> None:
        self.log = log
        self.problem = "ended early"
        log.touch()
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(
            target=serve, args=(theirs, workload, device, dtype, steps, log)
        )
        self.process.start()
        theirs.close()

    def receive(self, deadline: float) -> Any:
        try:
            if self.pipe.poll(max(0, deadline - time.monotonic())):
                return self.pipe.recv()
            self.problem = "ran out of time"
        except (EOFError, OSError):
            pass
        self.stop()
        raise BenchmarkError(f"{self.log.read_text()}\nPyTorch {self.problem}")

    @catching
    def await_compilation(self, deadline: float) -> Result:
        return {"passed": True, "summary": self.receive(deadline)}

    @catching
    def take_turn(self, trainer: str, deadline: float) -> Result:
        """Takes TRAINERS in order."""
        if trainer == self.TRAINERS[0] and self.process.is_alive():
            self.pipe.send("go")
        return dict(self.receive(deadline))

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
