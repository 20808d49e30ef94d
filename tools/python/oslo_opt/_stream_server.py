"""Answers the ranks of a planned binary; see runtime/data/PythonStream.h."""

import os
import socket
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from safetensors.numpy import save_file

from ._errors import CompilerError
from ._samples import Arrays, count_rows
from ._sockets import listen_at
from ._streams import Flatten, IndexedStream, Request, Stream

_VERSION = "1"
_REQUEST, _REPLY = struct.Struct("=3qQ4q"), struct.Struct("=4q")
# A batch that is being read ahead may take any time, or wait for ever.
_PATIENCE_SECONDS = 5


class _RankLeftError(Exception):
    """Its pass over the data is over, or it has died."""


@contextmanager
def serve_stream(stream: Stream, first: Arrays, flatten: Flatten, folder: Path) -> Iterator[Path]:
    """Gives the value of --data. What the stream raised takes the place of the run's failure."""
    folder.mkdir(mode=0o700)
    metadata = {"oslo_stream": _VERSION} | ({"rows": str(stream.rows)} if stream.rows else {})
    if isinstance(stream, IndexedStream):
        metadata["indexed"] = "1"
    save_file(first, folder / "stream.safetensors", metadata)
    server = _Server(stream, flatten, folder)
    try:
        yield folder / "stream.safetensors"
    except CompilerError:
        if not server.failure:
            raise
    else:
        return
    finally:
        server.stop()
    raise server.failure


class _Server:
    def __init__(self, stream: Stream, flatten: Flatten, folder: Path):
        self.failure: BaseException | None = None
        self._stream, self._flatten, self._batch_file = stream, flatten, folder / "batch"
        self._batch_file.touch()
        self._ranks: list[socket.socket] = []
        self._listener = listen_at(folder / "socket")
        self._is_stopping = False
        self._thread = threading.Thread(target=self._serve, name="oslo data", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._is_stopping = True
        _hang_up([self._listener, *self._ranks])
        self._thread.join(_PATIENCE_SECONDS)

    def _serve(self) -> None:
        try:
            while not self._is_stopping:
                with suppress(_RankLeftError):
                    self._serve_pass()
                self._drop_ranks()
        except BaseException as error:
            self.failure = error
        finally:
            self._drop_ranks()
            _hang_up([self._listener])
            self._listener.close()

    def _serve_pass(self) -> None:
        request = _receive_request(self._accept())
        for _ in range(request.ranks - 1):
            _receive_request(self._accept())
        while True:
            while not (batch := self._stream.take(request, self._flatten)):
                if self._is_stopping:
                    return
                self._reply(0, 0, 0, 0)
            samples = self._write(batch.arrays, request.size)
            self._reply(samples, batch.ends_epoch, batch.is_last, batch.digest)
            # They all ask for the same, and by asking say that they have read the last.
            request, *_ = map(_receive_request, self._ranks)

    def _accept(self) -> socket.socket:
        self._ranks.append(self._listener.accept()[0])
        return self._ranks[-1]

    def _drop_ranks(self) -> None:
        ranks, self._ranks = self._ranks, []
        _hang_up(ranks)
        for rank in ranks:
            rank.close()

    def _reply(self, *fields: int) -> None:
        for rank in self._ranks:
            # If one has left, the others may still want this batch.
            with suppress(OSError):
                rank.sendall(_REPLY.pack(*fields), socket.MSG_NOSIGNAL)

    def _write(self, arrays: Arrays, size: int) -> int:
        samples = count_rows(arrays)
        with self._batch_file.open("r+b") as file:
            for _, array in sorted(arrays.items()):
                file.write(array.tobytes())
                file.seek(array[0].nbytes * (size - samples), os.SEEK_CUR)
        return samples


def _hang_up(sockets: list[socket.socket]) -> None:
    """Closing would not do: it wakes no thread, and a DataLoader's workers hold copies."""
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)


def _receive(rank: socket.socket, count: int) -> bytes:
    received = b""
    with suppress(OSError):
        while len(received) < count and (more := rank.recv(count - len(received))):
            received += more
    if len(received) < count:
        raise _RankLeftError
    return received


def _receive_request(rank: socket.socket) -> Request:
    ranks, size, drop_last, seed, epoch, batch, digest, count = _REQUEST.unpack(
        _receive(rank, _REQUEST.size)
    )
    rows = struct.unpack(f"={count}q", _receive(rank, 8 * count))
    return Request(ranks, size, drop_last, seed, epoch, batch, digest, rows)
