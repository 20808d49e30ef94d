"""The folders depend on each other in one direction, as docs/architecture.md says."""

import re
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

import pytest

from product import ROOT

# What the sources under each folder may include, of the project and of its two frameworks.
MAY_INCLUDE = {
    "runtime": ("runtime/",),
    "dialects": ("dialects/", "mlir/", "llvm/"),
    "passes": (
        *("passes/", "dialects/", "mlir/", "llvm/"),
        *("runtime/program/", "runtime/support/", "runtime/Error.h"),
    ),
    "tools": ("tools/", "passes/", "dialects/", "runtime/", "mlir/", "llvm/"),
}


@pytest.fixture(scope="module")
def includes() -> list[tuple[Path, Path]]:
    """Each source with each header that it names. Those of other libraries are left out."""
    pairs = [
        (source.relative_to(ROOT), Path(header))
        for folder in MAY_INCLUDE
        for source in sorted((ROOT / folder).rglob("*"))
        if source.suffix in (".h", ".cpp", ".cu", ".cuh", ".td")
        for header in re.findall(r'^#?include ["<](.+)[">]', source.read_text(), re.MULTILINE)
        if header.startswith((*MAY_INCLUDE["tools"], "test/", "../"))
    ]
    assert {source.parts[0] for source, _ in pairs} == set(MAY_INCLUDE)
    return pairs


def test_each_layer_includes_only_those_below_it(includes: list[tuple[Path, Path]]) -> None:
    breaches = [
        f"{source} includes {header}"
        for source, header in includes
        if not str(header).startswith(MAY_INCLUDE[source.parts[0]])
    ]
    assert not breaches


@pytest.mark.parametrize("depth", [2, 3, None])
def test_no_folders_form_a_cycle(includes: list[tuple[Path, Path]], depth: int | None) -> None:
    """Folders below `depth` count as a part of the one above them."""
    needs: dict[Path, dict[Path, str]] = defaultdict(dict)
    for source, header in includes:
        user, used = (Path(*file.parent.parts[:depth]) for file in (source, header))
        if user != used:
            needs[user].setdefault(used, f"{source} includes {header}")
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        cycle = error.args[1]
        steps = [needs[user][used] for used, user in pairwise(cycle)]
        pytest.fail("these close a cycle:\n" + "\n".join(steps), pytrace=False)
