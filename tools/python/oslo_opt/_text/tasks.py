"""What a model takes for each kind of record: the columns of its rows, and their contents."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from .files import Record, TextError, holds_records, read_blocks, read_records
from .rows import IGNORED, Column, Sample, cut
from .tally import Tally
from .tokenizer import WINDOW, Ids, Tokenizer, as_ids, in_batches

_LONGEST_DEFAULT, _USUAL_LIMIT = 2048, 512
_NO_TEXT, NO_ANSWER = "dropped {} with no text", "dropped {} with no answer"


@dataclass(frozen=True)
class Settings:
    files: list[Path]
    sequence: int | None
    target_sequence: int | None
    pack: bool
    mask_rate: float | None
    for_prediction: bool
    """Records then need no answers, and each becomes one row."""


class Task:
    """`config` is transformers', or None for a graph that has none."""

    takes = ""

    def __init__(self, config: Any, tokenizer: Tokenizer, settings: Settings) -> None:
        self.config, self.tokenizer, self.settings = config, tokenizer, settings
        self.tally = Tally()
        self.length = settings.sequence or self._find_usual_length()
        self.metadata: dict[str, str] = {}
        self.config_changes: dict[str, Any] = {}

    def _find_usual_length(self) -> int:
        limit = getattr(self.config, "max_position_embeddings", None) or 0
        # The RoBERTa families have two positions more than they can use.
        limits = (limit if limit > 0 else _USUAL_LIMIT, self.tokenizer.inner.model_max_length)
        return int(min(*limits, _LONGEST_DEFAULT))

    def columns(self) -> dict[str, Column]:
        inner, row = self.tokenizer.inner, (self.length,)
        # A causal classifier finds a row's last token by the config's padding.
        paddings = (getattr(self.config, "pad_token_id", None), inner.pad_token_id, 0)
        size = getattr(self.config, "vocab_size", len(inner))
        padding = next(each for each in paddings if each is not None and 0 <= each < size)
        return {
            "input_ids": Column(row, "uint16" if size <= 1 << 16 else "int32", padding),
            "attention_mask": Column(row, "uint8"),
            "labels": Column(row, "int32", IGNORED),
        }

    def samples(self) -> Iterator[Sample]:
        for path in self.settings.files:
            if holds_records(path):
                yield from self._sample_records(read_records(path))
            else:
                self.tally.documents += 1
                yield from self.sample_document(path, read_blocks(path))

    def _sample_records(self, records: Iterable[Record]) -> Iterator[Sample]:
        for batch in in_batches((len(str(each.fields)), each) for each in records):
            self.tally.documents += len(batch)
            yield from self.sample_batch(batch)

    def sample_document(self, path: Path, blocks: Iterable[str]) -> Iterator[Sample]:
        raise TextError(f"{path} is plain text, but this model takes JSON Lines of {self.takes}")

    def sample_batch(self, records: list[Record]) -> Iterator[Sample]:
        raise NotImplementedError

    def find_key(self, record: Record, *keys: str) -> str:
        for key in keys:
            if record.fields.get(key) is not None:
                return key
        found = ", ".join(f'"{key}"' for key, each in record.fields.items() if each is not None)
        raise record.refuse(f"this record has {found or 'nothing'}, wanted {self.takes}")

    def note_cut(self, record: Record, tokens: int, length: int, what: str = "") -> None:
        if tokens > length:
            self.tally.note(f"truncated {what}{{}} to {length} tokens", record, tokens - length)

    def make_sample(self, ids: Ids, labels: Any) -> Sample:
        return {"input_ids": ids, "attention_mask": np.ones_like(ids), "labels": labels}

    def room_for_text(self, special: int) -> int:
        if self.length <= special:
            raise TextError(f"--seq is {self.length}, which the special tokens alone would fill")
        return self.length - special


