"""Trains one model with Oslo and with transformers, and compares the two."""

import copy
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.torch import load_file, save_file

from product import TINY, VOCABULARY, assert_pins_hold, cluster_flags, read_log, run, write_config

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

Tensors = dict[str, Any]
Marks = dict[torch.nn.Parameter, torch.Tensor]

# Relative, of the loss, the gradient norm, and the change of each parameter.
TOLERANCES = {"f32": (2e-5, 2e-4, 2e-3), "bf16": (1e-2, 4e-2, 1e-1), "f16": (2e-3, 1e-2, 3e-2)}
# AdamW makes a whole step of any gradient, however small. So in 16 bits, an element's change is
# judged only if its gradient was always this many times the rounding noise.
NOISE_MARGIN = 4


@dataclass(frozen=True)
class Training:
    layout: str = "1"
    batch: int = 6
    rows: int = 18
    length: int = 20
    inputs: tuple[str, ...] = ()
    """Beside input_ids. With any, rows are padded to unequal lengths."""
    optimizer: str = "sgd"
    clip: float = 0
    dtype: str = "f32"
    device: str = "local"
    vocabulary: int = VOCABULARY
    frozen: str = ""
    """A pattern for the whole names of the parameters that do not train."""

    @property
    def rate_and_decay(self) -> tuple[float, float]:
        return (0.05, 0) if self.optimizer == "sgd" else (1e-3, 0.1)

    @property
    def build_flags(self) -> str:
        freeze = f" --freeze '{self.frozen}'" if self.frozen else ""
        return f"--batch {self.batch} --dtype {self.dtype} --optimizer {self.optimizer}{freeze}"

    @property
    def fit_flags(self) -> str:
        rate, decay = self.rate_and_decay
        return f"--no-shuffle --clip {self.clip} --lr {rate} --weight-decay {decay}"


def load_model(folder: str) -> Any:
    model, problems = transformers.AutoModelForCausalLM.from_pretrained(
        folder, output_loading_info=True
    )
    assert not problems["missing_keys"]
    return model


def save_random_model(family: str, shard_size: str = "1GB", **changes: Any) -> None:
    """Writes model/, whose config.json spells its keys as they are given here."""
    torch.manual_seed(0)
    # transformers edits nested settings in place.
    settings = json.loads(json.dumps(TINY[family] | changes))
    config = transformers.AutoConfig.for_model(**settings)
    model = transformers.AutoModelForCausalLM.from_config(config)
    with torch.no_grad():
        # No bias stays zero, no scale one, and attention is far from uniform.
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    model.save_pretrained("model", max_shard_size=shard_size)
    write_config(family, **changes)


def save_data(training: Training) -> tuple[str, Tensors]:
    """Gives the file for Oslo, and the arguments for transformers."""
    tokens = torch.randint(training.vocabulary, (training.rows, training.length))
    if not training.inputs:
        np.save("data.npy", tokens.numpy().astype(np.uint16))
        return "data.npy", {"input_ids": tokens, "labels": tokens}
    lengths = torch.randint(2, training.length + 1, (training.rows, 1))
    present = torch.arange(training.length) < lengths
    # A hole is what a causal model would notice if it ignored the mask.
    present[::2, 3] = False
    labels = tokens.roll(1, 0) if "labels" in training.inputs else tokens
    data = {"attention_mask": present.long(), "labels": labels.where(present, -100)}
    stored = {"input_ids": tokens} | {name: data[name] for name in training.inputs}
    save_file(stored, "data.safetensors")
    return "data.safetensors", stored | {"labels": data["labels"]}


def list_trained(model: Any) -> list[torch.nn.Parameter]:
    return [parameter for parameter in model.parameters() if parameter.requires_grad]


def mark_doubtful(model: Any, batch: Tensors, doubtful: Marks) -> None:
    """Marks the elements whose gradient is so small that rounding could flip its sign.

    The measure is how far PyTorch's own gradients in bf16 lie from the model's in f32.
    """
    rounded = copy.deepcopy(model).bfloat16()
    gradients = torch.autograd.grad(rounded(**batch).loss, list_trained(rounded))
    for parameter, gradient in zip(list_trained(model), gradients, strict=True):
        # The rows of tokens that do not occur are zero in any precision.
        reached = (parameter.grad != 0) | (gradient != 0)
        noise = (gradient - parameter.grad)[reached].square().mean().sqrt()
        doubtful[parameter] |= reached & (parameter.grad.abs() < NOISE_MARGIN * noise)


