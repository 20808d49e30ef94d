"""The gradient of each op, and of each example model, equals that of PyTorch's autograd."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import NamedTuple

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn import functional

from product import ROOT, assert_pins_hold, cluster_flags, read_log, run

Tensors = dict[str, Tensor]

BATCH = 6
# A gradient is read off one step of SGD. A large step keeps the weight's rounding out of it.
RATE = 1024.0
# Relative, of a loss and of each parameter's gradient.
LOSS_TOLERANCE, GRADIENT_TOLERANCE = 2e-5, 2e-5


class Step(NamedTuple):
    loss: float
    gradients: Tensors


def step_with_oslo(
    model: Path,
    weights: Tensors,
    data: Tensors,
    layout: str = "1",
    device: str = "local",
    flags: str = "",
) -> Step:
    Path("weights").mkdir(exist_ok=True)
    save_file(weights, "weights/model.safetensors")
    save_file(data, "data.safetensors")
    out = f"run{len(list(Path().glob('run*')))}"
    run(
        f"oslo train {model} --weights weights --data data.safetensors --no-shuffle --steps 1"
        f" --optimizer sgd --lr {RATE} --weight-decay 0 --clip 0 {cluster_flags(layout, device)}"
        f" --out {out} {flags}"
    )
    assert_pins_hold(layout, out)
    trained = load_file(f"{out}/model.safetensors")
    gradients = {name: (weights[name].double() - trained[name]) / RATE for name in weights}
    return Step(read_log("loss", out)[0], gradients)


def step_with_torch(
    loss_of: Callable[[Tensors, Tensors], Tensor], weights: Tensors, data: Tensors
) -> Step:
    leaves = {name: weight.double().requires_grad_() for name, weight in weights.items()}
    loss = loss_of(leaves, data)
    gradients = torch.autograd.grad(loss, list(leaves.values()), materialize_grads=True)
    return Step(loss.item(), dict(zip(leaves, gradients, strict=True)))


def assert_same_gradients(found: Step, wanted: Step, prefix: str = "") -> None:
    names = [name for name in wanted.gradients if name.startswith(prefix)]
    assert names
    for name in names:
        error = (found.gradients[name] - wanted.gradients[name]).norm()
        assert error <= GRADIENT_TOLERANCE * wanted.gradients[name].norm(), name


# Ops


@dataclass(frozen=True)
class Operand:
    """An input, a parameter, or their product, which has both samples and a gradient."""

    sample: Tensor | None = None
    weight: Tensor | None = None


GENERATOR = torch.Generator().manual_seed(0)


def uniform(low: float, high: float, *shape: int) -> Tensor:
    return low + (high - low) * torch.rand(shape, generator=GENERATOR)


def activation(*shape: int, low: float = -2) -> Operand:
    return Operand(uniform(low, 2, BATCH, *shape), uniform(0.5, 1.5, *shape))


def weight(*shape: int) -> Operand:
    return Operand(weight=uniform(-1, 1, *shape))


def integers(low: int, high: int, *shape: int) -> Operand:
    return Operand(torch.randint(low, high, (BATCH, *shape), generator=GENERATOR).int())


@dataclass(frozen=True)
class Case:
    text: str
    """The op. $a, $b, ... are its operands, $types their types, and $result the first result's."""
    operands: list[Operand]
    function: Callable[..., Tensor]


def op(text: str, operands: list[Operand], function: Callable[..., Tensor]) -> Case:
    return Case(f"$out = oslo.{text} : ($types) -> $result", operands, function)


def scalar(name: str, function: Callable[..., Tensor], arity: int = 1, low: float = -2) -> Case:
    """19 elements are more than a vector, with some left over."""
    indices = ",".join(["bi"] * arity)
    names = ", ".join(["$a", "$b"][:arity])
    operands = [activation(19, low=low) for _ in range(arity)]
    return op(f'map "{indices}->bi" {name}({names})', operands, function)


def formula(body: str, function: Callable[..., Tensor]) -> Case:
    text = '$out = oslo.map "bi,bi->bi" (%x = $a, %y = $b) : ($types) -> $result'
    lines = body.replace("; ", "\n")
    return Case(
        f"{text} {{\n{lines}\noslo.yield %z : f32\n}}", [activation(19), activation(19)], function
    )


