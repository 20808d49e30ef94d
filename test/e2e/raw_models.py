"""Draws models as an importer writes them: full of reshapes, transposes and broadcasts."""

import math
import random
import string
from dataclasses import dataclass

LETTERS = string.ascii_lowercase
LARGEST = 4000


@dataclass
class Tensor:
    name: str
    shape: list[int]
    element: str = "f32"

    @property
    def type(self) -> str:
        return "tensor<" + "".join(f"{extent}x" for extent in self.shape) + f"{self.element}>"

    @property
    def term(self) -> str:
        return LETTERS[: len(self.shape)]


def replaced(shape: list[int], dim: int, *extents: int) -> list[int]:
    return [*shape[:dim], *extents, *shape[dim + 1 :]]


class RawModel:
    """Each step takes one tensor to the next, and may mix the samples with other dimensions."""

    def __init__(self, seed: int, batch: int, steps: int) -> None:
        self.draw = random.Random(seed)
        self.lines: list[str] = []
        self.input_shape = [batch, 6, 8]
        x = self.emit('oslo.input "x" : {result}', self.input_shape)
        moves = [self.reshape, self.reshape, self.transpose, self.transpose, self.broadcast,
                 self.scale, self.project, self.gram, self.center, self.reduce, self.chunk,
                 self.window, self.join, self.rows, self.gather, self.scatter]  # fmt: skip
        x = self.scale(x)
        for _ in range(steps):
            moved = self.draw.choice(moves)(x)
            if 12 <= math.prod(moved.shape) <= LARGEST and 1 <= len(moved.shape) <= 6:
                x = moved
        x = self.map("math.sin", self.scale(x))
        loss = self.op(f'oslo.mean "{x.term}->" {x.name}', [x], [])
        terms = self.copy(loss, "", "a", [batch])
        self.lines.append(f"oslo.loss {terms.name} : {terms.type}")

    def __str__(self) -> str:
        """Without the ops of moves that were drawn and not taken."""
        kept, used = [], set()
        for line in reversed(self.lines):
            words = set(line.translate(str.maketrans("(),[]", "     ")).split())
            if not line.startswith("%") or line.split()[0] in used:
                kept.append(line)
                used |= words
        return "oslo.model @raw version 1 {\n" + "\n".join(reversed(kept)) + "\n}\n"

    def emit(self, text: str, shape: list[int], element: str = "f32") -> Tensor:
        result = Tensor(f"%v{len(self.lines)}", shape, element)
        self.lines.append(f"{result.name} = " + text.replace("{result}", result.type))
        return result

    def op(
        self,
        text: str,
        inputs: list[Tensor],
        shape: list[int],
        element: str = "f32",
        body: str = "",
    ) -> Tensor:
        types = ", ".join(each.type for each in inputs)
        return self.emit(f"{text} : ({types}) -> {{result}} {body}", shape, element)

    def parameter(self, shape: list[int], mean: float = 0.0, deviation: float = 0.4) -> Tensor:
        text = f'oslo.parameter "w{len(self.lines)}" normal({mean:f}, {deviation:f}) : {{result}}'
        return self.emit(text, shape)

    def copy(self, x: Tensor, before: str, after: str, shape: list[int]) -> Tensor:
        body = f"{{ oslo.yield %e : {x.element} }}"
        return self.op(f'oslo.map "{before}->{after}" (%e = {x.name})', [x], shape, x.element, body)

    def map(self, function: str, *inputs: Tensor) -> Tensor:
        x = inputs[0]
        names = ", ".join(each.name for each in inputs)
        indices = ",".join([x.term] * len(inputs))
        return self.op(f'oslo.map "{indices}->{x.term}" {function}({names})', [*inputs], x.shape)

    def view(self, x: Tensor, shape: list[int]) -> Tensor:
        return self.op(f"oslo.reshape {x.name}", [x], shape, x.element)

    def dim(self, x: Tensor) -> int:
        return self.draw.randrange(len(x.shape))

    def reshape(self, x: Tensor) -> Tensor:
        first = self.dim(x)
        end = self.draw.randint(first + 1, len(x.shape))
        rest, extents = math.prod(x.shape[first:end]), []
        for _ in range(self.draw.randrange(3)):
            extents.append(self.draw.choice([n for n in range(1, 13) if rest % n == 0]))
            rest //= extents[-1]
        return self.view(x, [*x.shape[:first], *extents, rest, *x.shape[end:]])

    def transpose(self, x: Tensor) -> Tensor:
        order = self.draw.sample(range(len(x.shape)), len(x.shape))
        return self.copy(x, x.term, "".join(LETTERS[i] for i in order), [x.shape[i] for i in order])

    def broadcast(self, x: Tensor) -> Tensor:
        at = self.draw.randint(0, len(x.shape))
        shape = [*x.shape[:at], self.draw.randint(1, 3), *x.shape[at:]]
        return self.copy(x, x.term, x.term[:at] + "n" + x.term[at:], shape)

    def scale(self, x: Tensor) -> Tensor:
        dims = [dim for dim in range(len(x.shape)) if self.draw.random() < 0.5]
        weight = self.parameter([x.shape[dim] for dim in dims], mean=1.0)
        spread = self.copy(weight, "".join(LETTERS[dim] for dim in dims), x.term, x.shape)
        return self.map("math.tanh", self.map("arith.mulf", x, spread))

    def project(self, x: Tensor) -> Tensor:
        dim, width = self.dim(x), self.draw.choice([1, 4, 6])
        weight = self.parameter([width, x.shape[dim]], deviation=x.shape[dim] ** -0.5)
        indices = f"{x.term},n{x.term[dim]}->{x.term.replace(x.term[dim], 'n')}"
        text = f'oslo.contract "{indices}" {x.name}, {weight.name}'
        return self.op(text, [x, weight], replaced(x.shape, dim, width))

    def gram(self, x: Tensor) -> Tensor:
        if len(x.shape) < 2:
            return x
        other = self.scale(x)
        outer, row, inner = x.term[:-2], x.term[-2], x.term[-1]
        text = f'oslo.contract "{x.term},{outer}n{inner}->{outer}{row}n" {x.name}, {other.name}'
        return self.map("math.sin", self.op(text, [x, other], [*x.shape[:-1], x.shape[-2]]))

    def reduce(self, x: Tensor, dim: int | None = None) -> Tensor:
        dim = self.dim(x) if dim is None else dim
        kind = self.draw.choice(["oslo.mean", "oslo.reduce sum"])
        text = f'{kind} "{x.term}->{x.term.replace(x.term[dim], "")}" {x.name}'
        return self.map("math.sin", self.op(text, [x], replaced(x.shape, dim)))

    def center(self, x: Tensor) -> Tensor:
        dim = self.dim(x)
        level = self.copy(self.reduce(x, dim), x.term.replace(x.term[dim], ""), x.term, x.shape)
        return self.map("arith.addf", x, level)

    def slice(self, x: Tensor, dim: int, start: int, extent: int) -> Tensor:
        text = f"oslo.slice {x.name} dim {dim} from {start}"
        return self.op(text, [x], replaced(x.shape, dim, extent))

    def chunk(self, x: Tensor) -> Tensor:
        dim = self.dim(x)
        if half := x.shape[dim] // 2:
            return self.map("arith.addf", *(self.slice(x, dim, at, half) for at in (0, half)))
        return x

    def window(self, x: Tensor) -> Tensor:
        dim = self.dim(x)
        extent = self.draw.randint(1, x.shape[dim])
        part = self.slice(x, dim, self.draw.randint(0, x.shape[dim] - extent), extent)
        text = f"oslo.pad {part.name} dim {dim} at {self.draw.randint(0, 2)}"
        return self.op(text, [part], replaced(x.shape, dim, extent + 2))

    def join(self, x: Tensor) -> Tensor:
        dim = self.dim(x)
        token = self.parameter(x.shape[-1:] if dim < len(x.shape) - 1 else [1])
        parts = [x, self.copy(token, x.term[-1], x.term, replaced(x.shape, dim, 1))]
        self.draw.shuffle(parts)
        text = f"oslo.concat {parts[0].name}, {parts[1].name} dim {dim}"
        return self.op(text, parts, replaced(x.shape, dim, x.shape[dim] + 1))

    def rows(self, x: Tensor) -> Tensor:
        if self.draw.random() < 0.5:
            return self.map("arith.addf", x, self.op(f"oslo.softmax {x.name}", [x], x.shape))
        weight = self.parameter(x.shape[-1:], mean=1.0)
        return self.op(
            f"oslo.norm rms {x.name} scale {weight.name} epsilon 0.5", [x, weight], x.shape
        )

    def positions(self, shape: list[int], limit: int) -> Tensor:
        """They vary along some of their dimensions, and may be just 0, 1, 2 and so on."""
        dims = [dim for dim in range(len(shape)) if self.draw.random() < 0.6] or [len(shape) - 1]
        count = math.prod(shape[dim] for dim in dims)
        numbers = [self.draw.randrange(limit) for _ in range(count)]
        if count == limit and self.draw.random() < 0.7:
            flat = self.emit("oslo.iota : {result}", [count], "i32")
        else:
            flat = self.emit(f"oslo.constant dense<{numbers}> : {{result}}", [count], "i32")
        given = self.view(flat, [shape[dim] for dim in dims])
        return self.copy(given, "".join(LETTERS[dim] for dim in dims), LETTERS[: len(shape)], shape)

    def gather(self, x: Tensor) -> Tensor:
        dim = self.dim(x)
        batch = self.draw.randint(0, dim)
        own = self.draw.choice([[x.shape[dim]], [2, 3]])
        at = self.positions([*x.shape[:batch], *own], x.shape[dim])
        text = f"oslo.gather {x.name}[{at.name}] dim {dim} batch {batch}"
        return self.op(text, [x, at], replaced(x.shape, dim, *own))

    def scatter(self, x: Tensor) -> Tensor:
        dim = self.dim(x)
        batch = self.draw.randint(0, dim)
        at = self.positions([*x.shape[:batch], x.shape[dim]], 4)
        text = f"oslo.scatter_add {x.name} at {at.name} dim {dim} batch {batch}"
        return self.map("math.sin", self.op(text, [x, at], replaced(x.shape, dim, 4)))
