"""Makes small random changes to the text of an allocated program."""

import random
import re
from collections.abc import Callable
from dataclasses import dataclass

ALIGNMENT = 256
SCOPE = re.compile(r" {4}exec\.(routine|stage) ")
EVENT = re.compile(r"( *)(%\w+ = )?(.*?)( -> !exec\.event)?")
BUFFERS = re.compile(r"(%\w+) to (%\w+)")
AXES = re.compile(r"over <\{(.*?)\}>")
SOURCES = re.compile(r"from \[(.*?)\]")
OFFSET = re.compile(r"\b(?:at|frame) (\d+)")

Body = list[str]


def find(body: Body, pattern: str) -> list[int]:
    return [index for index, line in enumerate(body) if re.search(pattern, line)]


def search(pattern: re.Pattern[str], line: str) -> re.Match[str]:
    found = pattern.search(line)
    assert found, line
    return found


def delay_await(body: Body, at: int, draw: random.Random) -> None:
    body.insert(at + draw.choice([1, 2, 3, 5, 8, len(body)]), body.pop(at))


def start_early(body: Body, at: int, draw: random.Random) -> None:
    first = len(find(body, r"exec\.(alloc|view) "))
    body.insert(max(first, at - draw.choice([1, 2, 3, 5])), body.pop(at))


def swap_with_next(body: Body, at: int, _draw: random.Random) -> None:
    """Each event stays in its place, with the other's work."""
    places = [index for index in find(body, r"exec\.(collective|transfer) ") if index >= at][:2]
    parts = [EVENT.fullmatch(body[index]) for index in places]
    for index, own, other in zip(places, parts, reversed(parts), strict=True):
        assert own
        assert other
        body[index] = f"{own[1]}{own[2] or ''}{other[3]}{own[4] or ''}"


def shift_offset(body: Body, at: int, draw: random.Random) -> None:
    start, end = search(OFFSET, body[at]).span(1)
    offset = int(body[at][start:end]) + ALIGNMENT * draw.choice([-16, -4, -1, 1, 4, 16])
    body[at] = f"{body[at][:start]}{abs(offset)}{body[at][end:]}"


def remove_with_await(body: Body, at: int) -> None:
    event = body.pop(at).split()[0]
    body[:] = [line for line in body if line.split() != ["exec.await", event]]


def drop_collective(body: Body, at: int, _draw: random.Random) -> None:
    """What read its result then reads its source, if that has the same size."""
    source, result = search(BUFFERS, body[at]).groups()
    keeps_size = "reduce_scatter" not in body[at]
    remove_with_await(body, at)
    if keeps_size and source != result:
        old, new = (result, source) if find(body, f"{result} = exec.alloc") else (source, result)
        body[:] = [
            re.sub(rf"{old}\b", new, line) for line in body if line.split()[:2] != [old, "="]
        ]


def double_reduction(body: Body, at: int, _draw: random.Random) -> None:
    parts = EVENT.fullmatch(body[at])
    assert parts
    ends = find(body, rf"exec\.await {parts[2].split()[0]}$")[0] if parts[2] else at
    body.insert(ends + 1, parts[1] + BUFFERS.sub(r"\2 to \2", parts[3]))


def change_axes(body: Body, at: int, draw: random.Random) -> None:
    """Leaves out one of dp and tp, or takes the other in its place."""
    axes = set(search(AXES, body[at])[1].split(", "))
    inner = sorted(axes - {"pp"})
    if len(axes) > 1 and draw.random() < 0.5:
        axes.remove(draw.choice(inner))
    elif len(inner) == 1:
        axes ^= {"dp", "tp"}
    body[at] = AXES.sub(f"over <{{{', '.join(sorted(axes))}}}>", body[at])


def skip_an_axis(body: Body, at: int, draw: random.Random) -> None:
    axes = search(AXES, body[at])[1].split(", ")
    axes.remove(draw.choice([axis for axis in axes if axis != "pp"]))
    body[at] = AXES.sub(f"over <{{{', '.join(axes)}}}>", body[at])


