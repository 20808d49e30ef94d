"""`export`, and what a model brings to the other functions: a file, an optimizer and weights."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._data import is_path, take_example
from ._errors import ExportError, OsloError
from ._flags import PathLike, list_groups
from ._results import Exported, Trainer
from ._trees import is_instance

if TYPE_CHECKING:
    from ._subject import Subject
    from .jax import JaxSubject

Loss = Callable[..., Any]


def export(
    model: Any,
    example: Any,
    *,
    loss: Loss | None = None,
    path: PathLike | None = None,
    weights: bool = True,
    per_sample: bool = False,
    dynamic: Mapping[str, Sequence[int]] | None = None,
) -> Exported:
    """Records a model with its loss, in training and in evaluation mode.

    Args:
        model: A `torch.nn.Module`, such as a transformers model, a Keras 3 model, or an
            `oslo_opt.jax.Model`, which brings its loss and keeps the example's shapes.
        example: A batch of any size, with the samples first in every array. With `loss`, it is
            `(inputs, *targets)` for `loss(model(inputs), *targets)`, or a dict for
            `loss(model(**the keys that forward names), example)`. Without, it is the arguments of
            a model that returns its loss, or `(x, y[, sample_weight])` for a compiled Keras model.
        loss: Gives the scalar to minimise.
        path: Where the archive goes; by default, a file that lasts as long as the result.
        weights: Whether the archive at `path` holds the parameters' values.
        per_sample: The model is written for one sample, and is mapped over the batch.
        dynamic: For some inputs, the dimensions besides the batch that later data may change.
    """
    if is_instance(model, "oslo_opt.jax", "Model"):
        from .jax import JaxSubject

        if loss or per_sample or dynamic:
            raise ExportError("loss, per_sample and dynamic are not for a JAX model")
        lowered = JaxSubject(model, example)
        exported = _place(lowered, path, "model.mlir")
        lowered.write(exported.path)
        return exported

    from ._archive import write_archive

    subject = _wrap(model, example, loss, per_sample)
    exported = _place(subject, path, "model.pt2")
    write_archive(subject, exported.path, weights=weights and bool(path), dynamic=dynamic or {})
    return exported


def _place(subject: "Subject | JaxSubject", path: PathLike | None, name: str) -> Exported:
    """Without a `path`, a file of this `name` that lasts as long as the result."""
    file = Path(path or Path(tempfile.mkdtemp(prefix="oslo-"), name)).absolute()
    exported = Exported(file, tuple(subject.example), subject)
    if not path:
        weakref.finalize(exported, shutil.rmtree, file.parent, ignore_errors=True)
    return exported


def _wrap(model: Any, example: Any, loss: Loss | None, per_sample: bool) -> "Subject":
    if is_instance(model, "keras", "Layer"):
        from ._keras import KerasSubject

        if per_sample:
            raise ExportError("per_sample is for PyTorch modules; a Keras model takes a batch")
        return KerasSubject(model, example, loss)
    if not is_instance(model, "torch.nn", "Module"):
        raise ExportError(
            f"the model is a {type(model).__name__}, wanted a torch.nn.Module or a Keras 3 model, "
            "or an oslo_opt.jax.Model"
        )
    if any(is_instance(part, "transformers", "PreTrainedModel") for part in model.modules()):
        from ._transformers import TransformersSubject

        return TransformersSubject(model, example, loss, per_sample)
    from ._torch import TorchSubject

    return TorchSubject(model, example, loss, per_sample)


def resolve(
    model: Any, data: Any, loss: Loss | None, per_sample: bool, flags: Mapping[str, Any]
) -> Exported | str:
    if isinstance(model, str | os.PathLike):
        if loss or per_sample:
            raise OsloError("loss and per_sample apply to an export, and this model is past that")
        return model if isinstance(model, Exported) else os.fspath(model)
    if data is None or is_path(data):
        raise OsloError("a model is exported with an example; give arrays, or call export first")
    example = take_example(data, flags.get("batch"))
    return export(model, example, loss=loss, per_sample=per_sample)


def add_optimizer(
    source: Exported | str | None, flags: Mapping[str, Any], only: str | None = None
) -> dict[str, Any]:
    """The user's flags, over those that the model brings."""
    brought = source._subject.optimizer_flags(flags) if isinstance(source, Exported) else {}
    joined = {name: value for name, value in brought.items() if only in (None, name)} | dict(flags)
    if not only and brought.get("group") and flags.get("group"):
        joined["group"] = [*list_groups(brought["group"]), *list_groups(flags["group"])]
    return joined


def add_weights(
    model: Trainer | Exported | str | None, flags: Mapping[str, Any], scratch: Path
) -> dict[str, Any]:
    """The object's present weights, unless others are given. An adapter goes on top of them."""
    given = flags.get("weights")
    if given and not Path(given, "adapter_config.json").exists():
        return {}
    source = model.exported if isinstance(model, Trainer) else model
    if isinstance(source, Exported) and source._subject.has_weights():
        own = source._subject.save_weights(scratch / "start.safetensors")
    elif isinstance(model, Trainer) and model.weights:
        own = model.weights
    else:
        return {}
    return {"weights": [own, given] if given else own}
