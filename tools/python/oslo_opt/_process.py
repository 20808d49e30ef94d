"""Runs the compiler and planned binaries."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from ._errors import CompilerError


def find_compiler() -> Path:
    """In the folder $OSLO_BIN, else on PATH, else in the build folder of this checkout."""
    checkout = Path(__file__).resolve().parent / ".." / ".." / ".." / "build" / "bin"
    folders = os.environ.get("OSLO_BIN") or os.pathsep.join([*os.get_exec_path(), str(checkout)])
    if found := shutil.which("oslo", path=folders):
        return Path(found).resolve()
    raise CompilerError(
        "cannot find the program 'oslo'; build it with 'tools/dev build', and set OSLO_BIN to "
        "its folder or put that on PATH"
    )


def run(program: Path, words: Iterable[str], on_line: Callable[[str], object]) -> None:
    """Hands over each line of the standard output as it comes."""
    # For a Hugging Face folder, the compiler comes back to this Python.
    environment = {"OSLO_PYTHON": sys.executable, **os.environ}
    with (
        tempfile.TemporaryFile("w+", errors="replace") as errors,
        subprocess.Popen(
            [program, *words], stdout=subprocess.PIPE, stderr=errors, env=environment, text=True
        ) as process,
    ):
        try:
            for line in process.stdout or ():
                on_line(line)
        except BaseException:
            # A notebook interrupts Python alone.
            process.terminate()
            raise
        status = process.wait()
        errors.seek(0)
        message = errors.read()
    if status:
        message = message.split("error: ", 1)[-1].strip()
        raise CompilerError(message or f"{program.name} ended with status {status}", status)
    sys.stderr.write(message)
