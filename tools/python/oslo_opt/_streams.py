"""Datasets and iterables, read a batch at a time."""

import copy
import zlib
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from ._dice import Dice
from ._errors import OsloError
from ._samples import Arrays, as_batch_of_one, count_rows, join, join_trees
from ._trees import is_instance, name_arrays

Flatten = Callable[[Any], Arrays]
"""From a nested batch to copies of the program's inputs."""

DEFAULT_BATCH = 8
_END = object()


@dataclass(frozen=True)
class Request:
    """As in runtime/data/PythonStream.h."""

    ranks: int
    size: int
    drop_last: int
    seed: int
    epoch: int
    batch: int
    digest: int
    rows: Sequence[int]


@dataclass(frozen=True)
class Batch:
    arrays: Arrays
    ends_epoch: bool = False
    is_last: bool = False
    digest: int = 0


class Stream(ABC):
    rows: int | None = None
    """In an epoch, if that is known."""
    batch: int | None = None
    """The size of the batches, if it brings batches."""

    @abstractmethod
    def peek(self, rows: int) -> Any:
        """Up to so many first rows, as a nested batch. They are not lost."""

    @abstractmethod
    def take(self, request: Request, flatten: Flatten) -> Batch | None:
        """None if it has only come a batch closer to the one that is wanted."""


class IndexedStream(Stream):
    """A map-style dataset. The trainer chooses the rows, as it does of a file."""

    def __init__(self, dataset: Any):
        self._dataset = dataset
        self.rows = len(dataset)
        if not self.rows:
            raise OsloError("the dataset is empty")

    def peek(self, rows: int) -> Any:
        with Dice().in_use():
            samples = self._read(range(min(rows, len(self._dataset))), copy.deepcopy)
        return join_trees(samples, rows)

    def take(self, request: Request, flatten: Flatten) -> Batch:
        with Dice(request.seed, request.epoch, request.batch).in_use():
            return Batch(join(self._read(request.rows, flatten)))

    def _read(self, rows: Sequence[int], keep: Callable[[Any], Any]) -> list[Any]:
        read_all = getattr(self._dataset, "__getitems__", None)
        samples = read_all(list(rows)) if read_all else (self._dataset[row] for row in rows)
        return [keep(as_batch_of_one(sample)) for sample in samples]


def is_read_once(data: Any) -> bool:
    """A dataset that is its own iterator starts afresh in `__iter__`."""
    return isinstance(data, Iterator) and not is_instance(
        data, "torch.utils.data", "IterableDataset"
    )


class _Pass:
    """One epoch of an iterable, cut into batches of the trainer's size."""

    def __init__(self, data: Any, seed: int, epoch: int):
        self.seed, self.epoch, self.taken = seed, epoch, 0
        self.peeked: deque[Any] = deque()
        self._dice = None if is_read_once(data) else Dice(seed, epoch)
        for part in (data, getattr(data, "dataset", None), getattr(data, "sampler", None)):
            if set_epoch := getattr(part, "set_epoch", None):
                set_epoch(epoch)
            generator: Any = getattr(part, "generator", None)
            if is_instance(generator, "torch", "Generator"):
                generator.manual_seed(Dice(seed, epoch).seed)
        with self._seeded():
            self._items = iter(data)
        self._held: list[Arrays] = []
        self._held_rows = 0
        self._failure: Exception | None = None

    def _seeded(self) -> AbstractContextManager[None]:
        return self._dice.in_use() if self._dice else nullcontext()

    def peek_more(self) -> bool:
        with self._seeded():
            item = next(self._items, _END)
        if item is not _END:
            self.peeked.append(copy.deepcopy(item))
        return item is not _END

    def take(self, size: int, least: int, flatten: Flatten) -> tuple[Arrays | None, bool]:
        """The next batch of `least` to `size` rows, and whether it is the last."""
        with self._seeded():
            self._hold(size + least, flatten)
        # What failed while looking ahead may never be needed.
        if self._failure and self._held_rows < size:
            raise self._failure
        if self._held_rows < least:
            return None, True
        held = join(self._held) if len(self._held) > 1 else self._held[0]
        self._held_rows = max(self._held_rows - size, 0)
        self._held = [{name: array[size:] for name, array in held.items()}]
        self.taken += 1
        is_last = self._held_rows < least and not self._failure
        return {name: array[:size] for name, array in held.items()}, is_last

    def _hold(self, rows: int, flatten: Flatten) -> None:
        try:
            while self._held_rows < rows and not self._failure:
                item = self.peeked.popleft() if self.peeked else next(self._items, _END)
                if item is _END:
                    return
                arrays = flatten(item)
                self._held_rows += count_rows(arrays)
                self._held.append(arrays)
        except Exception as error:
            self._failure = error


