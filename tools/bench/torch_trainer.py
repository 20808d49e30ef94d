"""The peer that Oslo is timed against."""

import itertools
import time
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode
from torch_models import make_batch, make_model

from workloads import CLIP_NORM, LEARNING_RATE, WARM_UP_STEPS, Workload


class TorchTrainer:
    """The usual loop: f32 weights, autocast for bf16, SDPA, and the fused optimizer."""

    def __init__(
        self, workload: Workload, device: str = "cpu", dtype: str = "f32", backend: Any = None
    ) -> None:
        """With a `backend`, the model and its loss go through torch.compile."""
        self.device = device
        self.autocast = dtype == "bf16"
        self.batch = make_batch(workload)
        if device == "cuda":
            self.batch = {name: tensor.pin_memory() for name, tensor in self.batch.items()}
        self.microbatches = 1
        self.is_warm = False
        with torch.device(device):
            self.model = make_model(workload)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), LEARNING_RATE, fused=True)
        self.forward = (
            torch.compile(self.model, dynamic=False, backend=backend) if backend else self.model
        )

    def add_gradients(self, batch: dict[str, Any]) -> Any:
        with torch.autocast(self.device, torch.bfloat16, enabled=self.autocast):
            loss = self.forward(**batch).loss
        (loss / self.microbatches).backward()
        return loss.detach()

    def take_step(self) -> float:
        start = time.perf_counter()
        chunks = [tensor.to(self.device).chunk(self.microbatches) for tensor in self.batch.values()]
        try:
            for tensors in zip(*chunks, strict=True):
                loss = self.add_gradients(dict(zip(self.batch, tensors, strict=True)))
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), CLIP_NORM)
            self.optimizer.step()
        finally:
            self.optimizer.zero_grad()
        loss.item()  # Waits for the device, as Oslo does to log its loss.
        return time.perf_counter() - start

    def take_steps(self, steps: int) -> list[float]:
        return [self.take_step() for _ in range(steps)]

    def time_steps(self, steps: int) -> list[float]:
        if not self.is_warm:
            self.take_steps(WARM_UP_STEPS)
            self.is_warm = True
        return self.take_steps(steps)

    def measure_tensor_bytes(self) -> int:
        """The most that tensors take in a later step on the CPU. PyTorch itself is left out."""
        activities = [torch.profiler.ProfilerActivity.CPU]
        with torch.profiler.profile(activities=activities, profile_memory=True) as profile:
            self.take_step()
        events = profile.profiler.kineto_results.events()
        changes = sorted((e.start_ns(), e.nbytes()) for e in events if e.name() == "[memory]")
        moments = [tensor for state in self.optimizer.state.values() for tensor in state.values()]
        lasting = [*self.model.parameters(), *self.model.buffers(), *moments]
        passing = max(itertools.accumulate(change for _, change in changes))
        return int(sum(tensor.nbytes for tensor in lasting) + passing)

    def time_kernels(self) -> list[dict[str, Any]]:
        """Of one step on the GPU, the longest first."""
        activities = [torch.profiler.ProfilerActivity.CUDA]
        with torch.profiler.profile(activities=activities) as profile:
            self.take_step()
        rows = sorted(profile.key_averages(), key=lambda row: -row.self_device_time_total)
        return [
            {
                "name": row.key,
                "ms_per_step": row.self_device_time_total / 1e3,
                "calls_per_step": row.count,
            }
            for row in rows
            if row.self_device_time_total
        ]

    def count_flops(self) -> int:
        """Of an eager step's products on the CPU, with the causal half of attention."""

        def count_attention(products: int, query: Any, key: Any, is_causal: bool) -> int:
            return int(2 * products * query.numel() * key[-2] // (2 if is_causal else 1))

        def forward(query: Any, key: Any, *rest: Any, **_: Any) -> int:
            return count_attention(2, query, key, any(word is True for word in rest))

        def backward(_gradient: Any, query: Any, key: Any, *rest: Any, **_: Any) -> int:
            return count_attention(4, query, key, any(word is True for word in rest))

        counts = {
            torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: forward,
            torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward: backward,
        }
        with FlopCounterMode(display=False, custom_mapping=counts) as counter:
            self.take_step()
        return int(counter.get_total_flops())


def measure_product_rate(dtype: str) -> float:
    """The most FLOP/s that PyTorch's BLAS or oneDNN reaches on one large product on the CPU."""
    side, tries = 2048, 6
    a, b = torch.randn(2, side, side).to(torch.float32 if dtype == "f32" else torch.bfloat16)
    rates = []
    for left, right in ((a, b), (a.to_mkldnn(), b.to_mkldnn())):
        for _ in range(tries):
            start = time.perf_counter()
            torch.nn.functional.linear(left, right)
            rates.append(2 * side**3 / (time.perf_counter() - start))
    return max(rates)
