"""Reports as HTML, in files and in notebooks."""

import html
import json
import tempfile
from pathlib import Path
from typing import Any

from ._errors import NO_PLAN_FITS, CompilerError
from ._process import run
from ._programs import find_compiler


def draw(plan: dict[str, Any], form: str) -> str:
    """What `oslo report --FORM` writes of a plan."""
    with tempfile.TemporaryDirectory(prefix="oslo-") as scratch:
        source, drawn = Path(scratch, "plan.json"), Path(scratch, "drawn")
        source.write_text(json.dumps(plan))
        try:
            run(find_compiler(), ["report", str(source), f"--{form}={drawn}"], lambda _: None)
        except CompilerError as error:
            if error.status != NO_PLAN_FITS:
                raise
        return drawn.read_text(encoding="utf-8")


def frame(page: str) -> str:
    """The page for a notebook's cell. It sees neither the notebook nor other reports."""
    return (
        '<iframe title="Oslo report" sandbox="allow-scripts allow-downloads" '
        'style="width: 100%; height: 720px; resize: vertical; border: 1px solid #8884" '
        f'srcdoc="{html.escape(page)}"></iframe>'
    )
