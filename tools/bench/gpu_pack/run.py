#!/usr/bin/env python3
"""Check and time the planned binaries of this folder, and write the results as JSON."""

import argparse
import json
import multiprocessing
import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from multiprocessing.pool import AsyncResult
from pathlib import Path
from typing import Any

from parity import compare_with_torch, prepare_process
from peers import Peer, describe_speed
from trainers import MANIFEST, PACK, PARTS, Result, Trainer, catching
from workloads import WARM_UP_STEPS, run

WORKERS = max(1, len(os.sched_getaffinity(0)) // 3)
SPEED_AIM = 1.1
PROFILED_STEPS = 4
# Of the whole time: when the last phase must end, and when the process does whatever happens.
LAST_DEADLINE, HARD_STOP = 0.96, 0.99
NOT_RUN: Result = {"passed": False, "summary": "not run"}

Phase = Callable[[list[Trainer], float], None]
"""Takes its trainers and their deadline."""


@catching
def self_test(trainer: Trainer) -> Result:
    output = trainer.run("self-test")
    return {"passed": True, "summary": output.strip().splitlines()[-1]}


@catching
def check_profile(trainer: Trainer) -> Result:
    """A profile changes no number, and the device's clock agrees with the host's."""
    plain, profiled = trainer.train(PROFILED_STEPS), trainer.train(PROFILED_STEPS, "--profile")
    is_same = all(
        one[key] == other[key]
        for one, other in zip(plain, profiled, strict=True)
        for key in ("loss", "grad_norm")
    )
    slices = [event for event in trainer.read("profile.json")["traceEvents"] if event["ph"] == "X"]
    first_rank = min(event["pid"] for event in slices)
    steps = [event for event in slices if event["cat"] == "step" and event["pid"] == first_rank]
    traced = sum(event["dur"] for event in steps) / 1e6
    logged = sum(step["step_s"] for step in profiled[-len(steps) :])
    unprofiled = sum(step["step_s"] for step in plain[-len(steps) :])
    return {
        "passed": is_same and logged / 2 < traced < 2 * logged,
        "summary": f"{len(slices):,} slices over {1e3 * traced:.1f} ms; the log has "
        f"{1e3 * logged:.1f} ms, and {1e3 * unprofiled:.1f} ms without a profile"
        + ("" if is_same else "; the losses or norms differ"),
    }


@catching
def describe_gpu() -> Result:
    query = "--query-gpu=name,driver_version,memory.total"
    return {"summary": run("nvidia-smi", query, "--format=csv,noheader", timeout=10).stdout.strip()}


@catching
def await_comparison(pending: "AsyncResult[Result]", deadline: float) -> Result:
    pending.wait(max(0, deadline - time.monotonic()))
    return pending.get() if pending.ready() else {"passed": False, "summary": "ran out of time"}


class Report:
    """A file that is whole at every moment, and lists every case from the start."""

    def __init__(self, path: Path, cases: list[dict[str, Any]], parts: list[str]) -> None:
        self.path = path
        self.start = time.monotonic()
        self.machine = "unknown"
        self.parts = {
            part: {case["name"]: NOT_RUN for case in cases if part in case["parts"]}
            for part in parts
        }
        self.write()

    def write(self) -> None:
        seconds = time.monotonic() - self.start
        report = {"machine": self.machine, "seconds": seconds, "parts": self.parts}
        draft = self.path.with_name(f"{self.path.name}.new")
        draft.write_text(json.dumps(report, indent=1) + "\n")
        draft.replace(self.path)

    def record(self, part: str, name: str, result: Result) -> None:
        self.parts[part][name] = result
        self.write()
        seconds = time.monotonic() - self.start
        verdict = "ok" if result["passed"] else "FAILED"
        print(f"{seconds:4.0f}s {part:9} {name:26} {verdict:6} {result['summary'][:160]}")

    def conclude(self) -> bool:
        verdicts = [case["passed"] for part in self.parts.values() for case in part.values()]
        print(f"{sum(verdicts)} of {len(verdicts)} passed; see {self.path}")
        return all(verdicts)


class Session:
    """Checks run side by side while PyTorch compiles. What is measured has the GPU to itself."""

    def __init__(
        self,
        cases: list[dict[str, Any]],
        device: str,
        args: argparse.Namespace,
        report: Report,
        stack: ExitStack,
    ) -> None:
        self.args = args
        self.device = device
        self.report = report
        self.logs: dict[str, list[dict[str, float]]] = {}
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.trainers = [Trainer.unpack(case, scratch) for case in cases]

        self.peers: dict[str, Peer] = {}
        for trainer in [] if args.no_peers else self.select("speed"):
            workload, dtype = trainer.workload, trainer.case["training"]["dtype"]
            if workload.name not in self.peers:
                peer = Peer(workload, self.device, dtype, args.steps, trainer.folder / "peer.log")
                stack.callback(peer.stop)
                self.peers[workload.name] = peer
        if self.select("parity") or self.select("ranks"):
            spawner = multiprocessing.get_context("spawn")
            self.pool = stack.enter_context(spawner.Pool(WORKERS, prepare_process))

    def select(self, part: str) -> list[Trainer]:
        if part not in self.args.parts:
            return []
        return [trainer for trainer in self.trainers if part in trainer.case["parts"]]

    def run_self_tests(self, workers: int, trainers: list[Trainer], _deadline: float) -> None:
        with ThreadPoolExecutor(workers) as pool:
            for trainer, result in zip(trainers, pool.map(self_test, trainers), strict=True):
                self.report.record("self-test", trainer.name, result)

    def run_comparisons(self, part: str, trainers: list[Trainer], deadline: float) -> None:
        pending = [self.pool.apply_async(compare_with_torch, [trainer]) for trainer in trainers]
        for trainer, comparison in zip(trainers, pending, strict=True):
            self.report.record(part, trainer.name, await_comparison(comparison, deadline))

    def run_profile_checks(self, trainers: list[Trainer], _deadline: float) -> None:
        for trainer in trainers:
            self.report.record("profile", trainer.name, check_profile(trainer))

    def await_peers(self, _trainers: list[Trainer], deadline: float) -> None:
        for peer in self.peers.values():
            peer.await_compilation(deadline)

    def time_peers(self, _trainers: list[Trainer], deadline: float) -> None:
        for workload, peer in self.peers.items():
            for name in Peer.TRAINERS:
                self.report.record("speed", f"{workload} {name}", peer.take_turn(name, deadline))
            peer.stop()

    @catching
    def time_oslo(self, trainer: Trainer) -> Result:
        log = self.logs[trainer.name] = trainer.train(WARM_UP_STEPS + self.args.steps)
        result = describe_speed(trainer.workload, [step["step_s"] for step in log])
        result["summary"] += f" ({1e3 * trainer.case['step_seconds']:.1f} predicted)"
        for name in Peer.TRAINERS:
            peer = self.report.parts["speed"].get(f"{trainer.workload.name} {name}")
            if peer and peer["passed"]:
                ratio = peer["seconds"] / result["seconds"]
                result["summary"] += f", {ratio:.2f}x {name}"
                result[f"speed_over_{name}"] = ratio
                if name == "torch.compile" and ratio < SPEED_AIM:
                    result["passed"] = False
                    result["summary"] += f" (the aim is {SPEED_AIM}x)"
        result["summary"] += f"; loss {log[0]['loss']:.2f} to {log[-1]['loss']:.2f}"
        return result | {"layout": trainer.case["layout"], "losses": [s["loss"] for s in log]}

    @catching
    def profile(self, trainer: Trainer) -> Result:
        trainer.train(PROFILED_STEPS, "--profile")
        kernels = [
            {
                "name": row["name"],
                "ms_per_step": 1e3 * row["seconds"],
                "calls_per_step": row["calls"],
            }
            for row in trainer.read("run.json")["profile"]["ranks"][0]["work"]
            if row["kind"] in ("kernel", "wait")
        ]
        summary = f"{sum(row['ms_per_step'] for row in kernels):.1f} ms on the GPU"
        return {"passed": bool(kernels), "summary": summary, "kernels": kernels}

    def run_speed(self, trainers: list[Trainer], _deadline: float) -> None:
        for trainer in trainers:
            self.report.record("speed", trainer.name, self.time_oslo(trainer))

    def run_profiles(self, trainers: list[Trainer], _deadline: float) -> None:
        for trainer in trainers:
            if trainer.name in self.logs:
                profile = self.profile(trainer)
                self.report.record("speed", f"{trainer.name} profile", profile)
                for row in profile.get("kernels", [])[: self.args.kernels]:
                    print("{ms_per_step:22.2f} ms {calls_per_step:4.0f}x {name}".format(**row))

    @catching
    def measure_memory(self, trainer: Trainer) -> Result:
        log = self.logs.get(trainer.name) or trainer.train(steps=2)
        measured = max(step["peak_bytes"] for step in log)
        # The driver counts the whole GPU, which the ranks share.
        sharing = trainer.case["ranks"] if self.device == "cuda" else 1
        stage = trainer.case["stages"][0]
        planned, reserve = sharing * stage["peak_bytes"], sharing * stage["memory"]["reserve"]
        return {
            "passed": measured <= planned,
            "summary": f"{measured / 2**20:,.1f} MiB measured, {planned / 2**20:,.1f} planned, "
            f"of which {reserve / 2**20:,.0f} in reserve",
            "measured_bytes": measured,
            "planned_bytes": planned,
            "reserve_bytes": reserve,
        }

    def run_memory(self, trainers: list[Trainer], _deadline: float) -> None:
        for trainer in trainers:
            self.report.record("memory", trainer.name, self.measure_memory(trainer))

    def list_phases(self) -> list[tuple[int, Phase, list[Trainer]]]:
        """Each with its share of the time, the most valuable first.

        Only PyTorch's turn comes early, since it holds memory until then.
        """
        timed = self.select("speed")
        beside_peers = timed if self.peers else []
        profiled = timed if self.device == "cuda" and self.args.kernels else []
        # A timed trainer may take all of the GPU's memory.
        small = [t for t in self.select("self-test") if "speed" not in t.case["parts"]]
        large = [t for t in self.select("self-test") if "speed" in t.case["parts"]]
        phases: list[tuple[int, Phase, list[Trainer]]] = [
            (10, partial(self.run_self_tests, WORKERS), small),
            (20, partial(self.run_comparisons, "parity"), self.select("parity")),
            (14, partial(self.run_comparisons, "ranks"), self.select("ranks")),
            (10, self.await_peers, beside_peers),
            (13, self.time_peers, beside_peers),
            (11, self.run_speed, timed),
            (4, self.run_memory, self.select("memory")),
            (5, self.run_profiles, profiled),
            (3, self.run_profile_checks, self.select("profile")),
            (10, partial(self.run_self_tests, 1), large),
        ]
        return [phase for phase in phases if phase[2]]

    def run(self, seconds: float) -> None:
        """A phase may use what earlier ones have left, but no share of a later one."""
        phases = self.list_phases()
        total = sum(share for share, _, _ in phases)
        deadline = self.report.start
        for share, phase, trainers in phases:
            deadline += seconds * share / total
            phase([trainer.until(deadline) for trainer in trainers], deadline)


def stop_after(seconds: float, report: Report) -> None:
    """For what no deadline can end, such as a process that hangs in the GPU's driver."""

    def stop() -> None:
        print("stopped: the time is up")
        report.conclude()
        for child in multiprocessing.active_children():
            child.kill()
        os._exit(1)

    timer = threading.Timer(seconds, stop)
    timer.daemon = True
    timer.start()


def parse_arguments(packed: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", default=packed, help=f"default: {' '.join(packed)}")
    add("--out", type=Path, default=Path("gpu-pack.json"), help="default: gpu-pack.json")
    add("--only", default="", metavar="TEXT", help="run only cases with this in their name")
    add("--minutes", type=float, default=8, help="the time for all of it (default: 8)")
    add("--no-peers", action="store_true", help="time Oslo alone")
    add("--steps", type=int, default=6, help="timed steps (default: 6)")
    add(
        "--kernels", type=int, default=12, help="profile rows to print (default: 12; 0: no profile)"
    )
    args = parser.parse_args()
    for part in set(args.parts) - set(PARTS):
        parser.error(f"there is no part '{part}'; choose from {', '.join(PARTS)}")
    return args


def main() -> None:
    manifest = json.loads((PACK / MANIFEST).read_text())
    args = parse_arguments(manifest["parts"])
    os.environ["HF_HUB_OFFLINE"] = "1"
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    cases = [
        case
        for case in manifest["cases"]
        if args.only in case["name"] and set(case["parts"]) & set(args.parts)
    ]
    report = Report(args.out, cases, args.parts)
    seconds = 60 * args.minutes
    stop_after(HARD_STOP * seconds, report)
    report.machine = describe_gpu()["summary"] if manifest["device"] == "cuda" else "CPU ranks"
    print(report.machine)
    with ExitStack() as stack:
        Session(cases, manifest["device"], args, report, stack).run(LAST_DEADLINE * seconds)
    sys.exit(0 if report.conclude() else 1)


if __name__ == "__main__":
    main()
