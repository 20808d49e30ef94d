"""Runs clang-tidy on each source of a build, unless it has passed as it is now.

A pass is recorded under a hash of the checks, the compile commands, the source
and the project headers that it includes, so it carries over between clones.

Most of clang-tidy's time goes to MLIR's and the standard library's headers. To
pay for those once, like sources of a folder are read as one translation unit.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CLANG_TIDY = "clang-tidy-22"

# These see only a unit's main file, so they run again on each source that has what they look for.
MAIN_FILE_CHECKS = {
    "misc-unused-alias-decls": re.compile(r"\bnamespace\s+\w+\s*="),
    "misc-unused-using-decls": re.compile(r"^using\s+(?!namespace\b)[^=;]+;", re.MULTILINE),
}
# Lines that would break the later sources of a unit, unless those have them too.
LEAKS = re.compile(r"^(?:using namespace llvm;|#define GEN_PASS_DECL)$", re.MULTILINE)
COMPILE_ERROR = re.compile(r"^(.+?):\d+:\d+: error: (.*) \[clang-diagnostic-error\]$", re.MULTILINE)


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def read_flags(build: Path) -> dict[Path, str]:
    """For each source, how it is compiled: once, or once for each instruction set."""
    flags: dict[Path, str] = defaultdict(str)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"]).resolve()
        if source.suffix == ".cpp" and not source.is_relative_to(build):
            flags[source] += entry["command"].rpartition(" -o ")[0].replace(str(ROOT), "")
    return flags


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


def run_tidy(build: Path, source: Path, *options: str) -> str:
    """Gives the findings; none is a pass."""
    command: list[str | Path] = [CLANG_TIDY, "--quiet", "-p", build, *options, source]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode == 0:
        return ""
    return done.stdout or done.stderr or f"{source}: {CLANG_TIDY} ended with {done.returncode}\n"


def check_main_file(build: Path, source: Path) -> str:
    text = source.read_text()
    checks = [name for name, subject in MAIN_FILE_CHECKS.items() if subject.search(text)]
    return run_tidy(build, source, f"--checks=-*,{','.join(checks)}") if checks else ""


def check(build: Path, sources: list[Path]) -> str:
    """Gives the findings of sources that are compiled alike."""
    *included, last = sources
    options = [f"--extra-arg=-include{source}" for source in included]
    findings = run_tidy(build, last, "--extra-arg=-ferror-limit=0", *options)
    errors = COMPILE_ERROR.findall(findings)
    if not (errors and included):
        return findings + "".join(check_main_file(build, source) for source in included)
    # Each compiles alone, so their local names clash. Those that are blamed get their own unit.
    print("a clash of names slows this check: {}: {}".format(*errors[0]), flush=True)
    blamed = {Path(file) for file, _ in errors}
    apart = [source for source in sources[1:] if source in blamed] or sources[len(sources) // 2 :]
    rest = [source for source in sources if source not in apart]
    return check(build, rest) + check(build, apart)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="an up-to-date Ninja build")
    parser.add_argument("records", type=Path, help="the folder that remembers passes")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    arguments.records.mkdir(parents=True, exist_ok=True)

    version = output_of(CLANG_TIDY, "--version")
    flags, includes = read_flags(build), read_includes(build)
    records: dict[Path, Path] = {}
    units: dict[object, list[Path]] = defaultdict(list)
    for source in flags:
        configs = {folder / ".clang-tidy" for folder in source.parents}
        files = {source, *includes[source], *filter(Path.exists, configs)}
        record = arguments.records / fingerprint(version + flags[source], files)
        if not record.exists():
            records[source] = record
            leaks = frozenset(LEAKS.findall(source.read_text()))
            units[source.parent, flags[source], leaks].append(source)

    def check_and_record(sources: list[Path]) -> bool:
        if findings := check(build, sources):
            print(findings, end="", flush=True)
            return False
        for source in sources:
            records[source].touch()
        return True

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passes = list(pool.map(check_and_record, sorted(units.values(), key=len, reverse=True)))
    print(
        f"checked {len(records)} of {len(flags)} files in {len(units)} units;"
        f" {passes.count(False)} units have findings"
    )
    return 0 if all(passes) else 1


if __name__ == "__main__":
    sys.exit(main())
