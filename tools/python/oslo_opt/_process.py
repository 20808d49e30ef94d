"""Runs the compiler and planned binaries."""

import codecs
import os
import re
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ._callbacks import CallbackServer
from ._errors import CompilerError

_STOPPED = 75
_NOTEBOOK_COLUMNS = 100


def run(
    program: Path,
    words: Iterable[str],
    on_output: Callable[[str], object],
    callbacks: CallbackServer | None = None,
) -> None:
    """Hands over the standard output as it comes. A trainer that saved and stopped has not failed.

    On an exception, such as Ctrl-C's, or on SIGTERM, it waits for a trainer to save. A second one
    kills that.
    """
    # For a Hugging Face folder, the compiler comes back to this Python.
    environment = {"OSLO_PYTHON": sys.executable, **_describe_screen(), **os.environ}
    with (
        tempfile.TemporaryFile() as file,
        _exit_on_sigterm(),
        subprocess.Popen(
            [program, *words], stdout=subprocess.PIPE, stderr=file, env=environment
        ) as process,
    ):
        errors = _Errors(file.fileno())

        def show(text: str) -> None:
            errors.show_warnings()
            on_output(text)

        try:
            _follow(process, show, callbacks)
        except BaseException:
            _stop(process, show, callbacks)
            raise
        errors.show_warnings()
        message = errors.read_rest()
    if (status := process.returncode) not in (0, _STOPPED):
        message = message.split("error: ", 1)[-1].strip()
        raise CompilerError(message or f"{program.name} ended with status {status}", status)
    sys.stderr.write(message)


class _Errors:
    """A process's standard error, in a file that it is still writing."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._shown = descriptor, 0

    def _read(self) -> bytes:
        return os.pread(self._descriptor, os.fstat(self._descriptor).st_size, self._shown)

    def show_warnings(self) -> None:
        if lines := re.match(rb"(warning: .*\n)+", self._read()):
            self._shown += lines.end()
            sys.stderr.write(lines[0].decode(errors="replace"))

    def read_rest(self) -> str:
        return self._read().decode(errors="replace")


@contextmanager
def _exit_on_sigterm() -> Iterator[None]:
    """By an exception, so that the data and the folder last until the run is saved."""
    is_ours = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    )
    if is_ours:
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        if is_ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def echo(text: str) -> None:
    """A notebook goes back to the start of a line, but erases none."""
    if not sys.stdout.isatty():
        text = text.replace("\r\x1b[K", "\r" + " " * _NOTEBOOK_COLUMNS + "\r")
    print(text, end="", flush=True)


def _describe_screen() -> dict[str, str]:
    """So that a trainer draws its bar, although it writes to a pipe."""
    if sys.stdout.isatty() and os.environ.get("TERM") != "dumb":
        return {"OSLO_COLUMNS": str(shutil.get_terminal_size().columns)}
    in_notebook = type(sys.stdout).__module__.startswith("ipykernel")
    return {"OSLO_COLUMNS": str(_NOTEBOOK_COLUMNS)} if in_notebook else {}


def _follow(
    process: subprocess.Popen[bytes],
    on_output: Callable[[str], object],
    callbacks: CallbackServer | None = None,
) -> None:
    """Until the process has ended. Callbacks run in the caller's thread."""
    assert process.stdout
    output = process.stdout.fileno()
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    while True:
        sources = select.poll()
        sources.register(output, select.POLLIN)
        if callbacks and callbacks.fileno() >= 0:
            sources.register(callbacks, select.POLLIN)
        if output in dict(sources.poll()):
            if not (chunk := os.read(output, 1 << 16)):
                break
            on_output(decoder.decode(chunk))
        elif callbacks:
            callbacks.serve()
    process.wait()


def _stop(
    process: subprocess.Popen[bytes],
    on_output: Callable[[str], object],
    callbacks: CallbackServer | None,
) -> None:
    def show(text: str) -> None:
        # It may be the output that failed, and that must not cost the save.
        with suppress(OSError):
            on_output(text)

    try:
        # A notebook interrupts Python alone.
        process.terminate()
        if callbacks:
            callbacks.close()
        _follow(process, show)
    finally:
        process.kill()
        process.wait()
