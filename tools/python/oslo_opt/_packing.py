"""Keeps apart the documents that share a row, in any causal family of transformers.

A document starts where position_ids start again. transformers reads them so too, but only in the
families that hand them on to its masks: in the others, a document would see the one before it.
"""

import inspect
from collections.abc import Container
from functools import partial
from typing import Any
from unittest import mock

import torch
from transformers import masking_utils

from ._errors import ExportError
from ._subject import Tensors
from ._tasks import is_causal

# Words in the types of layers that mix tokens past the attention mask.
_STATEFUL_LAYERS = ("compressed", "conv", "hybrid", "linear", "mamba")


def is_packed(model: Any, inputs: Container[str]) -> bool:
    return is_causal(model) and "position_ids" in inputs and "attention_mask" not in inputs


def with_packing(model: Any, example: Tensors, columns: Container[str], asked: bool) -> Tensors:
    """Adds the inputs that packed rows bring, even one that the model's `forward` lacks."""
    if asked and not is_causal(model):
        raise ExportError(f"--pack is for causal language models, not {type(model).__name__}")
    if not asked and not is_packed(model, columns):
        return example
    names = ["position_ids", "labels"] if asked else ["position_ids"]
    return example | {name: torch.zeros_like(example["input_ids"]) for name in names}


def call_packed(model: Any, arguments: Tensors) -> Any:
    positions = arguments["position_ids"]
    documents = torch.arange(positions.shape[-1]) - positions
    prepare, masks = masking_utils._preprocess_mask_arguments, 0

    def prepare_without_packing(*args: Any, **kwargs: Any) -> tuple[Any, ...]:
        is_ready, padding, _, *sizes = prepare(*args, **kwargs)
        return is_ready, padding, None, *sizes

    def build_with_documents(build: Any, mask_function: Any, **kwargs: Any) -> Any:
        nonlocal masks
        masks += 1
        same_document = masking_utils.packed_sequence_mask_function(documents)
        both = masking_utils.and_masks(mask_function, same_document)
        return build(mask_function=both, **kwargs | {"allow_is_causal_skip": False})

    builders = masking_utils.AttentionMaskInterface()
    builders.update({name: partial(build_with_documents, each) for name, each in builders.items()})

    if not _takes_positions(model):
        arguments = {name: each for name, each in arguments.items() if name != "position_ids"}
    _check_layers(model)
    with mock.patch.multiple(
        masking_utils,
        _preprocess_mask_arguments=prepare_without_packing,
        ALL_MASK_ATTENTION_FUNCTIONS=builders,
    ):
        outputs = model(**arguments, return_dict=True)
    if not masks:
        raise _refusal(model, "builds its own attention mask")
    return outputs


def _takes_positions(model: Any) -> bool:
    return "position_ids" in inspect.signature(model.forward).parameters


def _check_layers(model: Any) -> None:
    parts = dict(model.named_modules())
    kinds = getattr(model.config.get_text_config(), "layer_types", None) or ()
    if (
        getattr(model, "_is_stateful", False)  # Later releases of transformers lack it.
        or any(word in kind for kind in kinds for word in _STATEFUL_LAYERS)
        or any(isinstance(part, torch.nn.Conv1d) for part in parts.values())
    ):
        raise _refusal(model, "carries a state along the row")
    # A bias by distance, as in ALiBi, is the same wherever a document lies.
    has_table = any("position" in name or "rotary" in name for name in parts)
    has_offset = any(hasattr(part, "create_position_ids_from_input_ids") for part in parts.values())
    if has_offset or "chunked_attention" in kinds or (has_table and not _takes_positions(model)):
        raise _refusal(model, "counts positions in its own way")


def _refusal(model: Any, reason: str) -> ExportError:
    return ExportError(
        f"{type(model).__name__} {reason}, so the documents of a row cannot be kept apart; drop "
        "--pack, or give data with no position_ids"
    )
