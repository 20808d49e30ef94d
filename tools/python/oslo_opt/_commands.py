"""`plan`, `sweep`, `report`, `rehearse`, `build` and `fit`."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Unpack

from ._callbacks import Callback, serve_callbacks
from ._data import open_data, serve_data
from ._errors import NO_PLAN_FITS, OsloError
from ._flags import (
    BuildFlags,
    FitFlags,
    ForecastFlags,
    PathLike,
    RehearseFlags,
    to_words,
)
from ._models import Loss, add_optimizer, add_weights, resolve
from ._requests import ask, compile_model, locate, run_trainer, scratch_folder, write_plan
from ._results import DisagreementError, Exported, Plan, Rehearsal, Report, Run, Sweep, Trainer
from ._run_folder import RunFolder
from ._streams import Stream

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
    source = resolve(model, data, loss, per_sample, flags)
    with scratch_folder() as scratch, serve_data(source, data, scratch) as served:
        settings = dict(flags) if plan else add_optimizer(source, flags, only="optimizer")
        settings |= served | write_plan(plan, scratch)
        return compile_model("plan", source, settings, scratch)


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
    source = resolve(model, data, loss, per_sample, flags)
    with scratch_folder() as scratch, serve_data(source, data, scratch) as served:
        settings = add_optimizer(source, flags, only="optimizer")
        settings |= {"sweep": axes, **served}
        result, report, error = ask(["plan", os.fspath(source), *to_words(settings)], scratch)
    if error and error.status != NO_PLAN_FITS:
        raise error
    return Sweep(result, report)


def report(first: Plan | Run | PathLike, second: Plan | Run | PathLike | None = None) -> Report:
    """Reports a plan or a run's folder again, or sets two plans side by side. It plans nothing."""
    with scratch_folder() as scratch:
        paths = [
            locate(subject, scratch / name)
            for subject, name in ((first, "first.json"), (second, "second.json"))
            if subject
        ]
        page = scratch / "report.html"
        result, text, error = ask(["report", *paths, f"--html={page}"], scratch)
        if error and error.status != NO_PLAN_FITS:
            raise error
        return Report(result, text, page.read_text(encoding="utf-8"))


def rehearse(plan: Plan | PathLike, **flags: Unpack[RehearseFlags]) -> Rehearsal:
    """Trains the plan's layout, shrunk, on CPU ranks beside one rank.

    Raises `DisagreementError` unless the two agree. If the plan was made for a Python object, give
    the result of `export` as `model`, or keep that alive.
    """
    model = {"model": os.fspath(flags["model"])} if flags.get("model") else {}
    with scratch_folder() as scratch:
        file = os.fspath(write_plan(plan, scratch)["plan"])
        result, report, error = ask(["rehearse", file, *to_words({**flags, **model})], scratch)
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
    source = resolve(model, data, loss, per_sample, flags)
    binary = Path(path).absolute()
    with scratch_folder() as scratch, serve_data(source, data, scratch) as served:
        settings = {} if plan else add_optimizer(source, flags, only="optimizer")
        settings |= {**flags, **served, **write_plan(plan, scratch)}
        chosen = compile_model("build", source, settings, scratch, words=["-o", str(binary)])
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
    source = trainer.exported if trainer else resolve(model, data, loss, per_sample, flags)
    subject = source._subject if isinstance(source, Exported) else None
    holder = subject if subject and subject.has_weights() else None
    taker = None if (trainer.adds_experts if trainer else flags.get("experts")) else holder
    if not taker or any(flags.get(name) for name in _LASTING):
        out = out or "run"
    load_weights = taker.load_weights if taker and flags.get("save", True) else None
    with (
        RunFolder(out, load_weights) as folder,
        scratch_folder() as scratch,
        serve_data(source, data, scratch) as served,
        serve_data(source, _open_held_out(val_data, source), scratch, "val_data") as held_out,
        serve_callbacks(callbacks, scratch) as server,
    ):
        settings = add_optimizer(source, flags) | served | held_out
        settings |= {
            "out": folder.path,
            "callbacks": server and server.path,
            **write_plan(plan, scratch),
        }
        if (trainer or plan) and "optimizer" not in flags:
            settings.pop("optimizer", None)
        if isinstance(source, str) and not plan and isinstance(data, Stream) and data.batch:
            settings.setdefault("batch", data.batch)
        settings |= add_weights(trainer or source, flags, scratch)
        if trainer:
            run_trainer(trainer, "fit", settings, quiet, server)
            chosen = trainer.plan
        else:
            assert source
            chosen = compile_model("train", source, settings, scratch, quiet=quiet, server=server)
    return Run(chosen, folder.log, folder.path if folder.lasts else None, folder.ending)


def _open_held_out(data: Any, source: Exported | str | None) -> Any:
    if isinstance(data, Iterator):
        raise OsloError(
            "val_data is an iterator, which can be read only once; give arrays, a Dataset, or an "
            "object whose __iter__ starts afresh"
        )
    return open_data(data, source, {})
