"""A Keras optimizer's settings as Oslo's flags."""

from collections.abc import Mapping
from typing import Any

from ._errors import OsloError

_OPTIMIZERS = {"SGD": "sgd", "Adam": "adamw", "AdamW": "adamw"}

# The only values that Oslo's optimizers have.
_FIXED = {
    "momentum": 0.0,
    "beta_1": 0.9,
    "beta_2": 0.999,
    "amsgrad": False,
    "clipnorm": None,
    "clipvalue": None,
    "use_ema": False,
    "gradient_accumulation_steps": None,
}
# Keras's default, and Oslo's value, which stands in for it.
_EPSILONS = (1e-7, 1e-8)


def read_optimizer(optimizer: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    optimizer = getattr(optimizer, "inner_optimizer", optimizer)  # Oslo scales an f16 loss itself.
    kind, config = type(optimizer).__name__, optimizer.get_config()
    way_out = "pass optimizer='adamw' or 'sgd', with lr, to use Oslo's own"
    if kind not in _OPTIMIZERS:
        raise OsloError(f"the optimizer is {kind}, wanted SGD, Adam or AdamW; {way_out}")
    for name, value in _FIXED.items():
        if config.get(name, value) != value:
            raise OsloError(f"{kind} has {name}={config[name]}, wanted {value}; {way_out}")
    if config.get("epsilon", _EPSILONS[0]) not in _EPSILONS:
        raise OsloError(f"{kind} has epsilon={config['epsilon']}, wanted the default; {way_out}")
    if any(getattr(optimizer, f"_exclude_from_weight_decay{by}", None) for by in ("", "_pattern")):
        raise OsloError(f"{kind} excludes variables from weight decay; {way_out}")
    if isinstance(config["learning_rate"], dict) and "lr" not in given:
        raise OsloError(f"{kind} has a schedule for its rate; pass lr, lr_schedule and warmup")
    return {
        "optimizer": _OPTIMIZERS[kind],
        "lr": config["learning_rate"],
        "weight_decay": config["weight_decay"] or 0,
        "clip": config["global_clipnorm"] or 0,
    }
