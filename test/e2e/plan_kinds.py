"""The flags of plans of every kind, for the fixture `reports`."""

from pages import PLANS, TINY_GPT
from product import ROOT

EXAMPLES = ROOT / "docs" / "examples"
GPUS = f"{TINY_GPT} --cluster h100:4 --pin"

KINDS = PLANS | {
    "1f1b": f"{GPUS} pp=4,schedule=1f1b,microbatch=2,remat=none,swap=none",
    "v": f"{GPUS} pp=2,dp=2,schedule=v,microbatch=2,zero=1,remat=selective",
    "offloaded": f"{GPUS} dp=4,zero=3,remat=full,swap=all --samples 1M --price 2",
    "grid": f"{GPUS} tp=4,tp_mode=2d --keep mlp.up --swap attention.norm --optimizer sgd",
    "context": f"{GPUS} cp=2,dp=2,zero=2 --lora 4",
    "for-megatron": f"{GPUS} pp=2,tp=2,remat=full --for megatron",
    "experts": f"{EXAMPLES}/experts.mlir --cluster local:2 --pin dp=2,ep=2",
    "skips": f"{EXAMPLES}/skip.mlir --cluster local:2 --pin pp=2",
}
