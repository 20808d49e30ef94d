"""Traces a subject, and writes the `.pt2` archive."""

import json
import logging
import sysconfig
import traceback
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr, suppress
from io import StringIO
from pathlib import Path
from types import MethodType
from typing import Any

import torch
from torch.export.pt2_archive._package import package_pt2
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from ._batch import (
    describe_limit,
    free_batch,
    is_batch_fixed,
    list_guards_beyond_range,
    make_other_examples,
    pin_batch,
    symbolic_len,
)
from ._errors import ExportError
from ._gradient_rules import GradientRules, list_custom_backwards
from ._layer_drop import NoLayerDrop
from ._subject import Subject, Tensors
from ._trees import name_arrays

_CHECKS = (
    torch.ops.aten._assert_async.msg,
    torch.ops.aten._assert_scalar.default,
    torch.ops.aten._assert_tensor_metadata.default,
    torch.ops.aten.sym_constrain_range_for_size.default,
)
_OTHER_SIZES = "for another size, export with an example of that size"

Dimensions = Mapping[str, Sequence[int]]


def write_archive(subject: Subject, file: Path, *, weights: bool, dynamic: Dimensions) -> None:
    if unknown := dynamic.keys() - subject.example.keys():
        raise ExportError(f"dynamic names {sorted(unknown)}, wanted {list(subject.example)}")
    programs = {"model": _record(subject, dynamic, training=True)}
    if subject.lost_rules:
        warnings.warn(
            f"Oslo differentiates the forward pass, without {', '.join(sorted(subject.lost_rules))}"
            "; write a rule that changes the gradient with detach, as in x + (f(x) - x).detach()",
            stacklevel=3,
        )
    if not weights:
        _drop_parameters(programs["model"])
    extra = {"version": 1, "name": subject.name, "inputs": list(subject.example)}
    try:
        programs["eval"] = _drop_parameters(_record(subject, dynamic, training=False))
    except ExportError as error:
        warnings.warn(f"only training mode is recorded: {error}", stacklevel=3)
        extra["evaluation_error"] = str(error)
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("wb") as stream, _quietly():
        package_pt2(
            stream,
            exported_programs=programs,
            extra_files={"oslo.json": json.dumps(extra | subject.describe())},
        )


def _record(subject: Subject, dynamic: Dimensions, training: bool) -> Any:
    program = _trace(subject, subject.example, dynamic, training)
    if is_batch_fixed(program):
        # Not every use of a length takes a symbol.
        with suppress(ExportError), symbolic_len():
            program = _trace(subject, subject.example, dynamic, training)
    try:
        if is_batch_fixed(program):
            program = _infer_batch(program, subject, dynamic, training)
        else:
            _check_branches(program)
            if limit := describe_limit(program):
                warnings.warn(f"the batch is {limit}; {_OTHER_SIZES}", stacklevel=4)
    except (ExportError, ValueError) as error:
        rows = pin_batch(program)
        warnings.warn(f"the batch is fixed at {rows}: {error}; {_OTHER_SIZES}", stacklevel=4)
    program.example_inputs = None  # The user's data stays out of the archive.
    return program


def _infer_batch(program: Any, subject: Subject, dynamic: Dimensions, training: bool) -> Any:
    """Raises unless one graph serves the example and the other sizes that are tried."""
    modules = [
        free_batch(program, _trace(subject, example, dynamic, training))
        for example in make_other_examples(subject.example)
    ]
    if len({module.code for module in modules}) > 1:
        raise ValueError("a number follows the batch size only in part")
    with _quietly():
        freed = _export(modules[0], subject.example, dynamic)
    _drop_dead_nodes(freed)
    return freed


def _check_branches(program: Any) -> None:
    """The archive holds a range of sizes, and no other condition that the model's code tested."""
    for guard in list_guards_beyond_range(program):
        place = guard.sloc.framework_loc
        if isinstance(place, traceback.FrameSummary) and not _is_machinery(Path(place.filename)):
            raise ValueError(f"{place.filename}:{place.lineno} branches on it")


