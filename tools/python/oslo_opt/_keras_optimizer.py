"""A Keras optimizer's settings as Oslo's flags."""

import re
from collections.abc import Mapping
from typing import Any

from ._errors import OsloError

_BETAS = {"beta_1": "beta1", "beta_2": "beta2"}
# Oslo's name for each optimizer, and for its settings. Keras puts epsilon elsewhere than torch.
_OPTIMIZERS = {
    "SGD": ("sgd", {"momentum": "momentum", "nesterov": "nesterov"}),
    "Adam": ("adamw", _BETAS | {"epsilon": "eps_hat", "amsgrad": "amsgrad"}),
    "AdamW": ("adamw", _BETAS | {"epsilon": "eps_hat", "amsgrad": "amsgrad"}),
    "RMSprop": (
        "rmsprop",
        {"rho": "alpha", "epsilon": "eps_root", "momentum": "momentum", "centered": "centered"},
    ),
    "Adagrad": (
        "adagrad",
        {"initial_accumulator_value": "initial_accumulator_value", "epsilon": "eps_root"},
    ),
    "Lamb": ("lamb", _BETAS | {"epsilon": "eps"}),
}
_TAKE_MEMORY = ("momentum", "centered", "amsgrad")
# Keras's average takes the place of the weights after each epoch, which Oslo's never does.
_LACKING = ("clipnorm", "clipvalue", "use_ema", "gradient_accumulation_steps")


def _list_undecayed(optimizer: Any, variables: Mapping[str, Any]) -> list[str]:
    """The group that `exclude_from_weight_decay` has made, if any."""
    listed = getattr(optimizer, "_exclude_from_weight_decay", None) or ()
    pattern = getattr(optimizer, "_exclude_from_weight_decay_pattern", None)
    names = [
        re.sub(r"[.[\\()*+?{|^$]", r"\\\g<0>", name)
        for name, variable in variables.items()
        if optimizer._var_key(variable) in listed or (pattern and pattern.search(variable.name))
    ]
    return [f"^({'|'.join(names)})$:weight_decay=0"] if names else []


def read_optimizer(
    optimizer: Any, variables: Mapping[str, Any], given: Mapping[str, Any]
) -> dict[str, Any]:
    """`variables` are the trained ones, by their names in Oslo."""
    optimizer = getattr(optimizer, "inner_optimizer", optimizer)  # Oslo scales an f16 loss itself.
    kind, config = type(optimizer).__name__, optimizer.get_config()
    way_out = "pass optimizer=, with lr, to use one of Oslo's own"
    if kind not in _OPTIMIZERS:
        raise OsloError(f"the optimizer is {kind}, wanted {', '.join(_OPTIMIZERS)}; {way_out}")
    for name in _LACKING:
        if config.get(name):
            raise OsloError(f"{kind} has {name}={config[name]}, which Oslo lacks; {way_out}")
    if isinstance(config["learning_rate"], dict) and "lr" not in given:
        raise OsloError(f"{kind} has a schedule for its rate; pass lr, lr_schedule and warmup")
    own, names = _OPTIMIZERS[kind]
    flags = {flag: config[name] for name, flag in names.items()}
    if own == "sgd" and not given.get("momentum", flags["momentum"]):
        flags["nesterov"] = False
    if "betas" in given:
        flags |= {"beta1": None, "beta2": None}
    if "eps" in given:
        flags |= {"eps_hat": None, "eps_root": None}
    options = [option for option in _TAKE_MEMORY if given.get(option, flags.get(option))]
    return flags | {
        "optimizer": "+".join([own, *options]),
        "lr": config["learning_rate"],
        "weight_decay": config["weight_decay"] or 0,
        "decoupled_weight_decay": True,
        "always_adapt": own == "lamb",
        "group": _list_undecayed(optimizer, variables),
        "clip": config["global_clipnorm"] or 0,
    }
