"""Small random models of any transformers family, and data for their heads."""

import inspect
import json
from typing import Any

import torch
import transformers

Tensors = dict[str, torch.Tensor]

VOCABULARY, PADDING, END, CLASSES, LENGTH, IMAGE = 61, 1, 3, 3, 12, 16

# Each family takes those of these keys that it has.
_SMALL = {
    VOCABULARY: "vocab_size decoder_vocab_size",
    PADDING: "pad_token_id pad_index decoder_start_token_id",
    END: "eos_token_id sep_token_id forced_eos_token_id",
    2: "num_hidden_layers n_layer n_layers num_layers num_decoder_layers encoder_layers "
    "decoder_layers num_key_value_heads bos_token_id cls_token_id",
    4: "num_attention_heads n_head n_heads num_heads encoder_attention_heads attention_heads "
    "decoder_attention_heads rotary_dim patch_size",
    5: "sliding_window window_size",
    8: "head_dim d_kv",
    IMAGE: "image_size",
    32: "hidden_size n_embd d_model dim emb_dim embedding_size word_embed_proj_dim "
    "pooler_hidden_size",
    40: "max_position_embeddings n_positions max_seq_len",
    48: "intermediate_size d_ff ffn_dim encoder_ffn_dim decoder_ffn_dim hidden_dim dff",
}


def make_model(name: str, **changes: Any) -> Any:
    """`name` is a class of transformers. No dropout, and no parameter keeps a trivial value."""
    model_class = getattr(transformers, name)
    usual = model_class.config_class().to_dict()
    settings = {key: size for size, keys in _SMALL.items() for key in keys.split() if key in usual}
    settings |= {key: 0.0 for key, value in usual.items() if "drop" in key and type(value) is float}
    settings["classifier_dropout"] = 0.0  # Many heads take 0.1 if their family has no such key.
    if usual.get("sliding_window") is None:
        settings.pop("sliding_window", None)
    settings |= {"num_labels": 2 if name.endswith("Answering") else CLASSES} | changes
    torch.manual_seed(0)
    model = model_class(model_class.config_class(**json.loads(json.dumps(settings))))
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.05 * torch.randn_like(parameter) * parameter.requires_grad
    return model


def make_data(model: Any, rows: int) -> Tensors:
    """Rows differ in length, and in how many of their labels count."""
    head, classes = type(model).__name__, torch.randint(CLASSES, (rows,))
    if model.main_input_name == "pixel_values":
        size = getattr(model.config, "image_size", 2 * IMAGE)
        return {"pixel_values": torch.randn(rows, 3, size, size), "labels": classes}
    shape = (rows, CLASSES) if head.endswith("Choice") else (rows,)
    lengths, position = torch.randint(4, LENGTH + 1, (*shape, 1)), torch.arange(LENGTH)
    tokens = torch.randint(END + 1, VOCABULARY, (*shape, LENGTH)).where(
        position != lengths - 1, END
    )
    present = position < lengths
    data = {"input_ids": tokens.where(present, PADDING), "attention_mask": present.long()}
    if "attention_mask" not in inspect.signature(model.forward).parameters:
        del data["attention_mask"]
    if head.endswith(("SequenceClassification", "Choice")):
        return data | {"labels": classes}
    if head.endswith("Answering"):
        return data | {"start_positions": classes, "end_positions": lengths.flatten() - 1}
    labels = tokens % CLASSES if head.endswith("TokenClassification") else tokens
    if model.config.is_encoder_decoder:
        labels, present = labels.roll(1, 0), present.roll(1, 0)
    return data | {"labels": labels.where(present, -100)}
