"""Python's `fit` on datasets, loaders and iterators."""

import itertools
import random
import shutil
from collections.abc import Iterator
from typing import Any

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset, IterableDataset, TensorDataset

import oslo_opt
from product import VOCABULARY, write_config

ROWS, BATCH = 14, 4
_numbers = torch.Generator().manual_seed(0)
X, Y = torch.randn(ROWS, 5, generator=_numbers), torch.randint(3, (ROWS,), generator=_numbers)


@pytest.fixture(scope="module")
def fit(tmp_path_factory: pytest.TempPathFactory) -> Any:
    """Trains on three stages, of which the second has no input, always from the same weights."""
    model = nn.Sequential(nn.Linear(5, 8), nn.Tanh(), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 3))
    trainer = oslo_opt.build(
        model,
        TensorDataset(X, Y),
        loss=functional.cross_entropy,
        path=tmp_path_factory.mktemp("trainer") / "trainer",
        batch=BATCH,
        cluster="local:3",
        pin="pp=3",
    )

    def train(data: Any, key: str = "loss", **flags: Any) -> list[float]:
        if not flags.get("resume"):
            shutil.rmtree("run", ignore_errors=True)
        log = oslo_opt.fit(trainer, data, quiet=True, save=False, lr=0.01, **flags).log
        return [line[key] for line in log if key in line]

    return train


class Samples(IterableDataset[Any]):
    """Reuses its array, as a reader with one buffer does."""

    def __iter__(self) -> Iterator[Any]:
        buffer = np.empty(5)
        for x, y in zip(X, Y, strict=True):
            buffer[:] = x.numpy()
            yield buffer, int(y)


class Noisy(Dataset[Any]):
    def __len__(self) -> int:
        return ROWS

    def __getitem__(self, row: int) -> Any:
        return X[row] + torch.rand(5) + np.random.rand() + random.random(), Y[row]


def make_batches(size: int = 3) -> Iterator[Any]:
    yield from zip(X.split(size), Y.split(size), strict=True)


def test_a_dataset_is_shuffled_as_its_file_is(fit: Any) -> None:
    wanted = fit((X, Y), steps=9, seed=5)
    assert fit(TensorDataset(X, Y), steps=9, seed=5) == wanted
    assert fit(list(zip(X, Y, strict=True)), steps=9, seed=5) == wanted


def test_each_validation_pass_reads_a_stream_from_its_start(fit: Any) -> None:
    flags = {"key": "val_loss", "steps": 6, "eval_every": 2}
    wanted = fit((X, Y), val_data=(X, Y), **flags)
    assert len(wanted) == 3
    assert fit(TensorDataset(X, Y), val_data=Samples(), **flags) == wanted


def test_iterables_are_cut_into_the_trainers_batches(fit: Any) -> None:
    wanted = fit((X, Y), steps=8, shuffle=False)
    assert fit(Samples(), epochs=2) == wanted
    assert fit(DataLoader(TensorDataset(X, Y), batch_size=5, num_workers=1), epochs=2) == wanted
    assert fit(make_batches(), steps=100) == wanted[:4]
    assert fit(Samples(), steps=5, drop_last=True) == fit((X[:12], Y[:12]), steps=5, shuffle=False)


def test_random_data_resumes_bit_for_bit(fit: Any) -> None:
    for data in Noisy(), DataLoader(Noisy(), batch_size=3, shuffle=True):
        wanted = fit(data, steps=9)
        fit(data, steps=6, save_every=6)
        assert fit(data, steps=9, resume=True) == wanted


def test_an_iterator_resumes_only_if_it_repeats_itself(fit: Any) -> None:
    wanted = fit(make_batches(), steps=4)
    used = itertools.chain(make_batches(), make_batches())
    fit(used, steps=2, save_every=2)
    with pytest.raises(oslo_opt.OsloError, match="cannot resume: the data was replayed"):
        fit(used, steps=4, resume=True)
    assert fit(make_batches(), steps=4, resume=True) == wanted


def test_errors_in_the_data_surface_as_themselves(fit: Any) -> None:
    def fail_after(batches: int) -> Iterator[Any]:
        yield from itertools.islice(make_batches(BATCH), batches)
        raise KeyError("no such image")

    with pytest.raises(KeyError, match="no such image") as caught:
        fit(fail_after(2), steps=3)
    assert caught.traceback[-1].name == "fail_after"
    assert len(fit(fail_after(2), steps=2)) == 2
    with pytest.raises(oslo_opt.OsloError, match=r"shape \[4\], but the first had \[5\]"):
        fit(iter([(X, Y), (X[:, :4], Y)]), steps=9)
    with pytest.raises(oslo_opt.OsloError, match="row 5 of 'target' in the streamed data holds 3"):
        fit(TensorDataset(X, Y.index_fill(0, torch.tensor(5), 3)))
    with pytest.raises(oslo_opt.OsloError, match="read only once"):
        fit(make_batches(), epochs=2)


def test_an_endless_stream_of_lists_feeds_a_config_and_is_read_no_further_than_needed() -> None:
    write_config("gpt2", n_layer=1)
    rows = np.random.default_rng(0).integers(VOCABULARY, size=(12, 10))
    np.save("rows.npy", rows)
    counter = itertools.count()
    endless = ({"input_ids": rows[row % 12].tolist(), "text": "words"} for row in counter)
    flags: dict[str, Any] = {"batch": 4, "steps": 5, "cluster": "local:2", "pin": "cp=2"}
    streamed = oslo_opt.fit("model", endless, out="streamed", **flags)
    assert next(counter) <= 5 * 4 + 1
    assert streamed.losses == oslo_opt.fit("model", "rows.npy", shuffle=False, **flags).losses


def test_a_run_whose_data_fails_is_saved(fit: Any) -> None:
    def fail_at_the_end() -> Iterator[Any]:
        yield from itertools.islice(make_batches(BATCH), 2)
        raise KeyError("no such image")

    class Broken(Samples):
        def __iter__(self) -> Iterator[Any]:
            yield from itertools.islice(super().__iter__(), 2 * BATCH)
            raise KeyError("no such image")

    wanted = fit(make_batches(BATCH))
    with pytest.raises(KeyError, match="saved after step 2"):
        fit(fail_at_the_end(), out="run")
    assert fit(make_batches(BATCH), resume=True, out="run") == wanted
    # The iterator has run out, so nothing is left.
    assert fit(make_batches(BATCH), resume=True, out="run") == wanted

    with pytest.raises(KeyError, match="saved after step 3"):
        fit(make_batches(BATCH), val_data=Broken(), eval_every=3, out="run")
    assert fit(make_batches(BATCH), resume=True, out="run") == wanted


def test_a_loader_with_its_own_generator_resumes(fit: Any) -> None:
    def load() -> Any:
        generator = torch.Generator().manual_seed(1)
        return DataLoader(TensorDataset(X, Y), BATCH, shuffle=True, generator=generator)

    wanted = fit(load(), steps=10)
    fit(load(), steps=6, save_every=6)
    assert fit(load(), steps=10, resume=True) == wanted