def contract(indices: str, lhs: Operand, rhs: Operand) -> Case:
    return op(f'contract "{indices}" $a, $b', [lhs, rhs], functools.partial(torch.einsum, indices))


def attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None, *, causal: bool) -> Tensor:
    grouped = q if q.dim() == 5 else q.unsqueeze(3)
    scores = 0.4 * torch.einsum("bqhge,bkhe->bhgqk", grouped, k)
    seen = torch.ones_like(scores, dtype=torch.bool)
    seen = seen.tril() if causal else seen
    seen = seen if mask is None else seen & (mask != 0)[:, None, None, None]
    shares = scores.masked_fill(~seen, -1e30).softmax(-1) * seen
    return torch.einsum("bhgqk,bkhe->bqhge", shares, v).reshape(q.shape)


def attention(*, causal: bool, masked: bool = False, keys: int = 5, group: int = 1) -> Case:
    rows = [5, 2] if group == 1 else [5, 2, group]
    operands = [activation(*rows, 8), activation(keys, 2, 8), activation(keys, 2, 8)]
    return Case(
        f"$out, ${{out}}_sums = oslo.attention {'causal' * causal} $a, $b, $c {'mask $d' * masked}"
        f" scale 0.4 : ($types) -> ($result, {type_of(torch.empty(BATCH, *rows))})",
        operands + [integers(0, 2, keys)] * masked,
        functools.partial(attend, causal=causal),
    )


def type_of(tensor: Tensor) -> str:
    element = "f32" if tensor.is_floating_point() else "i32"
    return f"tensor<{''.join(f'{extent}x' for extent in tensor.shape)}{element}>"


def one_hot(positions: Tensor, extent: int) -> Tensor:
    """All zeros for a position out of range."""
    return (positions[..., None] == torch.arange(extent)).double()


def over_positions(text: str, operand: Operand, function: Callable[..., Tensor]) -> Case:
    """$at is [3, 0, 1, 2, 3, 0], for ops that index the same way in every sample."""
    positions = """
        ${out}_iota = oslo.iota : tensor<6xi32>
        ${out}_at = oslo.map "i->i" (%i = ${out}_iota) : (tensor<6xi32>) -> tensor<6xi32> {
          %three = arith.constant 3 : i32
          %shifted = arith.addi %i, %three : i32
          %wrapped = arith.andi %shifted, %three : i32
          oslo.yield %wrapped : i32
        }
    """
    use = f"$out = oslo.{text.replace('$at', '${out}_at')} : ($types, tensor<6xi32>) -> $result"
    hot = one_hot((torch.arange(6) + 3) % 4, 4)
    return Case(positions + use, [operand], lambda a: function(a.double(), hot))


SQUARES = torch.arange(BATCH * 5.0).square().reshape(BATCH, 5) / 256

