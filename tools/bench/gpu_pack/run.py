#!/usr/bin/env python3
"""Check and time the planned binaries of this folder, and write the results as JSON."""

import argparse
import json
import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from parity import compare_with_torch, prepare_process
from peers import Peer, describe_speed
from trainers import MANIFEST, PACK, PARTS, Result, Trainer, catching, parse_profile
from workloads import WARM_UP_STEPS, run

WORKERS = max(1, len(os.sched_getaffinity(0)) // 3)
PROFILED_STEPS = 4


@catching
def self_test(trainer: Trainer) -> Result:
    output = trainer.run("self-test")
    return {"passed": True, "summary": output.strip().splitlines()[-1]}


@catching
def describe_gpu() -> Result:
    query = "--query-gpu=name,driver_version,memory.total"
    return {"summary": run("nvidia-smi", query, "--format=csv,noheader").stdout.strip()}


class Session:
    """Checks run side by side while PyTorch compiles. What is measured has the GPU to itself."""

    def __init__(self, manifest: dict[str, Any], args: argparse.Namespace, stack: ExitStack):
        self.args = args
        self.device = manifest["device"]
        self.start = time.monotonic()
        self.machine = describe_gpu()["summary"] if self.device == "cuda" else "CPU ranks"
        self.results: dict[str, dict[str, Result]] = {part: {} for part in args.parts}
        self.logs: dict[str, list[dict[str, float]]] = {}
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.trainers = [
            Trainer.unpack(case, scratch)
            for case in manifest["cases"]
            if args.only in case["name"] and set(case["parts"]) & set(args.parts)
        ]

        self.peers: dict[str, Peer] = {}
        for trainer in [] if args.no_peers else self.select("speed"):
            workload, dtype = trainer.workload, trainer.case["training"]["dtype"]
            if workload.name not in self.peers:
                peer = Peer(workload, self.device, dtype, args.steps, trainer.folder / "peer.log")
                stack.callback(peer.stop)
                self.peers[workload.name] = peer
        self.pool = ProcessPoolExecutor(WORKERS, multiprocessing.get_context("spawn"))
        stack.callback(self.pool.shutdown, cancel_futures=True)
        if self.select("parity") or self.select("ranks"):
            for _ in range(WORKERS):
                self.pool.submit(prepare_process)

    def select(self, part: str) -> list[Trainer]:
        if part not in self.args.parts:
            return []
        return [trainer for trainer in self.trainers if part in trainer.case["parts"]]

    def record(self, part: str, name: str, result: Result) -> None:
        self.results[part][name] = result
        seconds = time.monotonic() - self.start
        report = {"machine": self.machine, "seconds": seconds, "parts": self.results}
        self.args.out.write_text(json.dumps(report, indent=1) + "\n")
        verdict = "ok" if result["passed"] else "FAILED"
        print(f"{seconds:4.0f}s {part:9} {name:24} {verdict:6} {result['summary'][:160]}")

    def run_self_tests(self, large: bool) -> None:
        """A timed trainer is large: it may take all of the GPU's memory."""
        trainers = [t for t in self.select("self-test") if ("speed" in t.case["parts"]) == large]
        with ThreadPoolExecutor(1 if large else WORKERS) as pool:
            for trainer, result in zip(trainers, pool.map(self_test, trainers), strict=True):
                self.record("self-test", trainer.name, result)

    def run_comparisons(self) -> None:
        futures = [
            (part, trainer.name, self.pool.submit(compare_with_torch, trainer))
            for part in ("parity", "ranks")
            for trainer in self.select(part)
        ]
        for part, name, future in futures:
            self.record(part, name, catching(future.result)())
        self.pool.shutdown()

    def time_peers(self) -> None:
        for peer in self.peers.values():
            peer.await_compilation()
        for workload, peer in self.peers.items():
            for trainer in Peer.TRAINERS:
                self.record("speed", f"{workload} {trainer}", peer.time(trainer))
            peer.stop()

    @catching
    def time_oslo(self, trainer: Trainer) -> Result:
        log = self.logs[trainer.name] = trainer.train(WARM_UP_STEPS + self.args.steps)[0]
        result = describe_speed(trainer.workload, [step["step_s"] for step in log])
        result["summary"] += f" ({1e3 * trainer.case['step_seconds']:.1f} predicted)"
        for name in Peer.TRAINERS:
            peer = self.results["speed"].get(f"{trainer.workload.name} {name}")
            if peer and peer["passed"]:
                ratio = result["tokens_per_second"] / peer["tokens_per_second"]
                result["summary"] += f", {ratio:.2f}x {name}"
        result["summary"] += f"; loss {log[0]['loss']:.2f} to {log[-1]['loss']:.2f}"
        return result | {"layout": trainer.case["layout"], "losses": [s["loss"] for s in log]}

    @catching
    def profile(self, trainer: Trainer) -> Result:
        _, output = trainer.train(PROFILED_STEPS, OSLO_PROFILE="1")
        # Nearly all uploads are those of the weights, before the first step.
        kernels = [row for row in parse_profile(output, PROFILED_STEPS) if row["name"] != "upload"]
        summary = f"{sum(row['ms_per_step'] for row in kernels):.1f} ms on the GPU"
        return {"passed": bool(kernels), "summary": summary, "kernels": kernels}

    def run_speed(self) -> None:
        self.time_peers()
        for trainer in self.select("speed"):
            result = self.time_oslo(trainer)
            self.record("speed", trainer.name, result)
            if result["passed"] and self.device == "cuda" and self.args.kernels:
                profile = self.profile(trainer)
                self.record("speed", f"{trainer.name} profile", profile)
                for row in profile.get("kernels", [])[: self.args.kernels]:
                    print("{ms_per_step:22.2f} ms {calls_per_step:4.0f}x {name}".format(**row))

    @catching
    def measure_memory(self, trainer: Trainer) -> Result:
        log = self.logs.get(trainer.name) or trainer.train(steps=2)[0]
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

    def run(self) -> bool:
        print(self.machine)
        self.run_self_tests(large=False)
        self.run_comparisons()
        self.run_speed()
        self.run_self_tests(large=True)
        for trainer in self.select("memory"):
            self.record("memory", trainer.name, self.measure_memory(trainer))
        verdicts = [case["passed"] for part in self.results.values() for case in part.values()]
        print(f"{sum(verdicts)} of {len(verdicts)} passed; see {self.args.out}")
        return all(verdicts)


def parse_arguments(packed: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", default=packed, help=f"default: {' '.join(packed)}")
    add("--out", type=Path, default=Path("gpu-pack.json"), help="default: gpu-pack.json")
    add("--only", default="", metavar="TEXT", help="run only cases with this in their name")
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
    with ExitStack() as stack:
        passed = Session(manifest, args, stack).run()
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
