"""One request to the compiler or to a trainer, with the files that carry it and its answer."""

import json
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ._callbacks import CallbackServer
from ._errors import NO_PLAN_FITS, CompilerError, OsloError
from ._flags import PathLike, to_words
from ._process import echo, run
from ._programs import find_compiler
from ._results import Exported, NoPlanFitsError, Plan, Run, Trainer

_TRAINING = "\ntraining "


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="oslo-") as folder:
        yield Path(folder)


def write_plan(plan: Plan | PathLike | None, scratch: Path) -> dict[str, Any]:
    return {"plan": plan and locate(plan, scratch / "given.json")}


def locate(subject: Plan | Run | PathLike, spare: Path) -> str:
    """The path to give the compiler. A plan in memory is written to `spare`."""
    if isinstance(subject, Plan):
        spare.write_text(json.dumps(subject.json))
        return str(spare)
    if not isinstance(subject, Run):
        return os.fspath(subject)
    if not subject.out:
        raise OsloError("the run's folder was temporary; give fit an out, or report run.plan")
    return str(subject.out)


def run_trainer(
    trainer: Trainer,
    command: str,
    flags: Mapping[str, Any],
    quiet: bool,
    server: CallbackServer | None = None,
) -> None:
    run(trainer.path, [command, *to_words(flags)], (lambda _: None) if quiet else echo, server)


def compile_model(
    command: str,
    source: Exported | str,
    flags: Mapping[str, Any],
    scratch: Path,
    *,
    words: Sequence[str] = (),
    quiet: bool = True,
    server: CallbackServer | None = None,
) -> Plan:
    arguments = [command, os.fspath(source), *to_words(flags), *words]
    result, report, error = ask(arguments, scratch, quiet, server)
    if error and error.status == NO_PLAN_FITS:
        raise NoPlanFitsError(str(error), Plan(result, report))
    if error:
        raise error
    return Plan(result, report)


def ask(
    arguments: Sequence[str],
    scratch: Path,
    quiet: bool = True,
    server: CallbackServer | None = None,
) -> tuple[dict[str, Any], str, CompilerError | None]:
    """The compiler's JSON and report, and its failure if it wrote those all the same."""
    file = scratch / "result.json"
    report = ""

    def take(text: str) -> None:
        nonlocal report
        # The progress of a run has no end.
        if _TRAINING not in report:
            report += text
        if not quiet:
            echo(text)

    failure = None
    try:
        run(find_compiler(), [*arguments, f"--json={file}"], take, server)
    except CompilerError as error:
        if not file.exists():
            raise
        failure = error
    return json.loads(file.read_bytes()), report.partition(_TRAINING)[0], failure
