"""One layer of attention with any masks and bias, in model IR and in PyTorch."""

import math
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from product import assert_pins_hold, cluster_flags, read_log, run

Tensors = dict[str, Tensor]

WIDTH = 16
# A gradient is read off one step of SGD. A large step keeps the weight's rounding out of it.
RATE = 1024.0
FIT_FLAGS = (
    f"--weights weights --data data.safetensors --no-shuffle --steps 1 --lr {RATE}"
    " --weight-decay 0 --clip 0"
)
# Relative, of the loss and of each parameter's gradient.
TOLERANCES = {"f32": 2e-5, "bf16": 3e-2}
SUNKEN_SCORE = -120


@dataclass(frozen=True)
class Layer:
    batch: int = 3
    length: int = 70
    sources: int = 0
    """If above 0, the length of a second sequence, which gives the keys and values."""
    heads: int = 2
    group: int = 2
    depth: int = 16
    dtype: str = "f32"
    causal: bool = False
    window: int = 0
    masked: bool = False
    """Rows are padded, and their masked keys and values are NaN."""
    packed: bool = False
    bias: str = ""
    """Its indices. It is an input if it has samples, and else trained."""
    alibi: bool = False
    sunken: bool = False
    """All scores lie near SUNKEN_SCORE, where their exponentials underflow."""

    @property
    def scale(self) -> float:
        return float(self.depth**-0.5)

    @property
    def sinker(self) -> int:
        """The first element of every query, and minus that of every key."""
        return round(math.sqrt(-SUNKEN_SCORE / self.scale))

    def shape(self, indices: str) -> list[int]:
        extents = {"b": self.batch, "h": self.heads, "g": self.group, "e": self.depth, "d": WIDTH}
        extents["k"] = self.sources or self.length
        return [extents.get(index, self.length) for index in indices]

    def draw(self) -> tuple[Tensors, Tensors]:
        """Weights and one batch."""
        torch.manual_seed(0)
        terms = {"query": "dhge", "key": "dhe", "value": "dhe", "out": "hged"}
        weights = {name: WIDTH**-0.5 * torch.randn(self.shape(terms[name])) for name in terms}
        data = {name: torch.randn(self.shape("bsd")) for name in ("x", "target")}
        if self.sources:
            data["source"] = torch.randn(self.shape("bkd"))
        if self.bias:
            (data if "b" in self.bias else weights)["bias"] = torch.randn(self.shape(self.bias))
        if self.masked:
            [keys] = self.shape("k")
            mask = torch.arange(keys) < torch.randint(keys // 4, keys, (self.batch, 1))
            # The first sample is padded on the left.
            mask[0] = mask[0].flip(0)
            data["mask"] = mask.int()
        if self.packed:
            data["documents"] = (torch.rand(self.shape("bs")) < 4 / self.length).cumsum(1).int()
        return weights, data

    def loss(self, weights: Tensors, data: Tensors) -> Tensor:
        x, source = data["x"].double(), data.get("source", data["x"]).double()
        query = torch.einsum("bsd,dhge->bshge", x, weights["query"])
        key, value = (
            torch.einsum("bsd,dhe->bshe", source, weights[name]) for name in ("key", "value")
        )
        if self.sunken:
            first = torch.arange(self.depth) == 0
            query, key = query.masked_fill(first, self.sinker), key.masked_fill(first, -self.sinker)
        scores = self.scale * torch.einsum("bqhge,bkhe->bhgqk", query, key) + self.added(
            weights | data
        )
        seen = self.seen(data)
        shares = scores.masked_fill(~seen, -1e30).softmax(-1) * seen
        out = torch.einsum("bhgqk,bkhe,hged->bqd", shares, value, weights["out"])
        return (out - data["target"]).square().mean()

    def distance(self) -> Tensor:
        return torch.arange(self.length)[:, None] - torch.arange(*self.shape("k"))

    def added(self, tensors: Tensors) -> Tensor:
        if self.alibi:
            slopes = 2.0 ** -(torch.arange(self.heads) + 4)
            return -slopes[:, None, None, None] * self.distance()
        if not self.bias:
            return torch.zeros(())
        extents = zip("bhgqk", self.shape("bhgqk"), strict=True)
        return tensors["bias"].reshape([size if i in self.bias else 1 for i, size in extents])

    def seen(self, data: Tensors) -> Tensor:
        seen = (self.distance().abs() < (self.window or math.inf))[None]
        if self.causal:
            seen = seen & (self.distance() >= 0)
        if self.masked:
            seen = seen & (data["mask"] != 0)[:, None]
        if self.packed:
            seen = seen & (data["documents"][:, None] == data["documents"][:, :, None])
        return seen[:, None, None]


class Writer:
    """Writes a layer's model IR. A value is named by a word, and known by its indices."""

    def __init__(self, layer: Layer) -> None:
        self.layer = layer
        self.lines: list[str] = []
        self.indices: dict[str, str] = {}
        self.types: dict[str, str] = {}

    def declare(self, name: str, indices: str, element: str | None) -> str:
        extents = "".join(f"{extent}x" for extent in self.layer.shape(indices))
        self.indices[name] = indices
        self.types[name] = f"tensor<{extents}{element or self.layer.dtype}>"
        return self.types[name]

    def source(self, op: str, name: str, indices: str, element: str | None = None) -> str:
        words = {"input": f' "{name}"', "parameter": f' "{name}" normal(0.0, 1.0)', "iota": ""}
        self.lines.append(
            f"%{name} = oslo.{op}{words[op]} : {self.declare(name, indices, element)}"
        )
        return name

    def apply(self, op: str, operands: list[str], indices: str, element: str | None) -> list[str]:
        """Gives the result's name, the start of its line, and the signature."""
        name = f"v{len(self.lines)}"
        terms = ",".join(self.indices[operand] for operand in operands)
        types = ", ".join(self.types[operand] for operand in operands)
        result = self.declare(name, indices, element)
        return [name, f'%{name} = oslo.{op} "{terms}->{indices}"', f": ({types}) -> {result}"]

    def contract(self, left: str, right: str, indices: str) -> str:
        name, start, signature = self.apply("contract", [left, right], indices, None)
        self.lines.append(f"{start} %{left}, %{right} {signature}")
        return name

    def map(self, operands: list[str], indices: str, body: str, element: str | None = None) -> str:
        """The body reads %a and %b, and yields its last value."""
        name, start, signature = self.apply("map", operands, indices, element)
        arguments = ", ".join(f"%{a} = %{value}" for a, value in zip("ab", operands, strict=False))
        steps = body.split("; ") if body else []
        last = steps[-1].split()[0] if steps else "%a"
        self.lines += [
            f"{start} ({arguments}) {signature} {{",
            *steps,
            f"oslo.yield {last} : f32}}",
        ]
        return name

    def fill(self, value: str, unless: str, constant: str) -> str:
        body = (
            f"%zero = arith.constant 0 : i32; %fill = arith.constant {constant} : f32"
            "; %fills = arith.cmpi eq, %b, %zero : i32; %r = arith.select %fills, %fill, %a : f32"
        )
        return self.map([value, unless], self.indices[value], body)

    def alibi(self) -> str:
        """A softmax ignores what a whole row shares, so the key's position is enough."""
        body = (
            "%h = arith.sitofp %a : i32 to f32; %k = arith.sitofp %b : i32 to f32"
            "; %first = arith.constant -4.0 : f32; %power = arith.subf %first, %h : f32"
            "; %slope = math.exp2 %power : f32; %r = arith.mulf %slope, %k : f32"
        )
        positions = [self.source("iota", f"all_{index}", index, "i32") for index in "hk"]
        return self.map(positions, "hk", body, "f32")

    def attend(self, query: str, key: str, value: str) -> str:
        layer = self.layer
        optional = {}
        if layer.masked:
            mask = optional["mask"] = self.source("input", "mask", self.indices[key][:2], "i32")
            key, value = (self.fill(tensor, mask, "0x7FC00000") for tensor in (key, value))
        if layer.packed:
            optional["documents"] = self.source("input", "documents", "bs", "i32")
        if layer.alibi:
            optional["bias"] = self.alibi()
        elif "b" in layer.bias:
            optional["bias"] = self.source("input", "bias", layer.bias, "f32")
        elif layer.bias:
            optional["bias"] = self.source("parameter", "bias", layer.bias)
        words = [f"{word} %{operand}" for word, operand in optional.items()]
        if "bias" in optional:
            words.append(f'along "{self.indices[optional["bias"]]}"')
        types = ", ".join(self.types[name] for name in (query, key, value, *optional.values()))
        self.lines.append(
            f"%context, %sums = oslo.attention {'causal' * layer.causal} window {layer.window}"
            f" %{query}, %{key}, %{value} {' '.join(words)} scale {layer.scale} : ({types})"
            f" -> ({self.declare('context', 'bshge', None)}, {self.declare('sums', 'bshg', 'f32')})"
        )
        return "context"

    def write(self) -> str:
        x = self.map([self.source("input", "x", "bsd", "f32")], "bsd", "")
        source = x
        if self.layer.sources:
            source = self.map([self.source("input", "source", "bkd", "f32")], "bkd", "")
        query, key, value = (
            self.contract(
                of, self.source("parameter", name, f"d{rest}"), self.indices[of][:2] + rest
            )
            for of, name, rest in (
                (x, "query", "hge"),
                (source, "key", "he"),
                (source, "value", "he"),
            )
        )
        if self.layer.sunken:
            depths = self.source("iota", "all_e", "e", "i32")
            query = self.fill(query, depths, f"{self.layer.sinker}.0")
            key = self.fill(key, depths, f"-{self.layer.sinker}.0")
        context = self.attend(query, key, value)
        out = self.contract(context, self.source("parameter", "out", "hged"), "bsd")
        square = "%error = arith.subf %a, %b : f32; %r = arith.mulf %error, %error : f32"
        terms = self.map([out, self.source("input", "target", "bsd", "f32")], "bsd", square, "f32")
        loss = f"oslo.loss %{terms} : {self.types[terms]}"
        return "\n".join(["oslo.model @layer version 1 {", *self.lines, loss, "}"])


def save_inputs(layer: Layer) -> None:
    """Writes what FIT_FLAGS name."""
    weights, data = layer.draw()
    Path("weights").mkdir(exist_ok=True)
    save_file(weights, "weights/model.safetensors")
    save_file(data, "data.safetensors")


def read_gradients(out: str = "run") -> Tensors:
    before, after = (load_file(f"{folder}/model.safetensors") for folder in ("weights", out))
    return {name: (before[name].double() - after[name]) / RATE for name in before}


def errors_of_step(layer: Layer, out: str = "run") -> dict[str, tuple[float, float]]:
    """Gives each relative error of that run to PyTorch in f64, and its tolerance."""
    weights, data = layer.draw()
    leaves = {name: weight.double().requires_grad_() for name, weight in weights.items()}
    loss = layer.loss(leaves, data)
    gradients = dict(zip(leaves, torch.autograd.grad(loss, list(leaves.values())), strict=True))
    errors = {"loss": abs(read_log("loss", out)[0] / loss.item() - 1)}
    for name, found in read_gradients(out).items():
        wanted = gradients[name]
        errors[f"change of {name}"] = float((found - wanted).norm() / wanted.norm())
    return {name: (error, TOLERANCES[layer.dtype]) for name, error in errors.items()}


def assert_same_step(
    layer: Layer, layout: str, device: str = "local", out: str = "run", flags: str = ""
) -> None:
    """Leaves ./trainer."""
    Path("layer.mlir").write_text(Writer(layer).write())
    save_inputs(layer)
    run(f"oslo build layer.mlir --optimizer sgd {cluster_flags(layout, device)} {flags} -o trainer")
    run(f"./trainer fit {FIT_FLAGS} --out {out} --overwrite")
    assert_pins_hold(layout, out)
    for name, (error, tolerance) in errors_of_step(layer, out).items():
        assert error <= tolerance, name


EVERYTHING = Layer(causal=True, window=30, masked=True, packed=True, bias="hqk")
# cuDNN's backward pass once gave NaN for this.
SUNKEN = Layer(batch=2, length=192, group=1, depth=64, dtype="bf16", masked=True, sunken=True)
LAYERS = {
    "window": Layer(window=9),
    "documents": Layer(causal=True, packed=True),
    "alibi": Layer(causal=True, alibi=True),
    "given-bias": Layer(bias="bqk"),
    "key-bias": Layer(bias="hgk", masked=True),
    "everything": EVERYTHING,
}
