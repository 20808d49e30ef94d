"""Calls Python functions after each step of a trainer, which waits for their answer."""

import json
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, SupportsFloat

import numpy as np

from ._errors import OsloError
from ._sockets import listen_at


class Control:
    """What a callback may ask of the run. It takes effect before the next step, on all ranks."""

    def __init__(self) -> None:
        self._words: dict[str, str] = {}

    def stop(self) -> None:
        """Ends the run at this step, with a checkpoint and the trained model."""
        self._words["stop"] = "stop"

    def save(self) -> None:
        """Writes a checkpoint of this step."""
        self._words["save"] = "save"

    def set_lr(self, rate: SupportsFloat | None) -> None:
        """Holds this rate from now on, across a resumption too. None goes back to the schedule."""
        if rate is not None and not 0 <= float(rate) <= float(np.finfo(np.float32).max):
            raise OsloError(f"the rate is {rate}, wanted a finite number of 0 or more, or None")
        self._words["lr"] = "lr=" if rate is None else f"lr={float(rate)!r}"


Callback = Callable[[dict[str, Any], Control], object]


class CallbackServer:
    """Rank 0 connects to `path`, sends each line of the log, and waits for a line in return."""

    def __init__(self, callbacks: list[Callback], folder: Path) -> None:
        self.callbacks = callbacks
        self.path = folder / "callbacks"
        self.failure: BaseException | None = None
        """What a callback raised. The run was then told to stop."""
        self._socket = listen_at(self.path)
        self._is_connected = False
        self._received = b""

    def fileno(self) -> int:
        """Negative once it is closed."""
        return self._socket.fileno()

    def close(self) -> None:
        """A trainer that still runs then saves and stops."""
        self._socket.close()

    def serve(self) -> None:
        """Does not block if `fileno` is ready to be read."""
        if not self._is_connected:
            with self._socket as listener:
                self._socket, self._is_connected = listener.accept()[0], True
            return
        received = b""
        with suppress(ConnectionError):
            received = self._socket.recv(1 << 16)
            self._received += received
            if received.endswith(b"\n"):
                record, self._received = json.loads(self._received), b""
                self._socket.sendall(f"{self._ask(record)}\n".encode(), socket.MSG_NOSIGNAL)
        if not received:
            self.close()

    def _ask(self, record: dict[str, Any]) -> str:
        control = Control()
        try:
            for callback in self.callbacks:
                callback(record, control)
        except BaseException as error:
            self.failure = error
            control.stop()
        return " ".join(control._words.values())


@contextmanager
def serve_callbacks(
    callbacks: Callback | Iterable[Callback], folder: Path
) -> Iterator[CallbackServer | None]:
    """Gives no server if there are none. At the end of the block, raises what one has raised."""
    listed = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks]
    for callback in listed:
        if not callable(callback):
            raise OsloError(
                f"a callback is a {type(callback).__name__}, wanted a function of (record, control)"
            )
    if not listed:
        yield None
        return
    with closing(CallbackServer(listed, folder)) as server:
        yield server
    if server.failure:
        raise server.failure