def misdirect(body: Body, at: int, draw: random.Random) -> None:
    """Each rank gets what another was to."""
    sources = search(SOURCES, body[at])[1].split(", ")
    turn = draw.randrange(1, len(sources))
    body[at] = SOURCES.sub(f"from [{', '.join(sources[turn:] + sources[:turn])}]", body[at])


def reverse(body: Body, at: int, _draw: random.Random) -> None:
    sources = [int(source) for source in search(SOURCES, body[at])[1].split(", ")]
    body[at] = SOURCES.sub(f"from {[sources.index(rank) for rank in sorted(sources)]}", body[at])


def trade_with_replicas(body: Body, at: int, _draw: random.Random) -> None:
    """The mesh must have as many ranks along dp."""
    body[at] = AXES.sub("over <{dp}>", body[at])


def drop(body: Body, at: int, _draw: random.Random) -> None:
    del body[at]


def repeat(body: Body, at: int, _draw: random.Random) -> None:
    body.insert(at, body[at])


@dataclass(frozen=True)
class Mutation:
    sites: str
    apply: Callable[[Body, int, random.Random], None]
    # Whether offsets are then given anew, so that an overlap does not hide the change.
    reallocates: bool = True


MUTATIONS = {
    "drop an await": Mutation(r"exec\.await", drop),
    "delay an await": Mutation(r"exec\.await", delay_await),
    "delay an await, at the same offsets": Mutation(r"exec\.await", delay_await, False),
    "start a copy or a message early": Mutation(r"= exec\.(copy|collective|transfer)", start_early),
    "swap two collectives": Mutation(r"exec\.(collective|transfer) ", swap_with_next),
    "shift an offset": Mutation(r"exec\.(alloc|call) ", shift_offset, False),
    "drop a reduction": Mutation(r"all_reduce|reduce_scatter", drop_collective),
    "double a reduction": Mutation(r"all_reduce", double_reduction),
    "change a reduction's axes": Mutation(r"all_reduce.*[dt]p\}", change_axes),
}

# What the checker refuses wherever it is done, on the programs of test_mutants.py.
EXCHANGE_MUTATIONS = {
    "drop a permute": Mutation(r"permute (?!.*oslo\.halo)", drop_collective),
    "misdirect a permute": Mutation(r"permute (?!.*oslo\.halo)", misdirect),
    "take a halo from the other side": Mutation(r"permute .*oslo\.halo", reverse),
    "drop an all-to-all": Mutation(r"all_to_all", drop_collective),
    "misdirect an all-to-all": Mutation(r"all_to_all", trade_with_replicas),
    "drop a panel's product": Mutation(r"exec\.matmul .* accumulate", drop),
    "repeat a panel's product": Mutation(r"exec\.matmul .* accumulate", repeat),
    "sum gradients over one axis less": Mutation(r"all_reduce.*<\{\w+, .* by \d\d", skip_an_axis),
}


class Program:
    """The lines of a program, with each body's allocs and views moved to its start."""

    def __init__(self, text: str) -> None:
        self.parts: list[Body] = [[]]
        for line in text.splitlines():
            is_in_body = len(self.parts) % 2 == 0
            if is_in_body and line == "    }":
                self.parts.append([])
            self.parts[-2 if line.startswith("    ^") and is_in_body else -1].append(line)
            if SCOPE.match(line):
                self.parts.append([])
        for body in self.parts[1::2]:
            body.sort(key=lambda line: not re.search(r"exec\.(alloc|view) ", line))

    def mutate(self, mutation: Mutation, draw: random.Random) -> str | None:
        """None if the draw changes nothing."""
        sites = [
            (part, at)
            for part in range(1, len(self.parts), 2)
            for at in find(self.parts[part], mutation.sites)
        ]
        if not sites:
            return None
        part, at = draw.choice(sites)
        parts = [list(lines) for lines in self.parts]
        mutation.apply(parts[part], at, draw)
        return None if parts == self.parts else "\n".join(map("\n".join, parts))
