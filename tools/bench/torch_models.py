"""The workloads as PyTorch models, which take a batch by its names and give a `loss`."""

import sys
from typing import Any

import torch
import transformers
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.modeling_outputs import SemanticSegmenterOutput

from workloads import REPOSITORY, Workload

sys.path += [str(REPOSITORY / "docs/examples"), str(REPOSITORY / "tools/python")]

from unet3d import UNet

transformers.logging.set_verbosity_error()
# transformers builds no mask for a name that it does not know. Under its own name, a compiled
# model passes SDPA a whole mask, which rules out the fastest kernels.
transformers.AttentionInterface.register("maskless", sdpa_attention_forward)


class Segmenter(torch.nn.Module):
    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self.unet = UNet(tuple(widths))

    def forward(self, volume: Any, labels: Any) -> Any:
        logits = self.unet(volume)
        return SemanticSegmenterOutput(torch.nn.functional.cross_entropy(logits, labels), logits)


def make_model(workload: Workload) -> Any:
    kind = workload.config["model_type"]
    if kind == "unet3d":
        return Segmenter(workload.config["widths"])
    config = transformers.AutoConfig.for_model(**workload.config)
    if kind == "resnet":
        return transformers.AutoModelForImageClassification.from_config(config).train()
    config.use_cache = False
    config.max_position_embeddings = max(config.max_position_embeddings, workload.seq)
    if kind == "bert":
        return transformers.AutoModelForMaskedLM.from_config(config).train()
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="maskless")
    # Left to guess it, the model logs a warning, which cuts the compiled graph in two.
    model.loss_type = "ForCausalLM"
    return model.train()


def make_batch(workload: Workload) -> dict[str, Any]:
    batch = {name: torch.from_numpy(array) for name, array in workload.data().items()}
    return batch if "labels" in batch else batch | {"labels": batch["input_ids"]}
