"""Runs clang-tidy on each source of a build, unless it has passed as it is now.

A pass is recorded under a hash of the checks, the compile commands, the source
and the project headers that it includes, so it carries over between clones.
"""

import argparse
import functools
import hashlib
import json
import os
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CLANG_TIDY = "clang-tidy-22"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def read_commands(build: Path) -> dict[Path, str]:
    commands: dict[Path, str] = defaultdict(str)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"]).resolve()
        if source.suffix == ".cpp" and not source.is_relative_to(build):
            commands[source] += entry["command"].replace(str(ROOT), "")
    return commands


def read_includes(build: Path) -> dict[Path, set[Path]]:
    """For each source, itself and the project's headers that it was compiled with."""
    resolve = functools.cache(lambda name: (build / name.strip()).resolve())
    includes: dict[Path, set[Path]] = defaultdict(set)
    for record in output_of("ninja", "-C", build, "-t", "deps").split("\n\n"):
        files = [resolve(line) for line in record.splitlines() if line.startswith(" ")]
        for source in (file for file in files if file.suffix == ".cpp"):
            includes[source] |= {file for file in files if file.is_relative_to(ROOT)}
    return includes


def fingerprint(settings: str, files: set[Path]) -> str:
    digest = hashlib.sha256(settings.encode())
    for file in sorted(files):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def check(build: Path, source: Path, record: Path) -> bool:
    done = subprocess.run(
        [CLANG_TIDY, "--quiet", "-p", build, source], capture_output=True, text=True, check=False
    )
    if done.returncode == 0:
        record.touch()
    else:
        print(done.stdout or done.stderr, end="", flush=True)
    return done.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="an up-to-date Ninja build")
    parser.add_argument("records", type=Path, help="the folder that remembers passes")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    arguments.records.mkdir(parents=True, exist_ok=True)

    version = output_of(CLANG_TIDY, "--version")
    commands, includes = read_commands(build), read_includes(build)
    pending = {}
    for source, command in commands.items():
        configs = {folder / ".clang-tidy" for folder in source.parents}
        files = {source, *includes[source], *filter(Path.exists, configs)}
        record = arguments.records / fingerprint(version + command, files)
        if not record.exists():
            pending[source] = record

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passes = list(pool.map(functools.partial(check, build), pending, pending.values()))
    print(f"checked {len(pending)} of {len(commands)} files; {passes.count(False)} have findings")
    return 0 if all(passes) else 1


if __name__ == "__main__":
    sys.exit(main())