CASES = {
    "addf": scalar("arith.addf", torch.add, 2),
    "subf": scalar("arith.subf", torch.sub, 2),
    "negf": scalar("arith.negf", torch.neg),
    "mulf": scalar("arith.mulf", torch.mul, 2),
    "divf": scalar("arith.divf", torch.div, 2, low=0.5),
    "maximumf": scalar("arith.maximumf", torch.maximum, 2),
    "maxnumf": scalar("arith.maxnumf", torch.fmax, 2),
    "minimumf": scalar("arith.minimumf", torch.minimum, 2),
    "minnumf": scalar("arith.minnumf", torch.fmin, 2),
    "absf": scalar("math.absf", torch.abs),
    "exp": scalar("math.exp", torch.exp),
    "exp2": scalar("math.exp2", torch.exp2),
    "expm1": scalar("math.expm1", torch.expm1),
    "log": scalar("math.log", torch.log, low=0.1),
    "log2": scalar("math.log2", torch.log2, low=0.1),
    "log1p": scalar("math.log1p", torch.log1p, low=-0.5),
    "sqrt": scalar("math.sqrt", torch.sqrt, low=0.1),
    "rsqrt": scalar("math.rsqrt", torch.rsqrt, low=0.1),
    "tanh": scalar("math.tanh", torch.tanh),
    "erf": scalar("math.erf", torch.erf),
    "sin": scalar("math.sin", torch.sin),
    "cos": scalar("math.cos", torch.cos),
    "tan": formula(
        "%bounded = math.tanh %x : f32; %z = math.tan %bounded : f32", lambda x, y: x.tanh().tan()
    ),
    "atan": scalar("math.atan", torch.atan),
    "atan2": scalar("math.atan2", torch.atan2, 2),
    "copysign": scalar("math.copysign", torch.copysign, 2),
    "trunc": scalar("math.trunc", torch.trunc),
    "round": scalar("math.round", torch.round),
    "roundeven": scalar("math.roundeven", torch.round),
    "powf": scalar("math.powf", torch.pow, 2, low=0.1),
    "floor": scalar("math.floor", torch.floor),
    "ceil": scalar("math.ceil", torch.ceil),
    "select": formula(
        "%less = arith.cmpf olt, %x, %y : f32; %product = arith.mulf %x, %y : f32"
        "; %z = arith.select %less, %product, %x : f32",
        lambda x, y: torch.where(x < y, x * y, x),
    ),
    "overflowing_sigmoid": formula(
        "%one = arith.constant 1.0 : f32; %steep = arith.constant -60.0 : f32"
        "; %power = arith.mulf %x, %steep : f32; %e = math.exp %power : f32"
        "; %sum = arith.addf %e, %one : f32; %z = arith.divf %y, %sum : f32",
        lambda x, y: y * torch.sigmoid(60 * x),
    ),
    "map_broadcast": op(
        'map "bij,i->bij" arith.mulf($a, $b)',
        [activation(4, 10), weight(4)],
        lambda a, b: a * b[:, None],
    ),
    "map_transpose": op(
        'map "bij,ji->bji" arith.mulf($a, $b)',
        [activation(4, 10), weight(10, 4)],
        lambda a, b: a.mT * b,
    ),
    "map_outer": op(
        'map "bi,bj->bij" arith.mulf($a, $b)',
        [activation(4), activation(10)],
        lambda a, b: a[:, :, None] * b[:, None],
    ),
    "map_same_operand_twice": Case(
        '$out = oslo.map "bij,bji->bij" arith.mulf($a, $a) : ($types, $types) -> $result',
        [activation(4, 4)],
        lambda a: a * a.mT,
    ),
    "contract": contract("bsd,df->bsf", activation(3, 10), weight(10, 12)),
    "contract_transposed": contract("bsd,fd->bfs", activation(3, 10), weight(12, 10)),
    "contract_batched": contract("bqhe,bkhe->bhqk", activation(3, 2, 4), activation(5, 2, 4)),
    "contract_two_indices": contract("bij,jfi->bf", activation(3, 4), weight(4, 6, 3)),
    "contract_to_a_vector": contract("bd,d->b", activation(10), weight(10)),
    "reduce_sum": op('reduce sum "bijk->bj" $a', [activation(3, 4, 5)], lambda a: a.sum((1, 3))),
    "reduce_max": op('reduce max "bij->bi" $a', [activation(4, 19)], lambda a: a.amax(2)),
    "reduce_max_of_columns": op('reduce max "bij->bj" $a', [activation(4, 9)], lambda a: a.amax(1)),
    "reshape": op("reshape $a", [activation(4, 6)], lambda a: a.reshape(BATCH, 3, 8)),
    "slice": op("slice $a dim 1 from 2", [activation(7, 4)], lambda a: a[:, 2:5]),
    "pad": op(
        "pad $a dim 2 at 2 fill 3",
        [activation(4, 5)],
        lambda a: functional.pad(a, (2, 4), value=3),
    ),
    "concat": op(
        "concat $a, $b, $c dim 2",
        [activation(2, 3), activation(2, 9), activation(2, 1)],
        lambda *parts: torch.cat(parts, 2),
    ),
    "gather": op(
        "gather $a[$b] dim 0",
        [weight(7, 10), integers(-1, 8, 5)],
        lambda table, at: one_hot(at, 7) @ table.double(),
    ),
    "gather_frozen": op(
        "gather $a[$b] dim 0 frozen 2",
        [weight(4, 10), integers(0, 4, 5)],
        lambda table, at: functional.embedding(at, table, padding_idx=2),
    ),
    "gather_in_samples": over_positions(
        "gather $a[$at] dim 1", activation(4, 5), lambda a, hot: hot @ a
    ),
    "scatter_add": over_positions(
        "scatter_add $a at $at dim 1", activation(6, 5), lambda a, hot: hot.T @ a
    ),
    "gather_batched": op(
        "gather $a[$b] dim 1 batch 1",
        [activation(7, 10), integers(-1, 8, 5)],
        lambda a, at: one_hot(at, 7) @ a.double(),
    ),
    "scatter_add_batched": op(
        "scatter_add $a at $b dim 1 batch 1",
        [activation(5, 10), integers(-1, 8, 5)],
        lambda a, at: one_hot(at, 7).mT @ a.double(),
    ),
    "scatter_max": op(
        "scatter_max $a at $b dim 1 batch 1 into $c",
        [activation(9, 10), integers(0, 4, 9), activation(5, 10)],
        lambda a, at, c: c.scatter_reduce(1, at.long()[..., None].expand_as(a), a, "amax"),
    ),
    "constant": Case(
        f"${{out}}_data = oslo.constant dense<{SQUARES.tolist()}> : {type_of(SQUARES)}\n"
        '$out = oslo.map "bi,bi->bi" arith.mulf($a, ${out}_data) : ($types, $types) -> $result',
        [activation(5)],
        lambda a: a * SQUARES,
    ),
    "cumsum": op("cumsum $a dim 1", [activation(19, 3)], lambda a: a.cumsum(1)),
    "cumsum_reversed": op(
        "cumsum reverse $a dim 1", [activation(19)], lambda a: a.flip(1).cumsum(1).flip(1)
    ),
    "stop_gradient": op("stop_gradient $a", [activation(5)], torch.detach),
    "layer_norm": op(
        "norm layer $a scale $b bias $c epsilon 0.01",
        [activation(4, 19), weight(19), weight(19)],
        lambda a, scale, bias: functional.layer_norm(a, [19], scale, bias, 0.01),
    ),
    "rms_norm": op(
        "norm rms $a scale $b epsilon 0.01",
        [activation(4, 19), weight(19)],
        lambda a, scale: functional.rms_norm(a, [19], scale, 0.01),
    ),
    "softmax": op("softmax $a", [activation(4, 19)], lambda a: a.softmax(-1)),
    "cross_entropy": op(
        "cross_entropy $a, $b",
        [activation(4, 5), integers(-1, 5, 4)],
        lambda a, at: functional.cross_entropy(a.mT, at.long(), ignore_index=-1, reduction="none"),
    ),
    "attention": attention(causal=False, keys=7),
    "attention_causal": attention(causal=True),
    "attention_masked": attention(causal=True, masked=True),
    "attention_grouped": attention(causal=True, group=3),
}


