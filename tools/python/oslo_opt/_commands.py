"""`export`, `plan`, `sweep`, `report`, `rehearse`, `build` and `fit`."""

import json
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from ._callbacks import Callback, CallbackServer, serve_callbacks
from ._data import is_path, open_data, serve_data, take_example
from ._errors import CompilerError, DisagreementError, ExportError, NoPlanFitsError, OsloError
from ._flags import (
    BuildFlags,
    FitFlags,
    ForecastFlags,
    PathLike,
    RehearseFlags,
    list_groups,
    to_words,
)
from ._process import echo, run
from ._programs import find_compiler
from ._results import Exported, Plan, Rehearsal, Report, Run, Sweep, Trainer
from ._run_folder import RunFolder
from ._streams import Stream
from ._trees import is_instance

if TYPE_CHECKING:
    from ._subject import Subject
    from .jax import JaxSubject

Loss = Callable[..., Any]

# The flags whose results a temporary folder would lose.
_LASTING = (
    "save_every",
    "resume",
    "keep_best",
    "time_limit",
    "lora",
    "ema_decay",
    "ema_start",
    "eval_ema",
    "tensorboard",
    "profile",
    "profile_steps",
)
_TRAINING = "\ntraining "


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


def plan(
    model: Any,
    data: Any = None,
    *,
    plan: Plan | PathLike | None = None,
    loss: Loss | None = None,
    per_sample: bool = False,
    **flags: Unpack[ForecastFlags],
) -> Plan:
    """Finds the fastest plan that fits, or raises `NoPlanFitsError`.

    `model` is the result of `export`, a model to export with the first rows of `data`, or anything
    that the command line takes. `data` is arrays nested like the example, or a file. With `plan`,
    it gives the figures of that one, edited or not.
    """
    data = open_data(data, model, flags)
    source = _resolve(model, data, loss, per_sample, flags)
    with _scratch() as scratch, serve_data(source, data, scratch) as served:
        settings = dict(flags) if plan else _add_optimizer(source, flags, only="optimizer")
        settings |= served | _write_plan(plan, scratch)
        return _compile("plan", source, settings, scratch)


def sweep(
    model: Any,
    data: Any = None,
    *,
    over: Mapping[str, Iterable[int | PathLike]],
    loss: Loss | None = None,
    per_sample: bool = False,
    **flags: Unpack[ForecastFlags],
) -> Sweep:
    """Plans every combination of the values in `over`, such as `{"devices": [8, 16]}`.

    Its keys are devices, batch, seq, memory and cluster. A row that does not fit, or cannot be
    planned, says so.
    """
    if not over:
        raise OsloError('over is empty, wanted values such as {"devices": [8, 16]}')
    axes = [
        f"{key}={values if isinstance(values, str) else ','.join(map(str, values))}"
        for key, values in over.items()
    ]
    data = open_data(data, model, flags)
    source = _resolve(model, data, loss, per_sample, flags)
    with _scratch() as scratch, serve_data(source, data, scratch) as served:
        settings = _add_optimizer(source, flags, only="optimizer")
        settings |= {"sweep": axes, **served}
        result, report, error = _ask(["plan", os.fspath(source), *to_words(settings)], scratch)
    if error and error.status != NoPlanFitsError.STATUS:
        raise error
    return Sweep(result, report)


def report(first: Plan | Run | PathLike, second: Plan | Run | PathLike | None = None) -> Report:
    """Reports a plan or a run's folder again, or sets two plans side by side. It plans nothing."""
    with _scratch() as scratch:
        paths = [
            _locate(subject, scratch / name)
            for subject, name in ((first, "first.json"), (second, "second.json"))
            if subject
        ]
        page = scratch / "report.html"
        result, text, error = _ask(["report", *paths, f"--html={page}"], scratch)
        if error and error.status != NoPlanFitsError.STATUS:
            raise error
        return Report(result, text, page.read_text(encoding="utf-8"))


def rehearse(plan: Plan | PathLike, **flags: Unpack[RehearseFlags]) -> Rehearsal:
    """Trains the plan's layout, shrunk, on CPU ranks beside one rank.

    Raises `DisagreementError` unless the two agree. If the plan was made for a Python object, give
    the result of `export` as `model`, or keep that alive.
    """
    model = {"model": os.fspath(flags["model"])} if flags.get("model") else {}
    with _scratch() as scratch:
        file = os.fspath(_write_plan(plan, scratch)["plan"])
        result, report, error = _ask(["rehearse", file, *to_words({**flags, **model})], scratch)
    if error:
        raise DisagreementError(str(error), Rehearsal(result, report))
    return Rehearsal(result, report)


def build(
    model: Any,
    data: Any = None,
    *,
    path: PathLike = "trainer",
    plan: Plan | PathLike | None = None,
    loss: Loss | None = None,
    per_sample: bool = False,
    **flags: Unpack[BuildFlags],
) -> Trainer:
    """Compiles a binary that trains the model, by a given `plan` or after a search."""
    data = open_data(data, model, flags)
    source = _resolve(model, data, loss, per_sample, flags)
    binary = Path(path).absolute()
    with _scratch() as scratch, serve_data(source, data, scratch) as served:
        settings = {} if plan else _add_optimizer(source, flags, only="optimizer")
        settings |= {**flags, **served, **_write_plan(plan, scratch)}
        chosen = _compile("build", source, settings, scratch, words=["-o", str(binary)])
    exported = source if isinstance(source, Exported) else None
    has_weights = not exported and any(Path(source).glob("model*.safetensors"))
    weights = Path(source).absolute() if has_weights else None
    return Trainer(binary, chosen, exported, bool(flags.get("experts")), weights)