class LanguageTask(Task):
    """Learns from documents. A long one goes on in further rows."""

    takes = '"text"'

    def split(self, tokens: Iterable[Ids]) -> Iterator[Sample]:
        """The samples of one document that has tokens."""
        raise NotImplementedError

    def sample_document(self, path: Path, blocks: Iterable[str]) -> Iterator[Sample]:
        parts = filter(len, self.tokenizer.encode_stream(blocks))
        if (first := next(parts, None)) is None:
            self.tally.note(_NO_TEXT, Record(path, 1, {}))
        else:
            yield from self.split(chain([first], parts))

    def sample_batch(self, records: list[Record]) -> Iterator[Sample]:
        texts = [record.string(self.find_key(record, "text")) for record in records]
        short = iter(self.tokenizer.encode([""] + [text for text in texts if len(text) <= WINDOW]))
        next(short)
        for record, text in zip(records, texts, strict=True):
            if len(text) <= WINDOW:
                ids = as_ids(next(short))
            else:
                blocks = (text[at : at + WINDOW] for at in range(0, len(text), WINDOW))
                ids = as_ids(*self.tokenizer.encode_stream(blocks))
            if self.settings.for_prediction:
                sample = next(self.split([ids]), None)
                special = len(self.tokenizer.opening) + len(self.tokenizer.closing)
                self.note_cut(record, len(ids) + special, self.length)
                yield sample or self.make_sample(ids, ids)
            elif len(ids) and not text.isspace():
                yield from self.split([ids])
            else:
                self.tally.note(_NO_TEXT, record)


class MaskedLanguageTask(LanguageTask):
    """The trainer draws the masks, anew in each epoch, among the tokens that have labels."""

    def __init__(self, config: Any, tokenizer: Tokenizer, settings: Settings) -> None:
        super().__init__(config, tokenizer, settings)
        self._special = tokenizer.inner.all_special_ids
        if tokenizer.inner.mask_token_id is None:
            raise TextError("this is a masked language model, but its tokenizer has no mask token")
        if not settings.for_prediction:
            self.metadata = {
                "mask_token": str(tokenizer.inner.mask_token_id),
                "mask_rate": str(settings.mask_rate or 0.15),
                "mask_vocabulary": str(min(len(tokenizer.inner), config.vocab_size)),
            }

    def split(self, tokens: Iterable[Ids]) -> Iterator[Sample]:
        opening, closing = self.tokenizer.opening, self.tokenizer.closing
        for piece in cut(tokens, self.room_for_text(len(opening) + len(closing))):
            ids = as_ids(opening, piece, closing)
            yield self.make_sample(ids, np.where(np.isin(ids, self._special), IGNORED, ids))


class PairTask(Task):
    """Of a model with an encoder and a decoder."""

    takes = '"source" and "target"'

    def columns(self) -> dict[str, Column]:
        row = (self.settings.target_sequence or self.length,)
        return super().columns() | {"labels": Column(row, "int32", IGNORED)}

    def sample_batch(self, records: list[Record]) -> Iterator[Sample]:
        pairs = [read_pair(self, record) for record in records]
        sources = self._encode(records, "text", [each[0] for each in pairs], "input_ids")
        targets = self._encode(records, "text_target", [each[1] for each in pairs], "labels")
        for record, (_, target), ids, labels in zip(records, pairs, sources, targets, strict=True):
            if target.strip() or self.settings.for_prediction:
                yield self.make_sample(ids, labels if target else labels[:0])
            else:
                self.tally.note(NO_ANSWER, record)

    def _encode(self, records: list[Record], side: str, texts: list[str], name: str) -> list[Ids]:
        inner, (length,) = self.tokenizer.inner, self.columns()[name].shape
        rows = inner(**{side: texts}, verbose=False)["input_ids"]
        for index, record in enumerate(records):
            what = "the target of " if name == "labels" else "the source of "
            self.note_cut(record, len(rows[index]), length, what)
            if len(rows[index]) > length:
                shorter = inner(**{side: texts[index]}, truncation=True, max_length=length)
                rows[index] = shorter["input_ids"][:length]
        return [as_ids(row) for row in rows]


def read_pair(task: Task, record: Record) -> tuple[str, str]:
    key = task.find_key(record, "prompt", "source")
    other = "completion" if key == "prompt" else "target"
    is_open = task.settings.for_prediction and record.fields.get(other) is None
    return record.string(key), "" if is_open else record.string(task.find_key(record, other))
