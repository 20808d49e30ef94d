"""Finds the compiler, and starts it for the commands that pip installs."""

import os
import signal
import sys
from pathlib import Path

from ._errors import CompilerError

_PACKAGE = Path(__file__).resolve().parent


def _is_native(program: Path) -> bool:
    """Pip's command of the same name is a script that leads back here."""
    if not (program.is_file() and os.access(program, os.X_OK)):
        return False
    with program.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def find_compiler() -> Path:
    """In $OSLO_BIN; else the one installed with this package, on PATH, or in this checkout."""
    if chosen := os.environ.get("OSLO_BIN"):
        folders = [Path(chosen)]
    else:
        own = [_PACKAGE / "_native/bin", _PACKAGE / "../../bin"]
        folders = [*own, *map(Path, os.get_exec_path()), _PACKAGE / "../../../build/bin"]
    for folder in folders:
        if _is_native(folder / "oslo"):
            return (folder / "oslo").resolve()
    if chosen:
        raise CompilerError(
            f"cannot find the program 'oslo' in {chosen}, which OSLO_BIN names (pip's script of "
            "that name does not count); unset OSLO_BIN, or set it to a build's bin folder"
        )
    raise CompilerError(
        "cannot find the program 'oslo'; build it with 'tools/dev build', and set OSLO_BIN to "
        "its folder or put that on PATH"
    )


def _become(name: str) -> None:
    try:
        program = find_compiler().with_name(name)
    except CompilerError as error:
        sys.exit(f"{name}: error: {error}")
    # Python ignores these, and a program would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    os.execve(program, [name, *sys.argv[1:]], {"OSLO_PYTHON": sys.executable, **os.environ})


def run_oslo() -> None:
    _become("oslo")


def run_oslo_opt() -> None:
    _become("oslo-opt")
