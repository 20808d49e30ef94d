"""What the exporter needs to know of a model, whatever its framework."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save_file

from ._errors import ExportError, OsloError
from ._trees import check_inputs, map_arrays, name_arrays, to_numpy
from ._weights import list_weight_files

Tensors = dict[str, torch.Tensor]


class Subject(ABC):
    """A model with its loss and an example.

    `root` owns the state, and shares its memory with the user's object.
    """

    def __init__(self, name: str, root: torch.nn.Module, parts: Sequence[str], example: Any):
        """`parts` names the elements of an example that is a tuple."""
        self.name = name
        self.root = root
        self.lost_rules: set[str] = set()
        """The hooks and custom gradients that the graph does not hold."""
        self._parts = parts
        self._tree = self._name_parts(example)
        self.example = _make_example(name_arrays(self._tree))

    @abstractmethod
    def in_mode(self, training: bool) -> AbstractContextManager[object]:
        """Holds around tracing, and leaves the user's object as it was."""

    @abstractmethod
    def compute(self, inputs: Tensors, training: bool) -> tuple[Any, Any]:
        """The loss and the model's outputs."""

    def finish(self, program: Any) -> Any:
        """The program to store for one that was traced."""
        return program

    def describe(self) -> dict[str, Any]:
        """Keys of extra/oslo.json."""
        return {"names": self.stored_names()}

    def optimizer_flags(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The flags that the model brings with it."""
        return {}

    def stored_names(self) -> dict[str, list[str]]:
        """For each name in the graph, the name to save it under and then its aliases."""
        state = self.root.state_dict(keep_vars=True)
        ties: dict[int, list[str]] = {}
        for name, tensor in state.items():
            if isinstance(tensor, torch.Tensor):
                ties.setdefault(id(tensor), []).append(name)
        return {name: names for names in ties.values() for name in names}

    def fill(self, inputs: Tensors) -> dict[str, Any]:
        """The example's parts by name, around other tensors."""
        filled: dict[str, Any] = map_arrays(lambda name, _: inputs[name], self._tree)
        return filled

    def name_data(self, data: Any, partial: bool = False) -> dict[str, Any]:
        """With `partial`, some inputs are enough."""
        arrays = name_arrays(self._name_parts(data))
        check_inputs(arrays, self.example, partial)
        return arrays

    def has_weights(self) -> bool:
        return not any(tensor.is_meta for tensor in self.root.parameters())

    def save_weights(self, file: Path) -> Path:
        state = self.root.state_dict()
        # Copied, since safetensors refuses tensors that share memory.
        tensors = {
            names[0]: state[name].to("cpu", memory_format=torch.contiguous_format, copy=True)
            for name, names in self.stored_names().items()
        }
        save_file(tensors, file)
        return file

    def load_weights(self, folder: Path) -> None:
        state = self.root.state_dict()
        targets = {
            alias: state[name] for name, names in self.stored_names().items() for alias in names
        }
        for file in list_weight_files(folder):
            with safe_open(file, "pt") as trained:
                for name in targets.keys() & trained.keys():
                    targets[name].copy_(trained.get_tensor(name))

    def _name_parts(self, tree: Any) -> Mapping[str, Any]:
        if isinstance(tree, Mapping):
            return tree
        parts = as_tuple(tree)
        if len(parts) > len(self._parts):
            raise OsloError(f"the data has {len(parts)} parts, wanted {tuple(self._parts)}")
        return dict(zip(self._parts, parts, strict=False))


def as_tuple(tree: Any) -> tuple[Any, ...]:
    """A data loader gives lists."""
    return tuple(tree) if type(tree) in (tuple, list) else (tree,)


def _make_example(arrays: dict[str, Any]) -> Tensors:
    if not arrays:
        raise ExportError("the example holds no arrays; nest them in dicts, tuples and lists")
    tensors = {name: _to_tensor(array) for name, array in arrays.items()}
    rows = {tuple(tensor.shape[:1]) for tensor in tensors.values()}
    if len(rows) > 1 or rows & {(), (0,)}:
        shapes = ", ".join(f"{name} {list(tensor.shape)}" for name, tensor in tensors.items())
        raise ExportError(
            f"the example has the shapes {shapes}, but every input must have the samples first; "
            "make what all samples share a buffer of the model"
        )
    # torch.export takes a size of 1 for a constant.
    copies = 2 if rows == {(1,)} else 1
    return {name: torch.cat([tensor] * copies).contiguous() for name, tensor in tensors.items()}


def _to_tensor(array: Any) -> torch.Tensor:
    if isinstance(array, torch.Tensor):
        return array.detach()
    tensor = torch.from_numpy(to_numpy(array).copy())
    return tensor.float() if tensor.dtype == torch.float64 else tensor
