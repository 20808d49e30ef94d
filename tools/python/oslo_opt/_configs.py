"""Reads the config.json of a request from the compiler, with no need of PyTorch."""

import json
import re
from difflib import get_close_matches
from typing import Any

import transformers

from ._errors import ExportError

# These may name a kernel to download and run.
_KERNEL_KEY = re.compile(r"_?(attn|experts)_implementation.*")


def _without_kernels(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {
        key: _without_kernels(each) for key, each in value.items() if not _KERNEL_KEY.fullmatch(key)
    }


def read_config(request: dict[str, Any]) -> Any:
    values = _without_kernels(json.loads(request["config"]))
    model_type = values.get("model_type")
    if not isinstance(model_type, str) or model_type not in transformers.CONFIG_MAPPING:
        raise ExportError(
            f"model_type is {json.dumps(model_type)}, which transformers "
            f"{transformers.__version__} does not have, and a folder's own code is never run; "
            "load the model yourself, and pass it to oslo_opt.export"
        )
    if values.get("quantization_config"):
        raise ExportError("quantization_config is set, but quantized weights cannot be trained")
    _refuse_own_code(values.get("auto_map") or {})
    config_class = transformers.CONFIG_MAPPING[model_type]
    if "num_labels" in request["set"] and "id2label" not in request["set"]:
        values |= {"id2label": None, "label2id": None}
    # An alias would win over the key that it stands for.
    for alias, key in config_class.attribute_map.items():
        if key in request["set"] and alias not in request["set"]:
            values.pop(alias, None)
    if added := [key for key in request["added"] if "." not in key]:
        known = config_class.from_dict({key: values[key] for key in values.keys() - added})
        for key in added:
            if not hasattr(known, key) and key not in ("rope_theta", "loss_type"):
                nearest = get_close_matches(key, [*known.to_dict(), *known.attribute_map], n=1)
                raise ExportError(
                    f"--set {key} would have no effect: {model_type} has no such key"
                    + "".join(f"; did you mean '{name}'?" for name in nearest)
                )
    return config_class.from_dict(values)


def _refuse_own_code(auto_map: Any) -> None:
    """Unless transformers has since taken its classes in."""
    for reference in auto_map.values():
        if isinstance(reference, str) and not hasattr(transformers, reference.rpartition(".")[2]):
            raise ExportError(
                f"auto_map names {reference}, but a model's own code is never run; if it computes "
                "what its family does, add --set auto_map=null"
            )