def _trace(subject: Subject, example: Tensors, dynamic: Dimensions, training: bool) -> Any:
    def forward(_: torch.nn.Module, inputs: Tensors) -> Tensors:
        with NoLayerDrop(), GradientRules(subject.lost_rules):
            loss, outputs = subject.compute(inputs, training)
        if not isinstance(loss, torch.Tensor) or loss.ndim or not loss.is_floating_point():
            found = f"{loss.dtype} of rank {loss.ndim}" if hasattr(loss, "ndim") else repr(loss)
            raise ExportError(f"the loss is {found}, wanted a float scalar; take its mean")
        if training:
            subject.lost_rules.update(list_custom_backwards(loss))
        results = {} if training else name_arrays({"output": outputs})
        results = {name.removeprefix("output."): value for name, value in results.items()}
        return {"loss": loss} | {name: value for name, value in results.items() if name != "loss"}

    subject.root.forward = MethodType(forward, subject.root)
    try:
        with subject.in_mode(training), _quietly():
            program = subject.finish(_export(subject.root, example, dynamic))
    except Exception as error:
        raise ExportError(explain(error)) from error
    _drop_dead_nodes(program)
    _refuse_stray_parameters(program)
    return program


@torch.enable_grad()
def _export(module: torch.nn.Module, example: Tensors, dynamic: Dimensions) -> Any:
    shapes = {
        name: dict.fromkeys((0, *dynamic.get(name, ())), torch.export.Dim.AUTO) for name in example
    }
    return torch.export.export(module, (example,), dynamic_shapes=(shapes,), strict=False)


@contextmanager
def _quietly() -> Iterator[None]:
    """A failing export prints its partial graph, and logs pages about guards."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with redirect_stderr(StringIO()), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)


def _drop_dead_nodes(program: Any) -> None:
    """What the loss does not need, such as a metric, should not have to be supported."""

    def has_effect(node: Any) -> bool:
        if node.target in _CHECKS:
            return False
        # A nested graph may write to a buffer.
        is_nested = isinstance(node.target, torch._ops.HigherOrderOperator)
        return is_nested or bool(node.is_impure(impure_random=False))

    for module in program.graph_module.modules():
        module.graph.eliminate_dead_code(has_effect)
        module.recompile()


def _drop_parameters(program: Any) -> Any:
    """Keeps their shapes and ties. Buffers and constants keep their values."""
    empties: dict[int, torch.nn.Parameter] = {}
    for name, tensor in list(program.state_dict.items()):
        if isinstance(tensor, torch.nn.Parameter):
            empty = torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")
            parameter = torch.nn.Parameter(empty, tensor.requires_grad)
            program.state_dict[name] = empties.setdefault(id(tensor), parameter)
    return program


def _refuse_stray_parameters(program: Any) -> None:
    """Export takes them for constants, which would silently never train."""
    for node in program.graph.find_nodes(op="placeholder"):
        name = program.graph_signature.inputs_to_lifted_tensor_constants.get(node.name)
        if name and node.users and program.constants[name].requires_grad:
            raise ExportError(
                f"a tensor of shape {list(program.constants[name].shape)} requires a gradient but "
                "is no parameter of the model or of the loss; register it in a module, or detach it"
            )


def explain(error: Exception, way_out: str = "; check that the model runs on the example") -> str:
    """One line: where the model's own code was, what went wrong, and the way out."""
    frames: list[traceback.FrameSummary] = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not _is_machinery(Path(frame.filename))]
    place = f'{own[-1].filename}:{own[-1].lineno}, "{own[-1].line}": ' if own else ""
    if isinstance(error, ExportError):
        return f"{place}{error}"
    if isinstance(error, GuardOnDataDependentSymNode) or "numpy" in str(error):
        return (
            f"{place}Python reads a tensor's values here, which a graph cannot record; keep them "
            "in tensors, with torch.where in place of a branch"
        )
    reason = " ".join(str(error).strip().split("\n\n")[0].split())
    return f"{place}{type(error).__name__}: {reason}{way_out}"


def _is_machinery(file: Path) -> bool:
    packages = (Path(torch.__file__).parent, Path(__file__).parent)
    is_standard = file.parent == Path(sysconfig.get_path("stdlib"))
    is_keras = "/keras/src/" in file.as_posix()
    is_generated = file.name == "<string>"
    return is_standard or is_keras or is_generated or any(map(file.is_relative_to, packages))
