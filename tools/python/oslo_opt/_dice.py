"""Random numbers for a dataset's own code, so that a seed decides its batches."""

import random
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

# Training and validation data are served by a thread each.
_LOCK = threading.RLock()


class Dice:
    """A private state of the global generators of Python, NumPy and PyTorch."""

    def __init__(self, *key: int):
        self.seed = int(np.random.SeedSequence(key).generate_state(1)[0])
        self._states: list[Any] | None = None

    @contextmanager
    def in_use(self) -> Iterator[None]:
        generators: list[tuple[Any, Any, Any]] = [
            (random.getstate, random.setstate, random.seed),
            (np.random.get_state, np.random.set_state, np.random.seed),
        ]
        if torch := sys.modules.get("torch"):
            own = torch.default_generator
            generators.append((own.get_state, own.set_state, own.manual_seed))
        with _LOCK:
            outer = [get() for get, _, _ in generators]
            for index, (_, put, seed) in enumerate(generators):
                if self._states and index < len(self._states):
                    put(self._states[index])
                else:
                    seed(self.seed ^ index)
            try:
                yield
            finally:
                self._states = [get() for get, _, _ in generators]
                for (_, put, _), state in zip(generators, outer, strict=True):
                    put(state)