class OpsModel:
    """A model whose loss sums the result of each case, times random numbers."""

    def __init__(self, cases: dict[str, Case]) -> None:
        self.cases = cases
        self.weights: Tensors = {}
        self.data: Tensors = {}
        self.lines: list[str] = []
        terms = [self.add_case(name, case) for name, case in cases.items()]
        term = f"tensor<{BATCH}xf32>"
        total = terms[0]
        for other in terms[1:]:
            self.lines.append(
                f'{other}_total = oslo.map "b,b->b" arith.addf({total}, {other})'
                f" : ({term}, {term}) -> {term}"
            )
            total = f"{other}_total"
        self.lines.append(f"oslo.loss {total} : {term}")

    def add_input(self, name: str, tensor: Tensor) -> str:
        self.data[name] = tensor
        self.lines.append(f'%{name} = oslo.input "{name}" : {type_of(tensor)}')
        return f"%{name}"

    def add_operand(self, name: str, operand: Operand) -> str:
        if operand.weight is not None:
            self.weights[name] = operand.weight
            self.lines.append(
                f'%{name} = oslo.parameter "{name}" normal(0.0, 1.0) : {type_of(operand.weight)}'
            )
        if operand.sample is None:
            return f"%{name}"
        sample = self.add_input(f"{name}.sample", operand.sample)
        if operand.weight is None:
            return sample
        rest, full = "ijkl"[: operand.weight.dim()], type_of(operand.sample)
        self.lines.append(
            f'%{name}.product = oslo.map "b{rest},{rest}->b{rest}" arith.mulf({sample}, %{name})'
            f" : ({full}, {type_of(operand.weight)}) -> {full}"
        )
        return f"%{name}.product"

    def add_case(self, name: str, case: Case) -> str:
        """Gives the value that holds its term of the loss."""
        values = {
            letter: self.add_operand(f"{name}.{letter}", operand)
            for letter, operand in zip("abcd", case.operands, strict=False)
        }
        operands = self.operands_of(name, self.weights)
        result = case.function(*operands)
        types, full = ", ".join(map(type_of, operands)), type_of(result)
        out, indices = f"%{name}.out", "bijkl"[: result.dim()]
        self.lines.append(Template(case.text).substitute(values, out=out, types=types, result=full))
        probe = self.add_input(f"{name}.probe", uniform(0, 1, *result.shape))
        self.lines.append(
            f'%{name}.term = oslo.contract "{indices},{indices}->b" {out}, {probe}'
            f" : ({full}, {full}) -> tensor<{BATCH}xf32>"
        )
        return f"%{name}.term"

    def operands_of(self, name: str, weights: Tensors) -> list[Tensor]:
        operands = []
        for letter in "abcd"[: len(self.cases[name].operands)]:
            factors = [self.data.get(f"{name}.{letter}.sample"), weights.get(f"{name}.{letter}")]
            operands.append(functools.reduce(torch.mul, [f for f in factors if f is not None]))
        return operands

    def loss(self, weights: Tensors, data: Tensors) -> Tensor:
        terms = [
            (case.function(*self.operands_of(name, weights)) * data[f"{name}.probe"]).sum()
            for name, case in self.cases.items()
        ]
        return torch.stack(terms).sum() / BATCH

    def write(self) -> Path:
        path = Path("ops.mlir")
        path.write_text("\n".join(["oslo.model @ops version 1 {", *self.lines, "}"]))
        return path


