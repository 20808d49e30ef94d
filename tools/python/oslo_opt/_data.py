"""Turns what the user gives as data into a value of --data."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from pathlib import Path
from typing import Any

from safetensors.numpy import save_file

from ._errors import OsloError
from ._results import Exported
from ._samples import Arrays, conform, looks_like_sample
from ._stream_server import serve_stream
from ._streams import DEFAULT_BATCH, IndexedStream, IteratedStream, Stream, is_read_once
from ._trees import is_instance, map_arrays, name_arrays, to_numpy


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def open_data(data: Any, model: Any, flags: Mapping[str, Any]) -> Any:
    """Gives None, a value of --data, nested arrays or a `Stream`. An iterator loses nothing."""
    if data is None or is_path(data) or isinstance(data, Stream) or hasattr(data, "__array__"):
        return data
    if isinstance(data, Mapping):
        if data and all(isinstance(weight, Real) for weight in data.values()):
            return ",".join(f"{os.fspath(path)}:{float(weight)}" for path, weight in data.items())
        return data
    if _is_list_of_samples(data):
        return IndexedStream(data)
    if isinstance(data, tuple | list):
        return ",".join(map(os.fspath, data)) if data and all(map(is_path, data)) else data
    is_iterated = is_instance(data, "torch.utils.data", "IterableDataset")
    has_batches = is_instance(data, "keras.utils", "PyDataset")
    if hasattr(data, "__getitem__") and hasattr(data, "__len__"):
        if not is_iterated and not has_batches:
            return IndexedStream(data)
    elif not isinstance(data, Iterable):
        if hasattr(data, "__getitem__"):
            raise OsloError(f"the {type(data).__name__} has no __len__ and no __iter__; add one")
        return data
    if is_read_once(data) and (flags.get("epochs") or 1) > 1:
        raise OsloError(
            f"the data is an iterator, which can be read only once, but epochs is "
            f"{flags['epochs']}; give a Dataset, or an object whose __iter__ starts afresh"
        )

    def is_sample(item: Any) -> bool:
        exported = getattr(model, "exported", model)
        if isinstance(exported, Exported):
            return not _is_batch_for(exported, item)
        is_collated = has_batches or getattr(data, "batch_sampler", None) is not None
        return not is_collated and (is_iterated or looks_like_sample(item))

    return IteratedStream(data, flags.get("seed") or 0, is_sample)


def _is_list_of_samples(data: Any) -> bool:
    """Other lists are the parts of one batch, as a data loader gives them."""
    if not isinstance(data, list) or not data or not isinstance(data[0], Mapping | tuple | list):
        return False
    are_alike = all(type(item) is type(data[0]) and len(item) == len(data[0]) for item in data)
    return are_alike and looks_like_sample(data[0])


def take_example(data: Any, batch: int | None) -> Any:
    if isinstance(data, Stream):
        return data.peek(batch or data.batch or DEFAULT_BATCH)
    rows = batch or DEFAULT_BATCH
    return map_arrays(lambda _, array: array[:rows] if array.ndim else array, data)


@contextmanager
def serve_data(
    source: Exported | str | None,
    data: Any,
    scratch: Path,
    name: str = "data",
    partial: bool = False,
) -> Iterator[dict[str, Any]]:
    """Gives the flag `name` for the result of `open_data`. It holds while the block runs.

    With `partial`, the data may lack some of the inputs.
    """
    if data is None or is_path(data):
        yield {name: data}
    elif isinstance(data, Stream):
        first = _to_inputs(source, data.peek(1), partial)
        first = {key: array.copy() for key, array in first.items()}

        def flatten(batch: Any) -> Arrays:
            return conform(_to_inputs(source, batch, partial), first)

        with serve_stream(data, first, flatten, scratch / name) as path:
            yield {name: path}
    else:
        save_file(_to_inputs(source, data, partial), scratch / f"{name}.safetensors")
        yield {name: scratch / f"{name}.safetensors"}


def _to_inputs(source: Exported | str | None, data: Any, partial: bool) -> Arrays:
    subject = source._subject if isinstance(source, Exported) else None
    arrays = subject.name_data(data, partial) if subject else name_arrays(data)
    if list(arrays) == [""]:
        arrays = {"input_ids": arrays[""]}
    return {name: to_numpy(array) for name, array in arrays.items()}


def _is_batch_for(exported: Exported, item: Any) -> bool:
    try:
        arrays = exported._subject.name_data(item, partial=True)
    except OsloError:
        return False
    example = exported._subject.example
    return all(arrays[name].ndim == example[name].ndim for name in arrays.keys() & example.keys())
