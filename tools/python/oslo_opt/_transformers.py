"""A transformers model, alone or inside another module, as the exporter's subject."""

import copy
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from transformers import PreTrainedModel
from transformers.core_model_loading import revert_weight_conversion

from ._errors import ExportError
from ._torch import TorchSubject

# What transformers still reads from old checkpoints.
_OLD_ENDINGS = {
    "LayerNorm.weight": "LayerNorm.gamma",
    "LayerNorm.bias": "LayerNorm.beta",
    "parametrizations.weight.original0": "weight_g",
    "parametrizations.weight.original1": "weight_v",
}
# "auto" would choose by the size of the example.
_GROUPED = ("auto", "grouped_mm")


def _refuse_grouped_experts(parts: list[Any]) -> None:
    for part in parts:
        if hasattr(part, "_apply_gate") and part.config._experts_implementation in _GROUPED:
            raise ExportError(
                f"{type(part).__name__} routes tokens to experts, which only the native importers "
                "read; give oslo the folder of a causal language model of Mixtral, Qwen2-MoE or "
                "Qwen3-MoE, or give oslo_opt a small model after its "
                'set_experts_implementation("batched_mm"), which copies an expert\'s weights for '
                "each token"
            )


class TransformersSubject(TorchSubject):
    @contextmanager
    def in_mode(self, training: bool) -> Iterator[None]:
        """Without the cache of keys, and without checkpointing, which is the planner's choice."""
        parts = list(self.model.modules())
        configs = [part.config for part in parts if isinstance(part, PreTrainedModel)]
        _refuse_grouped_experts(parts)
        self._name_the_problem(configs[0])
        switches = [(config, "use_cache") for config in configs]
        switches += [(part, "gradient_checkpointing") for part in parts]
        on = [switch for switch in switches if getattr(*switch, None) is True]
        for owner, name in on:
            setattr(owner, name, False)
        try:
            with super().in_mode(training):
                yield
        finally:
            for owner, name in on:
                setattr(owner, name, True)

    def _name_the_problem(self, config: Any) -> None:
        """As most classifiers do at their first call. Left open, some branch on the labels."""
        labels = self.example.get("labels")
        are_classes = labels is not None and labels.ndim == 1 and not labels.is_floating_point()
        if are_classes and getattr(config, "problem_type", "") is None and config.num_labels > 1:
            config.problem_type = "single_label_classification"

    def describe(self) -> dict[str, Any]:
        if not isinstance(self.model, PreTrainedModel):
            return super().describe()
        config = copy.deepcopy(self.model.config)
        config.architectures, config.dtype = [type(self.model).__name__], "float32"
        return super().describe() | {"files": {"config.json": config.to_json_string()}}

    def stored_names(self) -> dict[str, list[str]]:
        """First the name that `save_pretrained` uses, then those that `from_pretrained` takes."""
        ties = super().stored_names()
        if not isinstance(self.model, PreTrainedModel):
            return ties
        saved = self._saved_names(list(ties))
        followers = self.model.all_tied_weights_keys
        spellings: dict[str, list[str]] = {}
        for names in ties.values():
            ordered = sorted(names, key=lambda name: name in followers)
            spelt = [each for name in ordered for each in self._spell(saved.get(name, name), name)]
            spellings[names[0]] = list(dict.fromkeys(spelt))
        # Without its prefix, a name of the base model may be that of a head.
        uses = Counter(name for names in spellings.values() for name in names)
        for first, (own, *aliases) in spellings.items():
            spellings[first] = [own, *(alias for alias in aliases if uses[alias] == 1)]
        return {name: spellings[names[0]] for name, names in ties.items()}

    def _saved_names(self, names: list[str]) -> dict[str, str]:
        """Of the tensors that saving only renames. One that it splits or joins keeps its name."""
        state = self.root.state_dict()
        empties = {name: torch.empty(state[name].shape, device="meta") for name in names}
        saved = revert_weight_conversion(self.model, dict(empties))
        by_identity = {id(tensor): name for name, tensor in saved.items()}
        return {name: by_identity.get(id(tensor), name) for name, tensor in empties.items()}

    def _spell(self, *names: str) -> list[str]:
        old = [
            name.removesuffix(ending) + old_ending
            for name in names
            for ending, old_ending in _OLD_ENDINGS.items()
            if name.endswith(ending)
        ]
        prefix = f"{self.model.base_model_prefix}."
        return [*names, *old, *(name.removeprefix(prefix) for name in (*names, *old))]
