"""The compiler's way into transformers: `python -m oslo_opt._folders FOLDER`.

FOLDER/request.json has "config" (its text), "set" (the overridden keys), "added" (those of them
that the file lacks), "columns", "sequence", "predicts" and "packed". This writes FOLDER/model.pt2,
and FOLDER/reply.json with an "error", or with the "sources" whose change would outdate the archive.
It reads no weights, and runs no code but that of transformers.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

import torch
import transformers

from ._archive import explain, write_archive
from ._configs import read_config
from ._errors import ExportError
from ._packing import call_packed, is_packed, with_packing
from ._subject import Tensors
from ._tasks import find_class, is_causal, make_example
from ._transformers import TransformersSubject
from ._weightless import Weightless

_IGNORED_LABEL = -100


class _FolderSubject(TransformersSubject):
    def __init__(self, request: dict[str, Any]) -> None:
        config = read_config(request)
        model_class = find_class(config.model_type, config.architectures)
        self._weightless = Weightless()
        model = self._weightless.build(lambda: model_class(config))
        self._fix_unsaved_parameters(model)
        example = make_example(model, request["columns"], request["sequence"], request["predicts"])
        example = with_packing(model, example, request["columns"] or {}, request["packed"])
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
        if is_packed(self.model, inputs):
            outputs = call_packed(self.model, arguments)
        else:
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
    request = json.loads((folder / "request.json").read_bytes())
    transformers.logging.set_verbosity_error()
    reply: dict[str, Any] = {"sources": _list_sources()}
    try:
        subject = _FolderSubject(request)
        write_archive(subject, folder / "model.pt2", weights=False, dynamic={})
    except Exception as error:
        reply = {"error": _describe_failure(error, json.loads(request["config"]))}
    (folder / "reply.json").write_text(json.dumps(reply))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
    # Unloading torch takes a second.
    os._exit(0)
