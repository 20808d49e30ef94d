"""Reads the marked figures of an HTML report back, and compares them with the JSON."""

import re
from typing import Any

UNITS = {
    "amount": {"": 1},
    "bytes": {" B": 1, " KiB": 2**10, " MiB": 2**20, " GiB": 2**30, " TiB": 2**40},
    "days": {" days": 1, " hours": 1 / 24, " minutes": 1 / 1440},
    "integer": {"": 1},
    "large": {"": 1, "k": 1e3, "M": 1e6, "B": 1e9, "T": 1e12},
    "precise": {"": 1},
    "rate": {" B/s": 1, " kB/s": 1e3, " MB/s": 1e6, " GB/s": 1e9, " TB/s": 1e12},
    "seconds": {" s": 1, " ms": 1e-3, " µs": 1e-6},
    "share": {"%": 0.01},
}


def follow(document: Any, pointer: str) -> Any:
    for part in pointer.split("/")[1:]:
        key = part.replace("~1", "/").replace("~0", "~")
        document = document[int(key) if isinstance(document, list) else key]
    return document


def spells(text: str, style: str, value: Any) -> bool:
    """Whether `text` is `value`, rounded at its last digit."""
    if style == "text":
        return text == str(value)
    if text.endswith("<0.1%"):
        return style == "share" and 0 < abs(value) < 0.0005
    match = re.fullmatch(r"(\N{MINUS SIGN}?)([\d,]+(?:\.(\d+))?(?:e-\d+)?)(.*)", text)
    if not match or match[4] not in UNITS[style] or bool(match[1]) != (value < 0):
        return False
    shown = float(match[2].replace(",", ""))
    excess = shown - abs(value) / UNITS[style][match[4]]
    if style == "bytes":  # These are rounded up, and drop their last zeros.
        half_a_byte = 0.5 / UNITS[style][match[4]]
        return -half_a_byte < excess < (0.01 if shown < 10 else 0.1)
    return abs(excess) <= 0.5 * 10.0 ** -len(match[3] or "") + 1e-9


def check_figures(page: Any, document: Any, within: str = "body") -> list[str]:
    """Returns the JSON pointers of the figures under the selector `within`, all of them right."""
    figures = page.locator(f"{within} [data-path]").evaluate_all(
        "nodes => nodes.map(node => ({...node.dataset, text: node.textContent}))"
    )
    for figure in figures:
        value = follow(document, figure["path"])
        if "per" in figure:
            value /= follow(document, figure["per"])
        assert spells(figure["text"], figure["format"], value), (figure, value)
    return [figure["path"] for figure in figures]
