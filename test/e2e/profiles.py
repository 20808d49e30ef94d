"""Reads a measured trace, and checks what a viewer of Chrome's format relies on."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from product import read_json


@dataclass(frozen=True)
class Slice:
    name: str
    kind: str
    start: int
    """In nanoseconds."""
    end: int
    args: dict[str, Any]


def assert_nested(slices: list[Slice]) -> None:
    around: list[Slice] = []
    for piece in slices:
        while around and around[-1].end <= piece.start:
            around.pop()
        assert 0 <= piece.start <= piece.end
        assert not around or around[-1].start <= piece.start <= piece.end <= around[-1].end, piece
        around.append(piece)


def read_trace(path: str) -> dict[str, dict[str, list[Slice]]]:
    """By the names of process and thread."""
    events = read_json(path)["traceEvents"]
    processes = {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}
    threads = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    tracks: dict[str, dict[str, list[Slice]]] = {
        name: defaultdict(list) for name in processes.values()
    }
    for event in events:
        if event["ph"] == "X":
            start, length = round(1e3 * event["ts"]), round(1e3 * event["dur"])
            piece = Slice(event["name"], event["cat"], start, start + length, event.get("args", {}))
            tracks[processes[event["pid"]]][threads[event["tid"]]].append(piece)
    return tracks


def read_profile(out: str = "run") -> dict[str, dict[str, list[Slice]]]:
    ranks = read_trace(f"{out}/profile.json")
    for lanes in ranks.values():
        assert_nested(lanes["compute"])
        for lane in lanes.keys() - {"compute"}:
            assert all(a.end <= b.start for a, b in pairwise(lanes[lane])), lane
    return ranks
