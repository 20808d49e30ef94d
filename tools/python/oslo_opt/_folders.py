"""The compiler's way into transformers: `python -m oslo_opt._folders FOLDER`.

FOLDER/request.json has "config" (its text), "set" (the overridden keys), "added" (those of them
that the file lacks), "columns" and "sequence". This writes FOLDER/model.pt2, and FOLDER/reply.json
with an "error", or with the "sources" whose change would outdate the archive. It reads no weights,
and runs no code but that of transformers.
"""

import json
import os
import re
import sys
from pathlib import Path
from typing import Any

import torch
import transformers

from ._archive import explain, write_archive
from ._errors import ExportError
from ._subject import Tensors
from ._tasks import find_class, is_causal, make_example
from ._transformers import TransformersSubject
from ._weightless import Weightless

_IGNORED_LABEL = -100

# These may name a kernel to download and run.
_KERNEL_KEY = re.compile(r"_?(attn|experts)_implementation.*")


class _FolderSubject(TransformersSubject):
    def __init__(self, request: dict[str, Any]) -> None:
        config = _read_config(request)
        model_class = find_class(config.model_type, config.architectures)
        self._weightless = Weightless()
        model = self._weightless.build(lambda: model_class(config))
        self._fix_unsaved_parameters(model)
        example = make_example(model, request["columns"], request["sequence"])
        super().__init__(model, example, loss=None, per_sample=False)
        self.name = config.model_type

    def _fix_unsaved_parameters(self, model: Any) -> None:
        """A table that checkpoints leave out is a constant."""
        for name in model._keys_to_ignore_on_save or ():
            path, _, leaf = name.rpartition(".")
            parameter = dict(model.named_parameters()).get(name)
            if parameter is not None and (value := self._weightless.value(parameter)) is not None:
                owner = model.get_submodule(path)
                delattr(owner, leaf)
                owner.register_buffer(leaf, value.detach().clone(), persistent=False)

    def compute(self, inputs: Tensors, training: bool) -> tuple[Any, Any]:
        arguments = dict(inputs)
        if is_causal(self.model) and "labels" not in inputs:
            arguments["labels"] = inputs["input_ids"]
            if "attention_mask" in inputs:
                is_hidden = inputs["attention_mask"] == 0
                arguments["labels"] = inputs["input_ids"].masked_fill(is_hidden, _IGNORED_LABEL)
        outputs = self.model(**arguments, return_dict=True)
        if outputs.get("loss") is None:
            raise ExportError(
                f"{type(self.model).__name__} computes no loss from {', '.join(inputs)}; add "
                "labels to the data, or choose a head with --set 'architectures=[\"NAME\"]'"
            )
        return outputs["loss"], outputs

    def describe(self) -> dict[str, Any]:
        parameters = self.root.named_parameters(remove_duplicate=False)
        moments = {name: self._weightless.moments(parameter) for name, parameter in parameters}
        return super().describe() | {"init": moments}


def _without_kernels(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {
        key: _without_kernels(each) for key, each in value.items() if not _KERNEL_KEY.fullmatch(key)
    }


def _read_config(request: dict[str, Any]) -> Any:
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
                raise ExportError(f"--set {key} would have no effect: {model_type} has no such key")
    return config_class.from_dict(values)


def _refuse_own_code(auto_map: Any) -> None:
    """Unless transformers has since taken its classes in."""
    for reference in auto_map.values():
        if isinstance(reference, str) and not hasattr(transformers, reference.rpartition(".")[2]):
            raise ExportError(
                f"auto_map names {reference}, but a model's own code is never run; if it computes "
                "what its family does, add --set auto_map=null"
            )


def _list_sources() -> list[str]:
    own = Path(__file__).parent.glob("*.py")
    return [torch.version.__file__, transformers.__file__, *map(str, sorted(own))]


def _describe_failure(error: Exception, config: dict[str, Any]) -> str:
    message = str(error) if isinstance(error, ExportError) else explain(error, way_out="")
    if "LayerDrop" in message:
        flags = [f"--set {key}=0" for key, value in config.items() if "layerdrop" in key and value]
        message += f" with {' '.join(flags)}" if flags else ""
    return " ".join(message.split())


def main(folder: Path) -> None:
    request = json.loads((folder / "request.json").read_text())
    transformers.logging.set_verbosity_error()
    reply: dict[str, Any] = {"sources": _list_sources()}
    try:
        subject = _FolderSubject(request)
        write_archive(subject, folder / "model.pt2", weights=False, dynamic={}, with_eval=False)
    except Exception as error:
        reply = {"error": _describe_failure(error, json.loads(request["config"]))}
    (folder / "reply.json").write_text(json.dumps(reply))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
    # Unloading torch takes a second.
    os._exit(0)
