"""Finds the fenced blocks of the manual, and runs them. The words after a fence say how.

    sh, python      is run, after the blocks above it and in the same folder
    mlir            is parsed and verified
    KIND to=FILE    is saved as that file, which a later block must name
    KIND from=FILE  is an excerpt of that file of the repository
    KIND printed    is an excerpt of what the last `sh` block printed
    (none)          is a diagram or a sample of output, and may hold no command

An excerpt may be cut at each `…`, and its white space is free. Any other block is an error.
"""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from product import PROGRAMS, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# Commands that cannot run in a test: why not, their pattern, and what checks them instead.
ONLY_CHECKED = [
    ("builds for minutes", r"tools/dev gpu-pack", "has_flags tools/bench/gpu_pack/make.py"),
    ("needs a GPU", r"python3 build/gpu-pack/run.py", "has_flags tools/bench/gpu_pack/run.py"),
    ("would run in itself", r"tools/dev (\w+).*", r'"$ROOT"/tools/dev help | grep "^  \1 "'),
    ("would run in itself", r"ninja -C build", "test -e build/bin/oslo"),
    ("needs root", r"sudo apt-get install (\S+)", r'grep -w \1 "$ROOT"/tools/dev'),
    ("would hide the tests' packages", r"python3 -m venv .*", "python3 -m venv --help"),
    ("needs the network", r"pip install -e '(.*)\[(\w+)\]'", r'grep ^\2 "$ROOT"/\1/pyproject.toml'),
    ("needs the network", r"pip install", "are_required"),
    ("needs Slurm", r"srun .* (\./trainer .*)", r"\1 --dry-run"),
    ("needs Slurm", r"sbatch .* (\w+)\.sbatch (.*)", r"bash -n \1.sbatch && ./\1 fit \2 --dry-run"),
    ("needs two machines", r"torchrun --nnodes .* (\./trainer .*)", r"\1 --dry-run"),
    ("serves until it is stopped", r"tensorboard --logdir (\S+)", r"ls \1/tensorboard/*tfevents*"),
]
PREAMBLE = """
has_flags() { for word; do [[ $word != --* ]] || grep -e "\\"$word\\"" "$ROOT/$1"; done; }
are_required() { for name; do grep "^$name[>=]" "$ROOT"/test/e2e/requirements.txt; done; }
"""
# Unless a page is run word for word, its runs are short, and each may replace the last.
SHORTCUTS = [
    (r"(--steps |--epochs |\bsteps=|\bepochs=)[\d_]+", r"\g<1>2"),
    (r"--seconds \d+", "--seconds 0.1"),
    (r"^(?!.*--resume)(.*(?:oslo train|\./\S+ +fit)\b)", r"\1 --overwrite"),
]
LOCAL_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
}


@dataclass(frozen=True)
class Block:
    place: str
    fence: str
    text: str


def read_blocks(page: Path) -> list[Block]:
    text = page.read_text()
    found = list(re.finditer(r"^( *)```(.*)\n((?s:.*?))^\1```$", text, re.MULTILINE))
    assert len(re.findall(r"^[ >]*(?:```|~~~)", text, re.MULTILINE)) == 2 * len(found), page
    return [
        Block(f"{page.name}:{len(text[: each.start()].splitlines()) + 1}", each[2], each[3])
        for each in found
    ]


def assert_is_excerpt(block: Block, whole: str) -> None:
    rest = " ".join(whole.split())
    for piece in block.text.split("…"):
        wanted = " ".join(piece.split())
        assert wanted in rest, f"{block.place}: found no '{wanted}' in\n{whole[:20_000]}"
        rest = rest[rest.index(wanted) + len(wanted) :]


def make_whole(ops: str) -> str:
    """Puts loose ops in a function, whose arguments are the values that they do not define."""
    if "oslo.model" in ops:
        return ops
    operands = {}
    for names, types in re.findall(r" = (.*?): \((.*?)\)\s+->", ops, re.DOTALL):
        operands |= zip(re.findall(r"%\w+", names), re.findall(r"tensor<.*?>", types), strict=True)
    results = re.findall(r"%\w+", " ".join(re.findall(r"^(.*?) = ", ops, re.MULTILINE)))
    arguments = ", ".join(f"{name}: {operands[name]}" for name in operands if name not in results)
    return f"func.func @ops({arguments}) {{\n{ops}\nreturn\n}}"


def run_shell(place: str, script: str, programs: Path = PROGRAMS) -> str:
    for _, pattern, check in ONLY_CHECKED:
        script = re.sub(f"^{pattern}", check, script, flags=re.MULTILINE)
    path = f"{programs}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", PREAMBLE + script.replace(" ~/", " ./")],
        env=os.environ | LOCAL_MPI | {"ROOT": str(ROOT), "PATH": path},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=1800,
        check=False,
    )
    lacks_toolkit = not (PROGRAMS / "oslo-runtime-cuda").exists()
    if done.returncode and lacks_toolkit and re.search("(?i)cuda|ptxas", done.stdout[-500:]):
        pytest.skip(f"{place} needs the CUDA toolkit")
    assert done.returncode == 0, f"{place}\n{script}\n{done.stdout[-3000:]}"
    return done.stdout


def run_blocks(
    blocks: list[Block],
    names: dict[str, Any] | None = None,
    *,
    verbatim: bool = False,
    programs: Path = PROGRAMS,
) -> str:
    """In the working folder, with `names` as Python's globals. Gives all that shells printed."""
    names, printed = dict(names or {}), [""]
    for index, block in enumerate(blocks):
        text = block.text
        for pattern, shorter in [] if verbatim else SHORTCUTS:
            text = re.sub(pattern, shorter, text, flags=re.MULTILINE)
        match block.fence.replace("=", " ").split():
            case ["sh"]:
                printed.append(run_shell(block.place, text, programs))
            case ["python"]:
                exec(compile(text, block.place, "exec"), names)
            case ["mlir"]:
                run_shell(block.place, f"oslo-opt <<'EOF'\n{make_whole(block.text)}\nEOF")
            case [_, "to", file]:
                later = [each.text for each in blocks[index + 1 :] if each.fence == "sh"]
                assert file in "".join(later), f"{block.place}: no command reads {file}"
                Path(file).write_text(block.text)
            case [_, "from", file]:
                assert_is_excerpt(block, (ROOT / file).read_text())
            case [_, "printed"]:
                assert_is_excerpt(block, printed[-1])
            case []:
                command = r"^\s*(\$ |\./|oslo[ ._-]|build/|tools/|pip |python|%\w+ = )"
                assert not re.search(command, text, re.MULTILINE), f"{block.place} has no language"
            case _:
                pytest.fail(f"{block.place}: nothing tests ```{block.fence}; see {__file__}")
    return "".join(printed)
