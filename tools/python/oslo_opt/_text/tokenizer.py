"""A tokenizer of transformers, for batches of texts and for texts of any length."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from os.path import commonprefix
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from transformers import AutoTokenizer

from .files import TextError
from .folder import show_cleanly

Ids = NDArray[np.int32]
Span = tuple[int, int]
T = TypeVar("T")

# In characters. A long text is encoded in windows, each after some context from the one before.
WINDOW, _CONTEXT = 1 << 14, 256
# How much text goes to the tokenizer's threads at once.
_BATCH = 1 << 19
_WORD_END = re.compile(r"(?<=\S)\s")


def as_ids(*parts: Sequence[int] | Ids) -> Ids:
    return np.concatenate([np.asarray(part, np.int32) for part in parts])


def in_batches(items: Iterable[tuple[int, T]]) -> Iterator[list[T]]:
    """Each item comes with its number of characters."""
    batch: list[T] = []
    total = 0
    for size, item in items:
        batch.append(item)
        total += size + _CONTEXT
        if total >= _BATCH:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


class Tokenizer:
    def __init__(self, folder: Path) -> None:
        try:
            with show_cleanly(folder) as shown:
                self.inner: Any = AutoTokenizer.from_pretrained(shown, trust_remote_code=False)
        except TextError:
            raise
        except Exception as error:
            cause = " ".join(str(error).split())
            raise TextError(
                f"transformers cannot load the tokenizer in {folder}: {cause}"
            ) from None
        # Given no vocabulary, transformers makes a tokenizer of the special tokens alone.
        if len(self.inner) <= len(self.inner.all_special_ids) + 1:
            raise TextError(f"the tokenizer in {folder} has no vocabulary; add its tokenizer.json")
        self.inner.truncation_side = "right"
        self.opening, self.closing = self._find_special_tokens()

    def _find_special_tokens(self) -> tuple[list[int], list[int]]:
        """Those that it puts before and after a text."""
        encoded = self.inner("a", return_special_tokens_mask=True)
        ids, added = encoded["input_ids"], encoded["special_tokens_mask"]
        own = [place for place, is_added in enumerate(added) if not is_added]
        return (ids[: own[0]], ids[own[-1] + 1 :]) if own else ([], [])

    def _call(self, texts: list[str]) -> Any:
        return self.inner(
            texts, add_special_tokens=False, return_attention_mask=False, verbose=False
        )

    def encode(self, texts: list[str]) -> list[list[int]]:
        return list(self._call(texts)["input_ids"])

    def encode_spans(
        self, texts: list[str], spans: list[list[Span]]
    ) -> Iterator[tuple[Ids, NDArray[np.bool_]]]:
        """Each text's tokens, and which of them reach into one of its spans of characters."""
        batch = self._call(texts)
        for index, ids in enumerate(batch["input_ids"]):
            inside = np.zeros(len(ids), bool)
            if self.inner.is_fast and spans[index]:
                starts, ends = np.array(batch.encodings[index].offsets).reshape(-1, 2).T
                for start, end in spans[index]:
                    inside |= (ends > start) & (starts < end)
            else:
                for span in spans[index]:
                    heads = self.encode([texts[index][:edge] for edge in span])
                    inside[len(commonprefix([heads[0], ids])) : len(heads[1])] = True
            yield as_ids(ids), inside

    def encode_stream(self, blocks: Iterable[str]) -> Iterator[Ids]:
        """The tokens of the whole text, as if it had been encoded at once."""
        for batch in in_batches((len(each[1]), each) for each in self._cut_windows(blocks)):
            contexts = self.encode([context for context, _ in batch])
            wholes = self.encode([context + window for context, window in batch])
            for (_, window), head, whole in zip(batch, contexts, wholes, strict=True):
                is_apart = whole[: len(head)] == head
                yield as_ids(whole[len(head) :] if is_apart else self.encode([window])[0])

    def _cut_windows(self, blocks: Iterable[str]) -> Iterator[tuple[str, str]]:
        context = text = ""
        for block in blocks:
            text += block
            while len(text) > WINDOW + 2 * _CONTEXT:
                cut = self._find_cut(text)
                yield context, text[:cut]
                context, text = text[cut - _CONTEXT : cut], text[cut:]
        yield context, text

    def _find_cut(self, text: str) -> int:
        """A place where what follows changes no token before it."""
        word_ends = (each.start() for each in _WORD_END.finditer(text, WINDOW, WINDOW + _CONTEXT))
        for cut in chain(islice(word_ends, 8), range(WINDOW, WINDOW + 32)):
            start = cut - _CONTEXT
            head, whole = self.encode([text[start:cut], text[start : cut + _CONTEXT]])
            if whole[: len(head)] == head:
                return cut
        return WINDOW
