"""Texts with a class, several classes or a number, for a model that classifies sequences."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .files import Record, TextError, brief, holds_records, read_records
from .rows import Column, Sample
from .tasks import Settings, Task
from .tokenizer import Tokenizer, as_ids

_LARGEST_FLOAT = float(np.finfo(np.float32).max)


def _read_label(record: Record) -> Any:
    label = record.fields.get("label")
    return record.fields.get("labels") if label is None else label


def _as_list(label: Any) -> list[Any]:
    return label if isinstance(label, list) else [label]


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and abs(value) <= _LARGEST_FLOAT


class LabelTask(Task):
    takes = '"text" and "label"'

    def __init__(self, config: Any, tokenizer: Tokenizer, settings: Settings) -> None:
        super().__init__(config, tokenizer, settings)
        self._count: int = config.num_labels
        usual = "regression" if self._count == 1 else "single_label_classification"
        self._problem: str = config.problem_type or usual
        self._is_single = self._problem.startswith("single")
        self._classes = {name: int(index) for index, name in config.id2label.items()}
        self._numbers = {str(index): index for index in range(self._count)}
        if all(name == f"LABEL_{index}" for name, index in self._classes.items()):
            self._name_classes()

    def _name_classes(self) -> None:
        """The config has no names, so those of the text are numbered in sorted order."""
        names: set[str] = set()
        for record in self._list_records():
            found = {each for each in _as_list(_read_label(record)) if isinstance(each, str)}
            if not names and (found & self._classes.keys() or _is_number(_read_label(record))):
                return
            names |= found
            if len(names) > self._count:
                break
        if all(name in self._numbers for name in names):
            return
        if len(names) != self._count:
            raise TextError(
                f"the text has the labels {brief(sorted(names))}, but the model has {self._count}; "
                'name them with --set \'id2label={"0": "NAME", ...}\', or change their number '
                "with --set num_labels=N"
            )
        ordered = sorted(names, key=lambda name: name.zfill(20) if name.isdigit() else name)
        self._classes = {name: index for index, name in enumerate(ordered)}
        self.config_changes = {
            "id2label": dict(enumerate(self._classes)),
            "label2id": self._classes,
        }
        numbered = ", ".join(f"{index} is {name}" for name, index in self._classes.items())
        self.tally.remarks.append(f"numbered the labels: {numbered}")

    def _list_records(self) -> Iterator[Record]:
        for path in filter(holds_records, self.settings.files):
            yield from read_records(path)

    def columns(self) -> dict[str, Column]:
        label = Column((), "int32") if self._is_single else Column((self._count,), "float32")
        columns = super().columns() | {"labels": label}
        if "token_type_ids" in self.tokenizer.inner.model_input_names and (
            getattr(self.config, "type_vocab_size", 0) > 1
        ):
            columns["token_type_ids"] = Column((self.length,), "uint8")
        return columns

    def sample_batch(self, records: list[Record]) -> Iterator[Sample]:
        inner = self.tokenizer.inner
        self.room_for_text(inner.num_special_tokens_to_add())
        for record in records:
            texts = [record.string(self.find_key(record, "text"))]
            if record.fields.get("text_pair") is not None:
                texts.append(record.string("text_pair"))
            encoded = inner(*texts, return_token_type_ids=True, verbose=False)
            self.note_cut(record, len(encoded["input_ids"]), self.length)
            if len(encoded["input_ids"]) > self.length:
                self.room_for_text(inner.num_special_tokens_to_add(pair=len(texts) > 1))
                encoded = inner(
                    *texts, return_token_type_ids=True, truncation=True, max_length=self.length
                )
            sample = self.make_sample(as_ids(encoded["input_ids"]), self._encode_label(record))
            yield sample | {"token_type_ids": as_ids(encoded["token_type_ids"])}

    def _encode_label(self, record: Record) -> list[float]:
        label = _read_label(record)
        if label is None and self.settings.for_prediction:
            return []
        self.find_key(record, "label", "labels")
        if self._is_single:
            return [self._find_class(record, label)]
        values = _as_list(label)
        if len(values) == self._count and all(map(_is_number, values)):
            return values
        if self._problem == "regression" or not all(isinstance(each, str) for each in values):
            wanted = "a number" if self._count == 1 else f"a list of {self._count} numbers"
            names = "" if self._problem == "regression" else ", or of names"
            raise record.refuse(f"the label is {brief(label)}, wanted {wanted}{names}")
        chosen = {self._find_class(record, each) for each in values}
        return [float(index in chosen) for index in range(self._count)]

    def _find_class(self, record: Record, label: Any) -> int:
        for classes in (self._classes, self._numbers):
            if isinstance(label, str) and label in classes:
                return classes[label]
        if _is_number(label) and label in range(self._count):
            return int(label)
        raise record.refuse(
            f"the label is {brief(label)}, wanted one of {brief(list(self._classes))} or a whole "
            f"number from 0 to {self._count - 1}"
        )
