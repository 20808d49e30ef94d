"""The class and the inputs of a transformers model, from its config and the data's header."""

import inspect
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto

from ._errors import ExportError
from ._subject import Tensors

# The example's batch. The archive serves any other.
_ROWS = 2
_LONGEST_DEFAULT = 2048
_ONE_LABEL_A_SAMPLE = ("SequenceClassification", "ImageClassification", "MultipleChoice")


def find_class(model_type: str, architectures: Any) -> Any:
    """Without `architectures`, the family's causal language model."""
    causal = modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.get(model_type)
    name = architectures[0] if isinstance(architectures, list) and architectures else causal
    classes = _list_classes(model_type)
    # Old configs have spellings such as LLaMAForCausalLM.
    for known in classes:
        if known.lower() == str(name).lower():
            return getattr(transformers, known)
    found = getattr(transformers, str(name), None)
    if getattr(getattr(found, "config_class", None), "model_type", None) == model_type:
        return found
    raise ExportError(
        f"architectures is {architectures}, wanted one of {', '.join(classes)}; choose with "
        "--set 'architectures=[\"NAME\"]'"
    )


def _list_classes(model_type: str) -> list[str]:
    names = set()
    for title, table in vars(modeling_auto).items():
        if title.startswith("MODEL_FOR_") and title.endswith("_NAMES"):
            entry = table.get(model_type, ())
            names |= {entry} if isinstance(entry, str) else set(entry)
    return sorted(names)


def is_causal(model: Any) -> bool:
    return type(model).__name__ in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.values()


def make_example(
    model: Any, columns: dict[str, Any] | None, sequence: int | None, predicts: bool = False
) -> Tensors:
    """`columns` has the type and the row's shape of each tensor of the data; a .npy's is "".

    Data to predict from may lack the labels.
    """
    parameters = inspect.signature(model.forward).parameters
    if columns is None:
        columns = _default_columns(model, parameters, sequence)
    elif "" in columns:
        if not is_causal(model):
            raise ExportError(
                f"a .npy holds tokens for a causal language model, but this is "
                f"{type(model).__name__}; give a .safetensors with its inputs and labels"
            )
        columns = {"input_ids": columns[""]}
    if predicts and model.main_input_name in columns and not is_causal(model):
        row = columns[model.main_input_name]["shape"][-1:]
        columns = _label_columns(model, parameters, row) | columns
    example = {
        name: torch.zeros(_ROWS, *columns[name]["shape"], dtype=_dtype(columns[name]["type"]))
        for name in parameters
        if name in columns
    }
    main = model.main_input_name
    if not example or (main in ("input_ids", "pixel_values") and not example.keys() - {"labels"}):
        raise ExportError(f"the data holds {list(columns)}, but the model takes {main}")
    if sequence and main in example and example[main].shape[-1] != sequence:
        length = example[main].shape[-1]
        raise ExportError(f"--seq is {sequence}, but the data's {main} has rows of {length}")
    return example


def _dtype(kind: str) -> torch.dtype:
    return {"float": torch.float32, "integer": torch.int64, "bool": torch.bool}[kind]


def _default_columns(model: Any, parameters: Any, sequence: int | None) -> dict[str, Any]:
    config, head = model.config, type(model).__name__
    if model.main_input_name == "pixel_values":
        size = getattr(config, "image_size", 224)
        row = [size, size] if isinstance(size, int) else list(size)
        channels = getattr(config, "num_channels", 3)
        columns = {"pixel_values": {"type": "float", "shape": [channels, *row]}}
    elif model.main_input_name == "input_ids":
        limit = getattr(config.get_text_config(), "max_position_embeddings", None)
        # The RoBERTa families count their positions from after the padding token.
        usual = 1 << (limit.bit_length() - 1) if limit and limit > 0 else 512
        row = [sequence or min(usual, _LONGEST_DEFAULT)]
        tokens = {"type": "integer", "shape": [2, *row] if head.endswith("Choice") else row}
        if is_causal(model):
            return {"input_ids": tokens}
        columns = {"input_ids": tokens, "attention_mask": tokens}
    else:
        raise ExportError(f"{head} takes {model.main_input_name}; give --data to show its shape")
    return columns | _label_columns(model, parameters, row)


def _label_columns(model: Any, parameters: Any, row: list[int]) -> dict[str, Any]:
    config, head = model.config, type(model).__name__
    if "start_positions" in parameters:
        position = {"type": "integer", "shape": []}
        return {"start_positions": position, "end_positions": position}
    if not head.endswith(_ONE_LABEL_A_SAMPLE):
        return {"labels": {"type": "integer", "shape": row}}
    problem = config.problem_type or ("regression" if config.num_labels == 1 else "single")
    if problem.startswith("single") or head.endswith("Choice"):
        return {"labels": {"type": "integer", "shape": []}}
    return {"labels": {"type": "float", "shape": [config.num_labels]}}
