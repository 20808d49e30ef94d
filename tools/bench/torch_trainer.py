"""The peer that Oslo is timed against."""

import time
from typing import Any

import torch
import transformers
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from workloads import CLIP_NORM, LEARNING_RATE

# transformers builds no mask for a name that it does not know. Under its own name, a compiled
# model passes SDPA a whole mask, which rules out the fastest kernels.
transformers.AttentionInterface.register("maskless", sdpa_attention_forward)


class TorchTrainer:
    """The usual loop: f32 weights, autocast for bf16, SDPA, and the fused optimizer."""

    def __init__(
        self, config: Any, tokens: Any, device: str, dtype: str, backend: Any = None
    ) -> None:
        """With a `backend`, the model and its loss go through torch.compile."""
        self.device = device
        self.autocast = dtype == "bf16"
        self.tokens = torch.from_numpy(tokens)
        self.microbatches = 1
        with torch.device(device):
            self.model = transformers.AutoModelForCausalLM.from_config(
                config, attn_implementation="maskless"
            ).train()
        # Left to guess it, the model logs a warning, which cuts the compiled graph in two.
        self.model.loss_type = "ForCausalLM"
        self.optimizer = torch.optim.AdamW(self.model.parameters(), LEARNING_RATE, fused=True)
        self.forward = (
            torch.compile(self.model, dynamic=False, backend=backend) if backend else self.model
        )

    def add_gradients(self, tokens: Any) -> Any:
        with torch.autocast(self.device, torch.bfloat16, enabled=self.autocast):
            loss = self.forward(input_ids=tokens, labels=tokens, use_cache=False).loss
        (loss / self.microbatches).backward()
        return loss.detach()

    def time_step(self) -> float:
        start = time.perf_counter()
        self.optimizer.zero_grad()
        for tokens in self.tokens.to(self.device).chunk(self.microbatches):
            loss = self.add_gradients(tokens)
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), CLIP_NORM)
        self.optimizer.step()
        loss.item()  # Waits for the device, as Oslo does to log its loss.
        return time.perf_counter() - start

    def time_steps(self, steps: int) -> list[float]:
        return [self.time_step() for _ in range(steps)]
