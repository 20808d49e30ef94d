"""PyTorch on two ranks of one thread over Gloo, under each of its usual layouts, for a Llama."""

import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import pipelining
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, parallel
from torch_models import make_batch, make_model

from workloads import CLIP_NORM, LEARNING_RATE, WARM_UP_STEPS, BenchmarkError, Workload

RANKS, MICROBATCHES = 2, 4
EXIT_SECONDS = 10

Backward = Callable[[], Any]
"""Adds the gradients of one batch."""


def run_model(model: Any, tokens: Any) -> Backward:
    return lambda: model(input_ids=tokens, labels=tokens).loss.backward()


def ddp(model: Any, tokens: Any, mesh: Any) -> Backward:
    wrapped = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    return run_model(wrapped, tokens.chunk(RANKS)[mesh.get_rank()])


def fsdp2(model: Any, tokens: Any, mesh: Any) -> Backward:
    for module in (*model.model.layers, model):
        fully_shard(module, mesh=mesh)
    return run_model(model, tokens.chunk(RANKS)[mesh.get_rank()])


def tensor_parallel(model: Any, tokens: Any, mesh: Any) -> Backward:
    """Megatron's layout, with the vocabulary split in the head and the loss."""
    columns = ("self_attn.q", "self_attn.k", "self_attn.v", "mlp.gate", "mlp.up")
    plan = {f"model.layers.*.{name}_proj": parallel.ColwiseParallel() for name in columns}
    for name in ("self_attn.o", "mlp.down"):
        plan[f"model.layers.*.{name}_proj"] = parallel.RowwiseParallel()
    plan["model.embed_tokens"] = parallel.RowwiseParallel(input_layouts=dist.tensor.Replicate())
    plan["lm_head"] = parallel.ColwiseParallel(use_local_output=False)
    parallel.parallelize_module(model, mesh, plan)
    # A compiled layer mistakes the gradient of a sum that is still under way.
    model.model.embed_tokens.register_forward_hook(lambda _module, _inputs, rows: rows + 0)

    def backward() -> None:
        with parallel.loss_parallel():
            compute_loss(model(input_ids=tokens).logits, tokens).backward()

    return backward


def compute_loss(logits: Any, tokens: Any) -> Any:
    labels = torch.nn.functional.pad(tokens[:, 1:], (0, 1), value=-100)
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten())


class Stage(torch.nn.Module):
    """Takes from the model what the other stage runs."""

    def __init__(self, model: Any, is_first: bool) -> None:
        super().__init__()
        self.model, self.is_first = model, is_first
        body = model.model
        half = len(body.layers) // 2
        body.layers = body.layers[:half] if is_first else body.layers[half:]
        if is_first:
            body.norm = model.lm_head = torch.nn.Identity()
        else:
            body.embed_tokens = None

    def forward(self, x: Any) -> Any:
        return self.model(**{"input_ids" if self.is_first else "inputs_embeds": x}).logits


def one_f_one_b(model: Any, tokens: Any, mesh: Any) -> Backward:
    rank = mesh.get_rank()
    stage = pipelining.PipelineStage(Stage(model, rank == 0), rank, RANKS, torch.device("cpu"))
    schedule = pipelining.Schedule1F1B(stage, MICROBATCHES, compute_loss)
    if rank == 0:
        return lambda: schedule.step(tokens)
    return lambda: schedule.step(target=tokens, return_outputs=False)


LAYOUTS = {"DDP": ddp, "FSDP2": fsdp2, "tensor parallel": tensor_parallel, "1F1B": one_f_one_b}


def clip(weights: list[Any], is_staged: bool) -> None:
    """As `clip_grad_norm_`, which cannot join split and whole gradients, nor stages."""
    gradients = [weight.grad for weight in weights]
    split = [g.to_local() for g in gradients if isinstance(g, DTensor)]
    whole = [g for g in gradients if not isinstance(g, DTensor)]
    if is_staged:
        split, whole = whole, []
    shared, own = (torch.nn.utils.get_total_norm(part).square() for part in (split, whole))
    if split:
        dist.all_reduce(shared)
    torch._foreach_mul_(split + whole, (CLIP_NORM / (shared + own).sqrt()).clamp(max=1))


def serve(
    driver: Connection, rank: int, store: str, workload: Workload, layout: str, compiled: bool
) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=RANKS)
    torch.manual_seed(0)
    model = make_model(workload)
    for layer in model.model.layers if compiled else []:
        layer.compile(dynamic=False)
    mesh = dist.init_device_mesh("cpu", (RANKS,))
    backward = LAYOUTS[layout](model, make_batch(workload)["input_ids"], mesh)
    weights = list(model.parameters())
    # The fused kernel takes one kind of tensor at a time.
    kinds = [[w for w in weights if isinstance(w, DTensor) == split] for split in (True, False)]
    groups = [{"params": kind} for kind in kinds if kind]
    optimizer = torch.optim.AdamW(groups, LEARNING_RATE, fused=True)

    def take_step() -> float:
        start = time.perf_counter()
        backward()
        clip(weights, is_staged=layout == "1F1B")
        optimizer.step()
        optimizer.zero_grad()
        return time.perf_counter() - start

    for _ in range(WARM_UP_STEPS):
        take_step()
    while steps := driver.recv():
        dist.barrier()
        driver.send([take_step() for _ in range(steps)])
    dist.destroy_process_group()


class TorchRanks:
    """The processes sleep between their turns. With `compiled`, each layer is compiled."""

    def __init__(self, workload: Workload, layout: str, compiled: bool) -> None:
        self.layout = layout
        self.folder = tempfile.TemporaryDirectory()
        context = multiprocessing.get_context("spawn")
        self.pipes, self.processes = [], []
        for rank in range(RANKS):
            ours, theirs = context.Pipe()
            words = (theirs, rank, f"{self.folder.name}/store", workload, layout, compiled)
            self.pipes.append(ours)
            self.processes.append(context.Process(target=serve, args=words, daemon=True))
            self.processes[-1].start()
            theirs.close()
        self.time_steps(1)

    def time_steps(self, steps: int) -> list[float]:
        """Those of the first rank."""
        try:
            for pipe in self.pipes:
                pipe.send(steps)
            first, _ = (pipe.recv() for pipe in self.pipes)
            return list(first)
        except (EOFError, OSError) as error:
            raise BenchmarkError(f"PyTorch failed under {self.layout}; see above") from error

    def close(self) -> None:
        for pipe in self.pipes:
            with suppress(OSError):
                pipe.send(0)
        for process in self.processes:
            process.join(EXIT_SECONDS)
            process.kill()
            process.join()
        self.folder.cleanup()
