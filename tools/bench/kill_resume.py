#!/usr/bin/env python3
"""Kill a run with SIGKILL at random moments, resume it, and compare it with an unbroken run.

A small GPT-2 trains with dropout, shuffling and a decaying rate. The unbroken run writes no
checkpoints. The other is killed as it starts, between steps, while it writes a checkpoint, or
while it deletes one. The victim is one rank, the launcher, or all of them. After each kill:

- no process is left, and the log is a prefix of the unbroken one, but for times and sizes;
- the next start takes the newest checkpoint and finds nothing damaged.

A run that reaches its end must have the unbroken run's weights, bit for bit. Then a new one begins.
"""

import argparse
import contextlib
import json
import os
import random
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from workloads import REPOSITORY, BenchmarkError, list_family, positive, read_steps, run

VOCABULARY, ROWS, LENGTH, BATCH = 256, 50, 16, 8
CONFIG = {
    "model_type": "gpt2",
    "vocab_size": VOCABULARY,
    "n_positions": LENGTH,
    "n_embd": 64,
    "n_head": 4,
    "n_layer": 2,
}
SAVE_EVERY = 3
MOMENTS = ["start", "step", "step", "write", "write", "delete"]
VICTIMS = ["rank", "launcher", "all"]
PATIENCE_SECONDS = 120


def read_log(out: Path) -> list[dict[str, Any]]:
    """The whole lines, without what depends on the clock or on the machine."""
    path = out / "log.jsonl"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    varies = re.compile("time|mfu|.*_s|.*_bytes")
    return [
        {key: value for key, value in json.loads(line).items() if not varies.fullmatch(key)}
        for line in lines
    ]


def list_steps(out: Path, pattern: str) -> list[int]:
    return [int(re.findall(r"\d+", path.name)[0]) for path in out.glob(f"checkpoints/{pattern}")]


def find_birth(pid: int) -> str | None:
    """Tells a live process from a later one of the same number."""
    with contextlib.suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return None if fields[0] == "Z" else fields[19]
    return None


def kill(process: subprocess.Popen[bytes], victim: str, dice: random.Random) -> None:
    """Returns once every process of the run has ended."""
    family = list_family(process.pid)
    births = {pid: find_birth(pid) for pid in family}

    def living(pids: list[int]) -> list[int]:
        return [pid for pid in pids if births[pid] and find_birth(pid) == births[pid]]

    def send(pids: list[int]) -> None:
        for pid in living(pids):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    chosen = {"all": family, "launcher": family[:1], "rank": [dice.choice(family[1:] or family)]}
    send(chosen[victim])
    deadline = time.monotonic() + PATIENCE_SECONDS
    while (left := living(family)) and time.monotonic() < deadline:
        time.sleep(0.01)
    send(left)
    process.wait()
    if left:
        raise BenchmarkError(f"{len(left)} processes outlived the kill of: {victim}")


