"""Documents, conversations and prompts, for a model that predicts the next token."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .chat import Chat, Passage, read_messages
from .files import Record
from .rows import IGNORED, Column, Sample, cut, pack
from .tally import count
from .tasks import NO_ANSWER, LanguageTask, read_pair
from .tokenizer import Ids, as_ids


class CausalTask(LanguageTask):
    takes = '"text", "messages", "prompt" and "completion", or "source" and "target"'

    def columns(self) -> dict[str, Column]:
        columns = super().columns()
        if self.settings.pack:
            # Each token of the padding is then a document of its own.
            del columns["attention_mask"]
            dtype = "uint16" if self.length <= 1 << 16 else "int32"
            columns["position_ids"] = Column((self.length,), dtype)
        return columns

    def samples(self) -> Iterator[Sample]:
        self.room_for_text(1)
        return pack(super().samples(), self.length) if self.settings.pack else super().samples()

    def list_ending(self) -> list[int]:
        """What closes a document."""
        end = self.tokenizer.inner.eos_token_id
        if self.settings.for_prediction:
            return []
        return self.tokenizer.closing or ([] if end is None else [end])

    def make_sample(self, ids: Ids, labels: Any) -> Sample:
        # Nothing of its own document comes before a first token.
        positions = np.arange(len(ids), dtype=np.int32)
        labels = np.where(positions > 0, labels, IGNORED)
        return super().make_sample(ids, labels) | {"position_ids": positions}

    def enclose(self, tokens: Iterable[Ids]) -> Iterator[Ids]:
        return chain([as_ids(self.tokenizer.opening)], tokens, [as_ids(self.list_ending())])

    def split(self, tokens: Iterable[Ids]) -> Iterator[Sample]:
        for piece in cut(self.enclose(tokens), self.length):
            if len(piece) > 1 or self.settings.for_prediction:
                yield self.make_sample(piece, piece)

    def sample_batch(self, records: list[Record]) -> Iterator[Sample]:
        def holds_text(record: Record) -> bool:
            return self.find_key(record, "messages", "prompt", "source", "text") == "text"

        for is_text, run in groupby(records, holds_text):
            sample = super().sample_batch if is_text else self._sample_answers
            yield from sample(list(run))

    def _read_pair(self, record: Record) -> tuple[str, str]:
        """A prediction must not see the answer."""
        prompt, answer = read_pair(self, record)
        return prompt, "" if self.settings.for_prediction else answer

    def _find_chat(self, record: Record) -> Chat | None:
        inner, fields = self.tokenizer.inner, record.fields
        if fields.get("messages") is not None:
            return Chat(inner, record, read_messages(record, "messages"))
        if isinstance(fields.get("prompt"), list):
            prompt, completion = read_messages(record, "prompt"), []
            if not self.settings.for_prediction:
                completion = read_messages(record, self.find_key(record, "completion"))
            return Chat(inner, record, prompt + completion, first=len(prompt))
        if fields.get("prompt") is None or not inner.chat_template:
            return None
        question, answer = self._read_pair(record)
        turns = [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
        return Chat(inner, record, turns if answer else turns[:1])

    def _write(self, record: Record) -> tuple[list[Passage], bool]:
        """Also tells whether the text has its special tokens, as a template's does."""
        if not (chat := self._find_chat(record)):
            prompt, answer = self._read_pair(record)
            passage = Passage(prompt + answer, [(len(prompt), len(prompt + answer))])
            return [passage] if answer or self.settings.for_prediction else [], False
        if self.settings.for_prediction:
            return [Passage(chat.as_prompt(), [])], True
        return chat.list_passages(), True

    def _sample_answers(self, records: list[Record]) -> Iterator[Sample]:
        written = [self._write(record) for record in records]
        passages = [Passage("", []), *(passage for each, _ in written for passage in each)]
        encoded = self.tokenizer.encode_spans(
            [each.text for each in passages], [each.answers for each in passages]
        )
        next(encoded)
        for record, (own, is_enclosed) in zip(records, written, strict=True):
            if len(own) != 1:
                fate = "split {} by turn, as the template rewrites earlier turns"
                self.tally.note(fate if own else NO_ANSWER, record)
            for _ in own:
                ids, counts = next(encoded)
                if not is_enclosed:
                    margins = len(self.tokenizer.opening), len(self.list_ending())
                    counts = np.pad(counts, margins, constant_values=(False, True))
                    ids = as_ids(*self.enclose([ids]))
                yield from self._fit(record, ids, counts)

    def _fit(self, record: Record, ids: Ids, counts: NDArray[np.bool_]) -> Iterator[Sample]:
        if counts[1 : self.length].any() or self.settings.for_prediction:
            self.note_cut(record, len(ids), self.length)
            labels = np.where(counts, ids, IGNORED)
            yield self.make_sample(ids[: self.length], labels[: self.length])
        elif counts[1:].any():
            self.tally.note(
                f"dropped {{}} with no answer in the first {self.length} tokens", record
            )
        else:
            self.tally.note(NO_ANSWER, record)


class StreamTask(CausalTask):
    """For tokens alone, which can mark no padding: documents lie end to end, and see each other."""

    def columns(self) -> dict[str, Column]:
        return {"input_ids": super().columns()["input_ids"]}

    def split(self, tokens: Iterable[Ids]) -> Iterator[Sample]:
        return ({"input_ids": part} for part in self.enclose(tokens))

    def _sample_answers(self, records: list[Record]) -> Iterator[Sample]:
        raise records[0].refuse(
            "loss on the answers alone needs labels, but tokens alone were asked for; write a "
            ".safetensors, for a model that takes labels"
        )

    def samples(self) -> Iterator[Sample]:
        for piece in cut((sample["input_ids"] for sample in super().samples()), self.length):
            if len(piece) == self.length:
                yield self.make_sample(piece, piece)
            else:
                last = count(len(piece), "token")
                self.tally.remarks.append(f"dropped the last {last}, too few for a row")