def fit(
    model: Any,
    data: Any,
    *,
    val_data: Any = None,
    out: PathLike | None = None,
    plan: Plan | PathLike | None = None,
    loss: Loss | None = None,
    per_sample: bool = False,
    quiet: bool = False,
    callbacks: Callback | Iterable[Callback] = (),
    **flags: Unpack[FitFlags],
) -> Run:
    """Trains an object from its present weights, and loads the trained ones back into it.

    `model` may also be the result of `build`. `out` is temporary by default, or "run" if there is
    no object to take the weights or there are checkpoints, adapters or a profile to keep. With
    `lora`, the adapter stays in `out`, for `peft.PeftModel.from_pretrained`. With `experts`, the
    object has no place for the result, so it is left as it was.

    Each of `callbacks` is called as `callback(record, control)` after every step, with its line of
    the log and a `Control`. An exception in one, or Ctrl-C, is raised once the run is saved.
    """
    data = open_data(data, model, flags)
    trainer = model if isinstance(model, Trainer) else None
    source = trainer.exported if trainer else _resolve(model, data, loss, per_sample, flags)
    subject = source._subject if isinstance(source, Exported) else None
    holder = subject if subject and subject.has_weights() else None
    taker = None if (trainer.adds_experts if trainer else flags.get("experts")) else holder
    if not taker or any(flags.get(name) for name in _LASTING):
        out = out or "run"
    load_weights = taker.load_weights if taker and flags.get("save", True) else None
    with (
        RunFolder(out, load_weights) as folder,
        _scratch() as scratch,
        serve_data(source, data, scratch) as served,
        serve_data(source, _open_held_out(val_data, source), scratch, "val_data") as held_out,
        serve_callbacks(callbacks, scratch) as server,
    ):
        settings = _add_optimizer(source, flags) | served | held_out
        settings |= {
            "out": folder.path,
            "callbacks": server and server.path,
            **_write_plan(plan, scratch),
        }
        if (trainer or plan) and "optimizer" not in flags:
            settings.pop("optimizer", None)
        if isinstance(source, str) and not plan and isinstance(data, Stream) and data.batch:
            settings.setdefault("batch", data.batch)
        settings |= _add_weights(trainer or source, flags, scratch)
        if trainer:
            run(trainer.path, ["fit", *to_words(settings)], lambda text: _echo(text, quiet), server)
            chosen = trainer.plan
        else:
            assert source
            chosen = _compile("train", source, settings, scratch, quiet=quiet, server=server)
    return Run(chosen, folder.log, folder.path if folder.lasts else None, folder.ending)


def _open_held_out(data: Any, source: Exported | str | None) -> Any:
    if isinstance(data, Iterator):
        raise OsloError(
            "val_data is an iterator, which can be read only once; give arrays, a Dataset, or an "
            "object whose __iter__ starts afresh"
        )
    return open_data(data, source, {})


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


def _resolve(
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


def _add_optimizer(
    source: Exported | str | None, flags: Mapping[str, Any], only: str | None = None
) -> dict[str, Any]:
    """The user's flags, over those that the model brings."""
    brought = source._subject.optimizer_flags(flags) if isinstance(source, Exported) else {}
    joined = {name: value for name, value in brought.items() if only in (None, name)} | dict(flags)
    if not only and brought.get("group") and flags.get("group"):
        joined["group"] = [*list_groups(brought["group"]), *list_groups(flags["group"])]
    return joined


def _add_weights(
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


@contextmanager
def _scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="oslo-") as folder:
        yield Path(folder)


def _write_plan(plan: Plan | PathLike | None, scratch: Path) -> dict[str, Any]:
    return {"plan": plan and _locate(plan, scratch / "given.json")}


def _locate(subject: Plan | Run | PathLike, spare: Path) -> str:
    """The path to give the compiler. A plan in memory is written to `spare`."""
    if isinstance(subject, Plan):
        spare.write_text(json.dumps(subject.json))
        return str(spare)
    if not isinstance(subject, Run):
        return os.fspath(subject)
    if not subject.out:
        raise OsloError("the run's folder was temporary; give fit an out, or report run.plan")
    return str(subject.out)


def _echo(text: str, quiet: bool) -> None:
    if not quiet:
        echo(text)


def _compile(
    command: str,
    source: Exported | str,
    flags: Mapping[str, Any],
    scratch: Path,
    *,
    words: Sequence[str] = (),
    quiet: bool = True,
    server: CallbackServer | None = None,
) -> Plan:
    arguments = [command, os.fspath(source), *to_words(flags), *words]
    result, report, error = _ask(arguments, scratch, quiet, server)
    if error and error.status == NoPlanFitsError.STATUS:
        raise NoPlanFitsError(str(error), Plan(result, report))
    if error:
        raise error
    return Plan(result, report)


def _ask(
    arguments: Sequence[str],
    scratch: Path,
    quiet: bool = True,
    server: CallbackServer | None = None,
) -> tuple[dict[str, Any], str, CompilerError | None]:
    """The compiler's JSON and report, and its failure if it wrote those all the same."""
    file = scratch / "result.json"
    report = ""

    def take(text: str) -> None:
        nonlocal report
        # The progress of a run has no end.
        if _TRAINING not in report:
            report += text
        _echo(text, quiet)

    failure = None
    try:
        run(find_compiler(), [*arguments, f"--json={file}"], take, server)
    except CompilerError as error:
        if not file.exists():
            raise
        failure = error
    return json.loads(file.read_text()), report.partition(_TRAINING)[0], failure