def train_with_torch(
    model: Any, data: Tensors, training: Training, doubtful: Marks | None = None
) -> list[tuple[float, float]]:
    rate, decay = training.rate_and_decay
    kind = {"sgd": torch.optim.SGD, "adamw": torch.optim.AdamW}[training.optimizer]
    optimizer = kind(model.train().parameters(), lr=rate, weight_decay=decay)
    steps = []
    for rows in torch.arange(training.rows).split(training.batch):
        optimizer.zero_grad()
        batch = {name: tensor[rows] for name, tensor in data.items()}
        loss = model(**batch).loss
        loss.backward()
        if doubtful and training.optimizer == "adamw" and training.dtype != "f32":
            mark_doubtful(model, batch, doubtful)
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), training.clip or torch.inf)
        optimizer.step()
        steps.append((loss.item(), norm.item()))
    return steps


def stored_names(folder: str) -> set[str]:
    return {name for file in Path(folder).glob("model*.safetensors") for name in load_file(file)}


def errors_of_steps(
    wanted: list[tuple[float, float]], training: Training
) -> dict[str, tuple[float, float]]:
    """Of the losses and norms in the log of run/."""
    loss_tolerance, norm_tolerance, _ = TOLERANCES[training.dtype]
    steps = zip(read_log("loss"), read_log("grad_norm"), wanted, strict=True)
    errors = {}
    for step, (loss, norm, (wanted_loss, wanted_norm)) in enumerate(steps, start=1):
        errors[f"loss of step {step}"] = abs(loss / wanted_loss - 1), loss_tolerance
        errors[f"norm of step {step}"] = abs(norm / wanted_norm - 1), norm_tolerance
    return errors


def errors_of_run(data: Tensors, training: Training) -> dict[str, tuple[float, float]]:
    """Trains model/ with PyTorch. Gives each relative error of run/, and its tolerance."""
    *_, change_tolerance = TOLERANCES[training.dtype]
    model = load_model("model")
    for name, weight in model.named_parameters():
        weight.requires_grad_(not re.fullmatch(training.frozen, name))
    doubtful = {weight: torch.zeros_like(weight, dtype=torch.bool) for weight in model.parameters()}
    errors = errors_of_steps(train_with_torch(model, data, training, doubtful), training)

    before, after = load_model("model").state_dict(), load_model("run").state_dict()
    for name, weight in model.named_parameters(remove_duplicate=False):
        wanted, judged = weight.detach(), ~doubtful[weight]
        rounding = torch.finfo(torch.float32).eps * wanted.norm()
        change = (wanted - before[name])[judged].norm() + rounding / change_tolerance
        error = float((after[name] - wanted)[judged].norm() / change)
        errors[f"change of {name}"] = error, change_tolerance
    unjudged = torch.cat([marks.flatten() for marks in doubtful.values()]).float().mean()
    errors["unjudged share of the weights"] = float(unjudged), 0.5
    return errors


def assert_run_is_right(data: Tensors, training: Training) -> None:
    for name, (error, tolerance) in errors_of_run(data, training).items():
        assert error <= tolerance, name


def assert_same_training(training: Training) -> str:
    """Trains model/ for one epoch, and gives the command that did."""
    file, data = save_data(training)
    command = (
        f"oslo train model --data {file} {cluster_flags(training.layout, training.device)}"
        f" {training.build_flags} {training.fit_flags} --overwrite"
    )
    run(command)
    assert_pins_hold(training.layout)
    assert stored_names("run") == stored_names("model")
    assert_run_is_right(data, training)
    return command


def assert_same_training_by_plan(training: Training, flags: str = "", pieces: int = 1) -> None:
    """Likewise from a plan file, made with `flags`, whose loss head is put in `pieces`."""
    file, data = save_data(training)
    shape = f"model --data {file} --batch {training.batch} --dtype {training.dtype}"
    cluster = cluster_flags(training.layout, training.device)
    written = run(f"oslo plan {shape} {cluster} --optimizer {training.optimizer} {flags} --json -")
    plan = json.loads(written.stdout)
    plan["placements"][-1]["pieces"] = pieces
    Path("plan.json").write_text(json.dumps(plan))
    run(f"oslo train {shape} --plan plan.json --poison {training.fit_flags} --overwrite")
    assert json.loads(Path("run/plan.json").read_text())["placements"] == plan["placements"]
    assert_run_is_right(data, training)