class Trial:
    def __init__(self, args: argparse.Namespace, work: Path) -> None:
        self.work, self.out = work, work / "broken"
        self.dice = random.Random(args.seed)
        self.counts: Counter[str] = Counter()
        (work / "config.json").write_text(json.dumps(CONFIG))
        tokens = np.random.default_rng(0).integers(VOCABULARY, size=(ROWS, LENGTH))
        np.save(work / "data.npy", tokens)
        shape = ["--batch", BATCH, "--seq", LENGTH, *shlex.split(args.build_flags)]
        run(args.oslo, "build", work / "config.json", *shape, "-o", work / "trainer")
        self.fit = [str(work / "trainer"), "fit", "--data", str(work / "data.npy")]
        self.fit += ["--steps", str(args.steps), "--lr", "3e-3", "--lr-schedule", "cosine"]
        self.fit += shlex.split(args.fit_flags)

        began = time.monotonic()
        run(*self.fit, "--out", work / "unbroken")
        self.wanted = read_log(work / "unbroken")
        stepping = sum(step["step_s"] for step in read_steps(work / "unbroken"))
        self.step_seconds = stepping / len(self.wanted)
        self.start_seconds = time.monotonic() - began - stepping

    def newest(self) -> int:
        return max(list_steps(self.out, "step-*"), default=0)

    def choose_moment(self, moment: str, resumed: int) -> Callable[[], bool]:
        """Gives a test of whether it has come."""
        if moment == "start":
            deadline = time.monotonic() + self.dice.uniform(0, self.start_seconds)
            return lambda: time.monotonic() > deadline
        target = resumed + self.dice.randint(1, 2 * SAVE_EVERY)

        def has_come() -> bool:
            newest, hidden = self.newest(), list_steps(self.out, ".step-*")
            if moment == "write":
                return any(step >= target for step in hidden)
            # A deletion is brief, so it may pass unseen.
            is_deleting = moment == "delete" and any(step < newest for step in hidden)
            return newest >= target or (is_deleting and newest > resumed)

        return has_come

    def resume(self, is_killed: bool) -> None:
        resumed = self.newest()
        moment, victim = self.dice.choice(MOMENTS), self.dice.choice(VICTIMS)
        has_come = self.choose_moment(moment, resumed)
        saving = ["--resume", "--save-every", str(SAVE_EVERY), "--keep-last", "1"]
        with (self.work / "output").open("wb") as output:
            process = subprocess.Popen(
                [*self.fit, *saving, "--out", self.out], stdout=output, stderr=output
            )
        while is_killed and process.poll() is None and not has_come():
            time.sleep(0.001)
        if is_killed and process.poll() is None:
            steps = {"step": SAVE_EVERY, "write": 1}.get(moment, 0)
            time.sleep(self.dice.uniform(0, steps * self.step_seconds))
            kill(process, victim, self.dice)
        elif process.wait() != 0:
            raise BenchmarkError(f"the run failed:\n{(self.work / 'output').read_text()}")
        self.check(resumed)
        if process.returncode == 0:
            self.check_end()
        else:
            self.count_kill(victim, resumed)

    def check(self, resumed: int) -> None:
        said = (self.work / "output").read_text()
        if "warning" in said:
            raise BenchmarkError(f"a kill did damage:\n{said}")
        if resumed and "training " in said and f"checkpoint of step {resumed}\n" not in said:
            raise BenchmarkError(f"the run did not resume at step {resumed}:\n{said}")
        log = read_log(self.out)
        if not resumed <= self.newest() <= len(log):
            raise BenchmarkError(
                f"from step {resumed}, the checkpoint went to {self.newest()}"
                f" and the log to {len(log)}"
            )
        for found, wanted in zip(log, self.wanted, strict=False):
            if found != wanted:
                raise BenchmarkError(f"resumed at {resumed}, it logged {found}, not {wanted}")

    def check_end(self) -> None:
        def weights(out: Path) -> dict[Path, bytes]:
            return {path.relative_to(out): path.read_bytes() for path in out.rglob("*.safetensors")}

        if read_log(self.out) != self.wanted:
            raise BenchmarkError("the finished run's log is not the unbroken one's")
        if weights(self.out) != weights(self.work / "unbroken"):
            raise BenchmarkError("the finished run's weights are not the unbroken one's")
        self.counts["runs that ended with the same weights"] += 1
        shutil.rmtree(self.out)

    def count_kill(self, victim: str, resumed: int) -> None:
        hidden = list_steps(self.out, ".step-*")
        if "training " not in (self.work / "output").read_text():
            when = "before the first step"
        elif any(step > self.newest() for step in hidden):
            when = "while a checkpoint was written"
        elif hidden or len(list_steps(self.out, "step-*")) > 1:
            when = "while one was deleted"
        else:
            when = "between saves"
        self.counts.update(["kills", f"kills {when}", f"kills of: {victim}"])
        self.counts["kills of a run that had resumed"] += resumed > 0


def main(words: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--kills", type=positive, default=100)
    parser.add_argument("--steps", type=positive, default=120, help="of one run")
    parser.add_argument("--build-flags", default="--cluster local:4 --pin dp=2,pp=2,zero=1")
    parser.add_argument("--fit-flags", default="")
    parser.add_argument("--seed", type=int, default=0, help="of the moments and the victims")
    parser.add_argument("--oslo", type=Path, default=REPOSITORY / "build/bin/oslo")
    args = parser.parse_args(words)
    try:
        with tempfile.TemporaryDirectory() as work:
            trial = Trial(args, Path(work))
            while trial.counts["kills"] < args.kills:
                trial.resume(is_killed=True)
            trial.resume(is_killed=False)
    except BenchmarkError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    for name, count in sorted(trial.counts.items()):
        print(f"{count:5} {name}")
    print("every resumed run logged what the unbroken one did")
    return 0


if __name__ == "__main__":
    sys.exit(main())
