"""Does what one request asks for; `__main__` gives its format."""

import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._configs import read_config
from .._errors import ExportError
from . import rows
from .causal import CausalTask, StreamTask
from .files import TextError
from .labels import LabelTask
from .rows import IGNORED, Column, Sample
from .tally import count
from .tasks import MaskedLanguageTask, PairTask, Settings, Task
from .tokenizer import Tokenizer

Request = dict[str, Any]

# By the ending of a class's name. The tables of transformers that would tell need PyTorch.
_TASKS: dict[str, type[Task]] = {
    "ForCausalLM": CausalTask,
    "LMHeadModel": CausalTask,
    "ForConditionalGeneration": PairTask,
    "MTModel": PairTask,
    "ForMaskedLM": MaskedLanguageTask,
    "ForSequenceClassification": LabelTask,
}


def _read_path(spelling: str) -> Path:
    return Path(os.fsdecode(bytes.fromhex(spelling)))


def _find_task(config: Any) -> type[Task]:
    if config is None or not config.architectures:
        return CausalTask
    name = config.architectures[0]
    for ending, task in _TASKS.items():
        if name.endswith(ending):
            return CausalTask if task is PairTask and not config.is_encoder_decoder else task
    raise TextError(
        f"{name} is no causal, masked or sequence-to-sequence language model and no sequence "
        "classifier, so it takes no text; give it a .safetensors of its inputs, or choose another "
        "head with --set 'architectures=[\"NAME\"]'"
    )


def _read_config(request: Request) -> Any:
    try:
        return read_config(request) if request["config"] else None
    except ExportError:
        # A graph that has been imported needs no code of its family.
        if request["inputs"] is None:
            raise
        return None


def _make_task(request: Request, config: Any, output: Path) -> Task:
    kind, inputs = _find_task(config), request["inputs"]
    settings = Settings([_read_path(file) for file in request["files"]], **request["settings"])
    for path in settings.files:
        if not os.access(path, os.R_OK):
            cause = "permission denied" if path.exists() else "no such file or directory"
            raise TextError(f'cannot open "{path}": {cause}')
    if kind is not CausalTask and (settings.pack or output.suffix == ".npy"):
        asked = "--pack" if settings.pack else "a file of tokens alone"
        raise TextError(f"{asked} is for causal language models, not {config.architectures[0]}")
    if settings.pack and settings.for_prediction:
        raise TextError("--pack would put the predictions in another order; drop it")
    if kind is not PairTask and settings.target_sequence:
        raise TextError("--target-seq is for models with an encoder and a decoder; drop it")
    if kind is not MaskedLanguageTask and settings.mask_rate:
        raise TextError("--mask-rate is for masked language models; drop it")
    if inputs:
        can_pack = (
            kind is CausalTask and "position_ids" in inputs and "attention_mask" not in inputs
        )
        tokens = inputs.get("input_ids") or next(iter(inputs.values()))
        settings = replace(settings, sequence=tokens[-1] if tokens else None, pack=can_pack)
        if kind is PairTask and inputs.get("labels"):
            settings = replace(settings, target_sequence=inputs["labels"][-1])
    text_config = config and config.get_text_config() if kind is CausalTask else config
    tokenizer = Tokenizer(_read_path(request["tokenizer"]))
    return (StreamTask if output.suffix == ".npy" else kind)(text_config, tokenizer, settings)


def _choose_columns(task: Task, inputs: dict[str, list[int]] | None) -> dict[str, Column]:
    columns = task.columns()
    if inputs is None:
        return columns
    if isinstance(task, StreamTask):
        inputs = {"input_ids": next(iter(inputs.values()))}
    made = {name: list(column.shape) for name, column in columns.items()}
    if any(made.get(name) != shape for name, shape in inputs.items()):
        raise TextError(
            f"text becomes {_list_shapes(made)}, but this model takes {_list_shapes(inputs)}; "
            "give it a .safetensors of its inputs"
        )
    return {name: columns[name] for name in inputs}


def _list_shapes(shapes: dict[str, list[int]]) -> str:
    return ", ".join(f"{name} {shape}" for name, shape in shapes.items())


def _count_and_check(task: Task, vocabulary: int | None, is_watched: bool) -> Iterator[Sample]:
    tally, parent, due = task.tally, os.getppid(), time.monotonic() + 1
    for sample in task.samples():
        tally.tokens += len(ids := sample["input_ids"])
        labels = np.asarray(sample["labels"])
        tally.labels += int(np.count_nonzero(labels != IGNORED))
        largest = max(
            ids.max(initial=0), 0 if isinstance(task, LabelTask) else labels.max(initial=0)
        )
        if vocabulary and largest >= vocabulary:
            token = task.tokenizer.inner.convert_ids_to_tokens(int(largest))
            raise TextError(
                f"the tokenizer gives token {largest} ({token!r}), but the model has only "
                f"{vocabulary}; use the model's own tokenizer, or enlarge its embeddings"
            )
        if time.monotonic() > due:
            due = time.monotonic() + 1
            if os.getppid() != parent:
                sys.exit("the compiler has ended")
            if is_watched:
                with suppress(OSError), open("/dev/tty", "w") as terminal:
                    terminal.write(f"tokenizing: {count(tally.tokens, 'token')}\r")
        yield sample


def _summarize(task: Task, written: int) -> list[str]:
    tally = task.tally
    line = (
        f"{count(tally.documents, 'document')}, {count(tally.tokens, 'token')}, "
        f"{count(written, 'row')} of {task.length}"
    )
    if isinstance(task, CausalTask | PairTask) and not task.settings.for_prediction:
        line += f", {count(tally.labels, 'label')}"
    padding = 1 - tally.tokens / (written * task.length)
    line += f", {padding:.0%} padding"
    if padding > 0.5:
        can_pack = isinstance(task, CausalTask) and not task.settings.pack
        line += "; lower --seq" + (" or add --pack" if can_pack else "")
    return [line, *tally.list_fates()]


def run(request: Request) -> dict[str, Any]:
    output, config = _read_path(request["output"]), _read_config(request)
    task = _make_task(request, config, output)
    columns = _choose_columns(task, request["inputs"])
    changes = [f"{key}={json.dumps(value)}" for key, value in task.config_changes.items()]
    if request["blank"]:
        rows.write(output, columns, [{name: np.zeros(0) for name in columns}], task.metadata)
        return {"summary": [], "set": changes}
    vocabulary = request["vocabulary"] or getattr(task.config, "vocab_size", None)
    samples = _count_and_check(task, vocabulary, request["watched"])
    if not (written := rows.write(output, columns, samples, task.metadata)):
        fates = "; ".join(task.tally.list_fates()) or "it holds no text"
        first, *others = task.settings.files
        name = f"{first} with {count(len(others), 'other file')}" if others else first
        raise TextError(f"{name} gives no rows: {fates}")
    return {"summary": _summarize(task, written), "set": changes}
