"""The folder of one call of `fit`, and what is taken from it however the run ends."""

import json
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from ._flags import PathLike
from ._process import run
from ._programs import find_compiler

_INTERRUPTED = ("signal", "time_limit")


class RunFolder:
    """Without `out` it is temporary, unless the run leaves a checkpoint or an average there."""

    def __init__(self, out: PathLike | None, load_weights: Callable[[Path], object] | None) -> None:
        self.path = Path(out or tempfile.mkdtemp(prefix="oslo-run-"))
        self.lasts = bool(out)
        self.ending = ""
        self.log: list[dict[str, Any]] = []
        self._load_weights = load_weights
        self._earlier = self._stamp()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        try:
            if self._stamp() != self._earlier:
                self._collect(error)
        finally:
            if not self.lasts:
                shutil.rmtree(self.path, ignore_errors=True)

    def _stamp(self) -> tuple[int, int] | None:
        """Tells this run's run.json from an earlier one's."""
        file = self.path / "run.json"
        return (file.stat().st_ino, file.stat().st_mtime_ns) if file.is_file() else None

    def _collect(self, error: BaseException | None) -> None:
        ended = json.loads((self.path / "run.json").read_bytes()).get("ended", {"reason": "failed"})
        self.ending = ended["reason"]
        saved = [path.name.removeprefix("step-") for path in self.path.glob("checkpoints/step-*")]
        newest = max(map(int, filter(str.isdecimal, saved)), default=0)
        self.lasts |= newest > 0 or (self.path / "average").exists()
        if error and newest:
            error.add_note(
                f"The run was saved after step {newest}; to go on, call fit with "
                f"out={str(self.path)!r}, resume=True."
            )
        if self.ending in ("failed", "diverged"):
            return
        if self._load_weights:
            self._take_weights(self._load_weights)
        if not error:
            # A resumed run keeps the blank and the damaged lines before it.
            for line in (self.path / "log.jsonl").read_bytes().splitlines():
                with suppress(ValueError):
                    self.log.append(json.loads(line))

    def _take_weights(self, load: Callable[[Path], object]) -> None:
        if self.ending not in _INTERRUPTED:
            # Beside an adapter, the model is saved only if its buffers have moved.
            if any(self.path.glob("model*.safetensors")):
                load(self.path)
        elif not any(self.path.glob("checkpoints/*/adapter_config.json")):
            with tempfile.TemporaryDirectory(prefix="oslo-") as merged:
                run(find_compiler(), ["export", str(self.path), "-o", merged], lambda _: None)
                load(Path(merged))
