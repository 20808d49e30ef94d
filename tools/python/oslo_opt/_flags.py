"""The compiler's flags as keywords: `host_memory="1GiB"` is `--host-memory 1GiB`."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, TypedDict

from ._errors import OsloError

PathLike = str | os.PathLike[str]
Patterns = str | Sequence[str]
Pins = str | Mapping[str, str | int]


class PlanFlags(TypedDict, total=False):
    batch: int
    seq: int
    dtype: Literal["f32", "bf16", "f16"]
    set: Mapping[str, Any]
    importer: Literal["native", "export"]
    tokenizer: PathLike
    pack: bool
    target_seq: int
    mask_rate: float
    mode: Literal["train", "eval"]
    parameters: str
    experts: int
    top_k: int
    capacity_factor: float
    balance_loss: float
    freeze: Patterns
    lora: int
    lora_targets: Patterns
    lora_alpha: float
    lora_dropout: float
    cluster: PathLike
    memory: str | int
    host_memory: str | int
    pin: Pins
    ghost_batch: bool
    cut: Patterns
    keep: Patterns
    swap: Patterns
    recompute: Patterns
    policy: PathLike
    list_activations: bool
    optimizer: str


class ForecastFlags(PlanFlags, total=False):
    tokens: float | str
    samples: float | str
    price: float
    versus: Pins | Sequence[Pins]
    for_: Literal["megatron", "torchtitan", "deepspeed"]


class RehearseFlags(TypedDict, total=False):
    steps: int
    seed: int
    dtype: Literal["f32", "bf16", "f16"]
    max_ranks: int
    timeout: float
    model: PathLike


class BuildFlags(PlanFlags, total=False):
    poison: bool


class FitFlags(BuildFlags, total=False):
    weights: PathLike
    eval_every: int
    eval_batches: int
    steps: int
    epochs: int
    time_limit: float | str
    log_every: int
    tensorboard: bool
    lr: float
    lr_schedule: Literal["constant", "linear", "cosine", "wsd", "plateau"]
    warmup: int
    min_lr: float
    decay_steps: int
    decay_shape: Literal["linear", "cosine", "1-sqrt"]
    plateau_factor: float
    plateau_patience: int
    plateau_threshold: float
    plateau_cooldown: int
    monitor: str
    monitor_mode: Literal["min", "max"]
    keep_best: bool
    early_stop: int
    early_stop_delta: float
    weight_decay: float
    decoupled_weight_decay: bool
    group: Patterns | Mapping[str, Mapping[str, float]]
    clip: float
    betas: tuple[float, float]
    beta1: float
    beta2: float
    eps: float
    eps_root: float
    eps_hat: float
    amsgrad: bool
    momentum: float
    dampening: float
    nesterov: bool
    alpha: float
    centered: bool
    lr_decay: float
    initial_accumulator_value: float
    bias_correction: bool
    grad_averaging: bool
    trust_clip: bool
    always_adapt: bool
    ema_decay: float
    ema_start: int
    eval_ema: bool
    loss_scale: float
    growth_interval: int
    seed: int
    shuffle: bool
    drop_last: bool
    eos_token: int
    save: bool
    save_every: int | str
    keep_last: int
    save_memory: str
    overwrite: bool
    resume: bool
    profile: bool
    profile_steps: int | str


class EvaluateFlags(BuildFlags, total=False):
    weights: PathLike
    batches: int
    drop_last: bool
    seed: int
    timeout: float | str


class PredictFlags(EvaluateFlags, total=False):
    outputs: Patterns
    rollout: int
    feed: Mapping[str, str]
    prompt_length: int
    overwrite: bool


# The command line spells these as --no-NAME.
_ON_BY_DEFAULT = ("bias_correction", "shuffle", "save")


def to_words(flags: Mapping[str, Any]) -> Iterator[str]:
    """A name that is no flag is passed on too, for the compiler to refuse."""
    for name, value in flags.items():
        flag = "--" + name.removesuffix("_").replace("_", "-")
        if name == "config":
            raise OsloError("config is for the command line; pass the file's entries as keywords")
        if name in _ON_BY_DEFAULT:
            yield from [] if value or value is None else [f"--no-{flag[2:]}"]
        elif name == "grad_averaging" and value is False:
            yield f"--no-{flag[2:]}"
        elif name == "betas" and isinstance(value, list | tuple):
            yield f"{flag}={','.join(map(str, value))}"
        elif name == "group" and value:
            yield from (f"{flag}={group}" for group in list_groups(value))
        elif value is None or isinstance(value, bool):
            yield from [flag] if value else []
        elif name == "feed" and isinstance(value, Mapping):
            yield from (f"{flag}={key}={item}" for key, item in value.items())
        elif name == "set" and isinstance(value, Mapping):
            yield from (f"{flag}={key}={json.dumps(item)}" for key, item in value.items())
        else:
            values = value if isinstance(value, list | tuple) else [value]
            yield from (f"{flag}={_spell(item)}" for item in values if item != {})


def list_groups(groups: Mapping[str, Any] | Sequence[str]) -> list[str]:
    if isinstance(groups, Mapping):
        return [f"{pattern}:{_spell(settings)}" for pattern, settings in groups.items()]
    return [groups] if isinstance(groups, str) else list(groups)


def _spell(value: object) -> str:
    """A mapping is pins, or a group's settings."""
    if isinstance(value, Mapping):
        return ",".join(f"{key}={_spell(item)}" for key, item in value.items())
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    return str(int(value) if isinstance(value, bool) else value)