class IteratedStream(Stream):
    """An iterable, gone through once for each epoch, or an iterator, which lasts for one."""

    def __init__(self, data: Any, seed: int, is_sample: Callable[[Any], bool]):
        self._data = data
        self._pass = _Pass(data, seed, epoch=0)
        if not self._pass.peek_more():
            raise OsloError("the data is empty; if it is an iterator that was used, make a new one")
        first = self._pass.peeked[0]
        self._as_batch = as_batch_of_one if is_sample(first) else lambda item: item
        rows = count_rows(name_arrays(self._as_batch(first)))
        if self._as_batch is not as_batch_of_one:
            self.batch = rows
            self.rows = _count_loader_rows(data, rows)

    def peek(self, rows: int) -> Any:
        batches: list[Any] = []
        held = 0
        while held < rows and (len(batches) < len(self._pass.peeked) or self._pass.peek_more()):
            batches.append(self._as_batch(self._pass.peeked[len(batches)]))
            held += count_rows(name_arrays(batches[-1]))
        return join_trees(batches, rows)

    def take(self, request: Request, flatten: Flatten) -> Batch | None:
        self._rewind(request)
        batch = self._next(request, flatten)
        if self._pass.taken > request.batch:
            if self.rows:
                self._check_length(request, batch, self.rows)
            return batch
        has_arrived = self._pass.taken == request.batch
        if batch.ends_epoch or (has_arrived and request.digest != batch.digest):
            raise OsloError(
                f"cannot resume: the data was replayed up to batch {request.batch} of epoch "
                f"{request.epoch + 1}, but it is not what the earlier run saw; give data that "
                "starts from its beginning and repeats itself, or a map-style Dataset"
            )
        return None

    def _rewind(self, request: Request) -> None:
        is_ahead = self._pass.epoch == request.epoch and self._pass.taken <= request.batch
        if not is_read_once(self._data):
            if not is_ahead or self._pass.seed != request.seed:
                self._pass = _Pass(self._data, request.seed, request.epoch)
        elif not is_ahead:
            raise OsloError(
                "the data is an iterator, which can be read only once, and this run needs it "
                "again; give a Dataset, or an object whose __iter__ starts afresh"
            )

    def _next(self, request: Request, flatten: Flatten) -> Batch:
        least = request.size if request.drop_last else 1
        arrays, ends = self._pass.take(
            request.size, least, lambda item: flatten(self._as_batch(item))
        )
        if not arrays:
            raise OsloError(
                f"the data gives no {'full ' if request.drop_last else ''}batch in epoch "
                f"{request.epoch + 1}; it needs {least} or more rows each time that it is iterated"
            )
        digest = 0
        for array in arrays.values():
            digest = zlib.crc32(array.tobytes(), digest)
        return Batch(arrays, ends, ends and is_read_once(self._data), digest)

    @staticmethod
    def _check_length(request: Request, batch: Batch, rows: int) -> None:
        left = rows - (request.batch + 1) * request.size
        ends = left < (request.size if request.drop_last else 1)
        if batch.ends_epoch != ends or count_rows(batch.arrays) != len(request.rows):
            raise OsloError(
                f"the DataLoader does not give the {rows} rows of its sampler; if its collate_fn "
                "adds or drops rows, wrap it in an object that has only __iter__"
            )


def _count_loader_rows(loader: Any, first_rows: int) -> int | None:
    """Of a DataLoader that batches a map-style dataset."""
    size, sampler = getattr(loader, "batch_size", None), getattr(loader, "sampler", ())
    if not size or not hasattr(sampler, "__len__") or first_rows != min(size, len(sampler)):
        return None
    return len(sampler) - (len(sampler) % size if getattr(loader, "drop_last", False) else 0)