OPS = OpsModel(CASES)
OP_LAYOUTS = ["1:remat=none", "1:remat=full,microbatch=4,attention=unfused", "4:dp=4", "2:tp=2"]


@functools.cache
def step_all_ops(layout: str) -> tuple[Step, Step]:
    """One build serves every case."""
    return (
        step_with_oslo(OPS.write(), OPS.weights, OPS.data, layout),
        step_with_torch(OPS.loss, OPS.weights, OPS.data),
    )


@pytest.mark.parametrize("layout", OP_LAYOUTS)
def test_loss_of_all_ops(layout: str) -> None:
    found, wanted = step_all_ops(layout)
    assert found.loss == pytest.approx(wanted.loss, rel=LOSS_TOLERANCE)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("layout", OP_LAYOUTS)
def test_op(layout: str, name: str) -> None:
    assert_same_gradients(*step_all_ops(layout), prefix=f"{name}.")


def test_every_scalar_derivative_has_a_case() -> None:
    source = (ROOT / "dialects/oslo/ScalarCalculus.cpp").read_text()
    rules = set(re.findall(r'\{"(?:arith|math)\.(\w+)"', source))
    assert rules
    assert rules <= CASES.keys()


RANDOM_CASES = {
    "dropout": op("dropout $a rate 0.3 site 0", [activation(4, 19)], torch.clone),
    "attention": Case(
        f"${{out}}_keys = oslo.random_keys site 0 : tensor<{BATCH}x5x2xi32>\n"
        "$out, ${out}_sums = oslo.attention $a, $b, $c scale 0.4 dropout 0.3 keys ${out}_keys"
        f" : ($types, tensor<{BATCH}x5x2xi32>) -> ($result, tensor<{BATCH}x5x2xf32>)",
        [activation(5, 2, 8) for _ in range(3)],
        functools.partial(attend, causal=False),
    ),
}


