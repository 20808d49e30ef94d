"""`evaluate` and `predict`."""

import json
import math
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from ._data import open_data, serve_data
from ._errors import OsloError
from ._flags import EvaluateFlags, PathLike, PredictFlags
from ._models import Loss, add_weights, resolve
from ._requests import compile_model, run_trainer, scratch_folder, write_plan
from ._results import Exported, Plan, Trainer
from ._trees import is_instance, stand_in_loss

_TYPES = {"F32": "<f4", "I64": "<i8", "BOOL": "?"}


def evaluate(
    model: Any,
    data: Any,
    *,
    plan: Plan | PathLike | None = None,
    loss: Loss | None = None,
    per_sample: bool = False,
    quiet: bool = True,
    **flags: Unpack[EvaluateFlags],
) -> dict[str, float]:
    """The loss and the metrics over all of `data`, in evaluation mode, at the present weights.

    `model` and `data` are as for `fit`.
    """
    data = open_data(data, model, flags)
    if not isinstance(model, Trainer):
        model = resolve(model, data, loss, per_sample, flags)
    with scratch_folder() as scratch:
        file = scratch / "metrics.json"
        settings = {**flags, "out": file, **write_plan(plan, scratch)}
        _infer("evaluate", model, data, settings, scratch, quiet=quiet)
        metrics = json.loads(file.read_bytes())["metrics"]
    return {name: math.nan if value is None else value for name, value in metrics.items()}


def predict(
    model: Any,
    data: Any,
    *,
    out: PathLike | None = None,
    plan: Plan | PathLike | None = None,
    loss: Loss | None = None,
    per_sample: bool = False,
    quiet: bool = True,
    **flags: Unpack[PredictFlags],
) -> dict[str, np.ndarray[Any, Any]]:
    """The model's outputs by name, in the order of `data`, which needs no labels.

    A PyTorch or Keras model needs no loss either. With `out`, the arrays map that file, so they
    may be larger than memory.
    """
    data = open_data(data, model, flags)
    with scratch_folder() as scratch:
        if _is_of_transformers(model) and not (loss or per_sample):
            # As a folder it has a loss, which tells a language model, and any length of row.
            model.save_pretrained(scratch / "model")
            model = scratch / "model"
        elif is_instance(model, "torch.nn", "Module"):
            loss = loss or stand_in_loss
        if not isinstance(model, Trainer):
            model = resolve(model, data, loss, per_sample, flags)
        file = Path(out or scratch / "predictions.safetensors")
        settings = {**flags, "out": file, **write_plan(plan, scratch)}
        _infer("predict", model, data, settings, scratch, quiet=quiet)
        return {name: each if out else np.array(each) for name, each in _map_file(file).items()}


def _is_of_transformers(model: Any) -> bool:
    own = is_instance(model, "transformers", "PreTrainedModel")
    return own and getattr(sys.modules["transformers"], type(model).__name__, None) is type(model)


def _infer(
    command: str,
    model: Trainer | Exported | str,
    data: Any,
    flags: Mapping[str, Any],
    scratch: Path,
    *,
    quiet: bool,
) -> None:
    source = model.exported if isinstance(model, Trainer) else model
    with serve_data(source, data, scratch, partial=command == "predict") as served:
        settings = {**flags, **served, **add_weights(model, flags, scratch)}
        if isinstance(model, Trainer):
            if not settings.get("weights"):
                raise OsloError(f"the trainer has no weights to {command} with; give weights=PATH")
            run_trainer(model, command, settings, quiet)
        else:
            compile_model(command, os.fspath(model), settings, scratch, quiet=quiet)


def _map_file(file: Path) -> dict[str, np.ndarray[Any, Any]]:
    with file.open("rb") as stream:
        length = int.from_bytes(stream.read(8), "little")
        header = json.loads(stream.read(length))
    header.pop("__metadata__", None)
    return {
        name: np.memmap(
            file, _TYPES[each["dtype"]], "r", 8 + length + each["data_offsets"][0], each["shape"]
        )
        for name, each in header.items()
    }