@pytest.mark.parametrize("name", RANDOM_CASES)
def test_random_op(name: str) -> None:
    """PyTorch draws other masks, so these are checked by central differences of the loss."""
    torch.manual_seed(0)
    model = OpsModel({name: RANDOM_CASES[name]})
    path = model.write()
    step = step_with_oslo(path, model.weights, model.data)
    undropped = step_with_torch(model.loss, model.weights, model.data)
    for key, gradient in step.gradients.items():
        assert not torch.allclose(gradient, undropped.gradients[key], rtol=0.01)
        # The uneven factors would show a gradient that has the right norm but another mask.
        change = (0.02 * gradient.sign() * torch.rand_like(gradient)).float()
        above, below = (
            step_with_oslo(path, model.weights | {key: model.weights[key] + shift}, model.data).loss
            for shift in (change, -change)
        )
        assert (above - below) / 2 == pytest.approx((gradient * change).sum().item(), rel=1e-3)


# Examples


def mlp_loss(w: Tensors, data: Tensors) -> Tensor:
    hidden = (data["features"].double() @ w["up.weight"] + w["up.bias"]).relu()
    return functional.cross_entropy(hidden @ w["down.weight"], data["labels"])


def transformer_loss(w: Tensors, data: Tensors) -> Tensor:
    def norm(x: Tensor, name: str) -> Tensor:
        return functional.rms_norm(x, [64], w[name], 1e-5)

    ids = data["input_ids"]
    x = w["tokens"][ids] + w["positions"]
    for layer in range(2):
        normed = norm(x, f"{layer}.attention.norm")
        q, k, v = (
            torch.einsum("bsd,dhe->bhse", normed, w[f"{layer}.attention.{name}"])
            for name in ("query", "key", "value")
        )
        context = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + torch.einsum("bhse,hed->bsd", context, w[f"{layer}.attention.out"])
        wide = norm(x, f"{layer}.mlp.norm") @ w[f"{layer}.mlp.up"]
        x = x + wide.relu().square() @ w[f"{layer}.mlp.down"]
    logits = norm(x, "norm") @ w["tokens"].T
    return functional.cross_entropy(logits[:, :-1].mT, ids[:, 1:])


def skip_loss(w: Tensors, data: Tensors) -> Tensor:
    skip = (data["noisy"].double() @ w["encode"]).tanh()
    code = (skip @ w["squeeze"]).tanh()
    up = (((code @ w["gate"]).tanh() * (code @ w["value"])) @ w["expand"]).tanh()
    return functional.mse_loss(torch.cat([up, skip], 1) @ w["decode"], data["clean"].double())


EXAMPLES = {"mlp": mlp_loss, "transformer": transformer_loss, "skip": skip_loss}


def draw_example(model: Path) -> tuple[Tensors, Tensors]:
    """Random weights and one batch, in the shapes that the model declares."""
    torch.manual_seed(0)
    text = run(f"oslo-opt {model}").stdout
    weights, data = {}, {}
    for kind, name, rest, extents in re.findall(
        r'oslo\.(input|parameter) "(.*?)"(.*) : tensor<(.*)x\w+>', text
    ):
        shape = [int(extent) for extent in extents.split("x")]
        if kind == "parameter":
            weights[name] = float("norm" in name) + 0.1 * torch.randn(shape)
        elif limit := re.search(r"below (\d+)", rest):
            data[name] = torch.randint(int(limit[1]), shape)
        else:
            data[name] = torch.randn(shape)
    return weights, data


@pytest.mark.parametrize(
    ("example", "layout"),
    [
        *((example, layout) for example in EXAMPLES for layout in ("1", "3:dp=3", "2:tp=2")),
        ("mlp", "2:pp=2,microbatch=8"),
        ("transformer", "4:tp=2,sp=1,pp=2,microbatch=2"),
        ("transformer", "4:dp=2,pp=2,schedule=gpipe,microbatch=1,swap=all"),
        ("skip", "3:pp=3,microbatch=4"),
        ("skip", "4:tp=2,pp=2,remat=full,microbatch=5"),
    ],
)
def test_example(example: str, layout: str) -> None:
    model = ROOT / "docs" / "examples" / f"{example}.mlir"
    weights, data = draw_example(model)
    found = step_with_oslo(model, weights, data, layout)
    wanted = step_with_torch(EXAMPLES[example], weights, data)
    assert found.loss == pytest.approx(wanted.loss, rel=LOSS_TOLERANCE)
    assert_same_gradients(found, wanted)
