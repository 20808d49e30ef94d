#!/usr/bin/env python3
"""Give what `oslo plan --for` prints to each trainer's own parser and validation.

It needs megatron-core, torchtitan or deepspeed at the release that the plan names, and no GPU. What
the trainer then believes of the model, the mesh, the batch and the stages must be the plan's.
"""

import argparse
import contextlib
import io
import json
import os
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch

from planning import plan
from workloads import REPOSITORY, BenchmarkError

Plan = dict[str, Any]


def sizes(family: str, layers: int, width: int, inner: int, heads: int, **more: Any) -> Plan:
    return {
        "model_type": family,
        "num_hidden_layers": layers,
        "hidden_size": width,
        "intermediate_size": inner,
        "num_attention_heads": heads,
        "max_position_embeddings": 32768,
        **more,
    }


MODELS: dict[str, Plan] = {
    "llama-tied": sizes("llama", 16, 2048, 8192, 32, tie_word_embeddings=True),
    "llama-odd": sizes("llama", 7, 768, 2000, 6, num_key_value_heads=2, vocab_size=50257),
    "mistral": sizes("mistral", 32, 4096, 14336, 32, sliding_window=4096),
    "qwen2": sizes("qwen2", 6, 1536, 8960, 12, num_key_value_heads=2),
    "qwen3": sizes("qwen3", 6, 2560, 9728, 32, num_key_value_heads=8, head_dim=128),
    "qwen2-moe": sizes("qwen2_moe", 8, 2048, 5632, 16, mlp_only_layers=[0, 3]),
    "qwen3-moe": sizes(
        "qwen3_moe",
        12,
        2048,
        6144,
        32,
        head_dim=128,
        norm_topk_prob=True,
        output_router_logits=True,
    ),
}

# Each is tried for every trainer: the model, cluster, batch, sequence and further flags.
CASES = """
gpt2 h100:1 16 1024
gpt2 a100-40g:8 512 1024 dtype=f16
gpt2 a100-40g:8 64 1024 dtype=f32
gpt2 h100:16 64 1024 pin=tp=2,pp=4,attention=unfused,remat=selective
gpt3-175b a100-80g:1024 1536 2048
llama-tied h100:1 8 4096
llama-tied h100:8 64 4096 pin=zero=0
llama-tied h100:16 64 4096 pin=zero=2
llama-odd h100:8 24 1024 pin=tp=2,pp=2
llama3-8b h100:1 8 2048 host-memory=400GiB
llama3-8b h100:2 16 2048
llama3-8b h100:8 128 8192
llama3-8b h100:64 128 8192 pin=zero=3
llama3-8b h100:32 8 131072
llama3-8b h100:16 16 32768 pin=cp=4,cp_mode=heads,tp=2
llama3-8b h100:16 64 8192 pin=pp=4,tp=2,sp=0,order=dp/pp
llama3-8b h100:8 32 8192 pin=pp=2,tp=2,schedule=interleaved,chunks=4
llama3-8b h100:8 8 4096 pin=pp=4,schedule=gpipe
llama3-8b h100:24 96 8192 pin=pp=3 memory=48GiB
llama3-70b h100:64 128 4096
llama3-70b h100:256 512 8192
llama3-405b h100:16384 2048 8192
mistral h200:16 32 16384
mixtral-8x7b h100:64 256 4096
mixtral-8x7b h100:64 256 4096 pin=tp=2,ep=4
qwen2 b200:8 64 4096
qwen3 h100:8 64 4096 pin=tp=2,pp=2
qwen3 h100:4 64 4096
qwen2-moe h100:8 64 2048
qwen3-moe h100:16 128 4096
qwen3-moe h100:16 128 4096 pin=ep=8,pp=2
"""


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise BenchmarkError(f"{what} is {found} for the trainer, and {wanted} in the plan")


def count_layers(made: Plan) -> list[int]:
    """In each part of the pipeline. The embedding and the head are the outermost calls."""
    parts = [(call["stage"], call["chunk"]) for call in made["placements"]]
    counts = [len(list(calls)) for _, calls in groupby(parts)]
    counts[0] -= 1
    counts[-1] -= 1
    return [count // 2 for count in counts]


def expect_groups(made: Plan, get_ranks: Callable[[str], list[int]]) -> None:
    """The first rank's group along each axis. `dp` takes what the others leave."""
    layout, stride = made["layout"], 1
    for axis in reversed(layout["order"].split("/")):
        size = layout.get(axis, 1) // (layout["ep"] if axis == "dp" else 1)
        if axis != "dp" and size > 1:
            expect(f"the group of {axis}", get_ranks(axis), list(range(0, size * stride, stride)))
        stride *= size


def count_parameters(model: Any) -> int:
    return sum(parameter.numel() for parameter in model.parameters())


@contextlib.contextmanager
def fake_world(ranks: int) -> Iterator[None]:
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", rank=0, world_size=ranks, store=FakeStore())
    try:
        yield
    finally:
        torch.distributed.destroy_process_group()


def read_launch(script: str, made: Plan) -> tuple[list[str], dict[str, str]]:
    """The words and the environment that a shell gives to torchrun."""
    stub = 'torchrun() { printf "%s\\0" "$@"; printf "\\n"; env; }\n'
    given = {"PATH": os.defpath, "NODE_RANK": "0", "MASTER_ADDR": "first"}
    output = subprocess.check_output(["bash", "-euc", stub + script], env=given, encoding="utf-8")
    line, *variables = output.splitlines()
    words = line.split("\0")[:-1]
    nodes = int(words[words.index("--nnodes") + 1]) if "--nnodes" in words else 1
    ranks = nodes * int(words[words.index("--nproc-per-node") + 1])
    expect("the number of ranks", ranks, made["cluster"]["devices"])
    return words, dict(variable.split("=", 1) for variable in variables)


def check_megatron(made: Plan, file: Path) -> None:
    from megatron.core.parallel_state import RankGenerator
    from megatron.core.transformer.enums import LayerType
    from megatron.training import arguments
    from megatron.training.argument_utils import core_transformer_config_from_args

    words, environment = read_launch(file.read_text(), made)
    architecture = divmod(made["cluster"]["cuda_architecture"], 10)
    environment["WORLD_SIZE"] = str(made["cluster"]["devices"])
    with (
        mock.patch.dict(os.environ, environment),
        mock.patch.object(sys, "argv", words[words.index("pretrain_gpt.py") :]),
        mock.patch.object(arguments, "get_device_arch_version", return_value=architecture[0]),
        mock.patch("torch.cuda.get_device_capability", return_value=architecture),
    ):
        args = arguments.validate_args(arguments.parse_args())
        # These two only ask whether Transformer Engine is installed.
        args.apply_rope_fusion = args.moe_permute_fusion = False
        config = core_transformer_config_from_args(args)
    layout = made["layout"]
    found = {
        "dp": args.data_parallel_size,
        "tp": config.tensor_model_parallel_size,
        "pp": config.pipeline_model_parallel_size,
        "cp": config.context_parallel_size,
        "ep": config.expert_model_parallel_size,
        "sp": config.sequence_parallel,
        "chunks": config.virtual_pipeline_model_parallel_size or 1,
        "microbatch": args.micro_batch_size,
    }
    expect("the layout", found, {key: layout[key] for key in found})
    expect("the batch", args.global_batch_size, made["model"]["batch"])
    order = "tp-cp-ep-pp-dp" if args.use_tp_pp_dp_mapping else "tp-cp-ep-dp-pp"
    tp, pp, dp, cp, ep = (found[axis] for axis in ("tp", "pp", "dp", "cp", "ep"))
    dense = RankGenerator(tp=tp, ep=1, dp=dp, pp=pp, cp=cp, order=order)
    sparse = RankGenerator(tp=tp, ep=ep, dp=dp * cp // ep, pp=pp, cp=1, order=order)
    expect_groups(made, lambda axis: (sparse if axis == "ep" else dense).get_ranks(axis)[0])
    layers = [config.num_layers]
    if stages := config.pipeline_model_parallel_layout:
        layers = [
            stages.layout[rank][chunk].count(LayerType.decoder)
            for chunk in range(found["chunks"])
            for rank in range(found["pp"])
        ]
    expect("the layers of each part", layers, count_layers(made))
    most = {"uniform": config.num_layers, "block": config.recompute_num_layers, None: 0}
    recomputed = sum(min(count, most[config.recompute_method]) for count in layers)
    expect("recomputed layers", recomputed, sum(call["replay"] for call in made["placements"]))
    expect("parameters", build_megatron(args), made["model"]["trained_parameters"])


def build_megatron(args: Any) -> int:
    """Counts the parameters of the whole model, built from Megatron's own modules."""
    from megatron.core import parallel_state
    from megatron.core.models.gpt import GPTModel
    from megatron.core.models.gpt.gpt_layer_specs import get_gpt_decoder_block_spec
    from megatron.training.argument_utils import core_transformer_config_from_args

    for axis in ("tensor_model", "pipeline_model", "context", "expert_model", "expert_tensor"):
        setattr(args, f"{axis}_parallel_size", 1)
    vars(args).update(
        tensor_parallel_num_weight_shards=None,
        tensor_parallel_num_sequence_shards=None,
        expert_tensor_parallel_num_weight_shards=None,
        virtual_pipeline_model_parallel_size=None,
        pipeline_model_parallel_layout=None,
        transformer_impl="local",
        use_cpu_initialization=True,
        no_persist_layer_norm=True,
        sequence_parallel=False,
        overlap_p2p_comm=False,
        perform_initialization=False,
        gradient_accumulation_fusion=False,
        masked_softmax_fusion=False,
        moe_grouped_gemm=False,
    )
    config = core_transformer_config_from_args(args)
    is_tied = not args.untie_embeddings_and_output_weights
    no_gpu = mock.patch.multiple("torch.cuda", current_device=lambda: "meta", Stream=mock.Mock())
    with fake_world(1), no_gpu, mock.patch.dict(os.environ):
        parallel_state.initialize_model_parallel(create_gloo_process_groups=False)
        try:
            with torch.device("meta"):
                model = GPTModel(
                    config,
                    get_gpt_decoder_block_spec(config, False, normalization=args.normalization),
                    args.vocab_size,
                    args.max_position_embeddings,
                    share_embeddings_and_output_weights=is_tied,
                    position_embedding_type=args.position_embedding_type,
                )
        finally:
            parallel_state.destroy_model_parallel()
    return count_parameters(model)


def check_torchtitan(made: Plan, file: Path) -> None:
    from torchtitan.config.loader import ConfigLoader
    from torchtitan.distributed.parallelism_context import DistributedTopology, ParallelismContext

    words, _ = read_launch(made["trainer"]["settings"]["command"], made)
    sys.modules.pop(file.stem, None)
    with mock.patch.object(sys, "path", [str(file.parent), *sys.path]):
        config = ConfigLoader().load(words[words.index("torchtitan.train") + 1 :])
    for part in (config.parallelism, config.training, config):
        part.__post_init__()
    ranks, layout, training = made["cluster"]["devices"], made["layout"], config.training
    world = ParallelismContext.from_config(
        config.parallelism, DistributedTopology(world_size=ranks), dump_folder=""
    )
    found = {axis: getattr(world, axis) for axis in ("tp", "pp", "cp", "ep")}
    found["dp"] = world.dp_replicate * world.dp_shard
    expect("the layout", found, {key: layout[key] for key in found})
    tokens = training.num_tokens_per_microbatch_per_dp_rank * found["dp"] * made["microbatches"]
    expect("tokens", (tokens, training.num_tokens_per_train_step), 2 * (made["model"]["tokens"],))
    expect("recomputation", bool(config.activation_remat), layout["remat"] == "full")

    shared = {
        "parallelism_context": world,
        "training": training,
        "parallelism": config.parallelism,
        "activation_remat": config.activation_remat,
        "dump_folder": "",
        "local_compile_regions": [],
    }
    on_cpu = mock.patch("torchtitan.distributed.parallelism_context.device_type", "cpu")
    with fake_world(ranks), on_cpu:
        with world.activate_spmd(), torch.device("meta"):
            model = config.model.build()
        expect("parameters", count_parameters(model), made["model"]["trained_parameters"])
        expect_groups(
            made,
            lambda axis: torch.distributed.get_process_group_ranks(
                world.get_mesh(axis).get_group()
            ),
        )
        if found["pp"] == 1:
            parts = [model.parallelize(**shared)]
        else:
            loss, device = config.loss.build(), torch.device("cpu")
            parts = model.pipeline(
                **shared, device=device, model_config=config.model, loss_fn=loss
            )[1]
    first_stage = count_layers(made)[:: found["pp"]]
    expect("the layers of the first stage", [len(part.layers) for part in parts], first_stage)


def check_deepspeed(made: Plan, file: Path) -> None:
    from deepspeed.runtime.config import DeepSpeedConfig

    read_launch(made["trainer"]["settings"]["command"], made)
    world = SimpleNamespace(get_data_parallel_world_size=lambda: made["cluster"]["devices"])
    with mock.patch("deepspeed.comm.get_rank", return_value=0):
        config = DeepSpeedConfig(str(file), mpu=world)
    layout, zero = made["layout"], config.zero_config
    expect("dp", config.world_size, layout["dp"])
    expect("the batch", config.train_batch_size, made["model"]["batch"])
    expect("micro-batches", config.gradient_accumulation_steps, made["microbatches"])
    if layout["dp"] > 1:
        expect("zero", zero.stage, layout["zero"])
    swap = "state" if zero.offload_param else "optimizer" if zero.offload_optimizer else "none"
    expect("swap", swap, layout["swap"])
    kind = "bf16" if config.bfloat16_config.enabled else "f32"
    expect("dtype", "f16" if config.float16_config.enabled else kind, made["model"]["dtype"])


CHECKS: dict[str, Callable[[Plan, Path], None]] = {
    "megatron": check_megatron,
    "torchtitan": check_torchtitan,
    "deepspeed": check_deepspeed,
}


def try_case(oslo: Path, trainer: str, case: str) -> tuple[str, str]:
    """The outcome, and what to say of it."""
    model, cluster, batch, seq, *more = case.split()
    flags = {"for": trainer, "cluster": cluster, "batch": batch, "seq": seq}
    flags.update(flag.partition("=")[::2] for flag in more)
    try:
        made = plan(oslo, MODELS.get(model, model), **flags)
    except BenchmarkError as error:
        return "refused" if "as Oslo plans for it" in str(error) else "FAILED", str(error)
    if not made["fits"]:
        return "no fit", "; ".join(made["advice"])
    settings = made["trainer"]["settings"]
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        file = Path(folder, settings["file"])
        file.write_text(settings["text"])
        try:
            CHECKS[trainer](made, file)
        except (Exception, SystemExit):
            return "FAILED", traceback.format_exc(limit=-2)
    usual = {1, "none", "1d", "fused", "1f1b"}
    return "passed", json.dumps({k: v for k, v in made["layout"].items() if v not in usual})


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("trainer", choices=CHECKS)
    parser.add_argument("--only", default="", help="the cases that contain this text")
    parser.add_argument("--oslo", type=Path, default=REPOSITORY / "build/bin/oslo")
    args = parser.parse_args()
    outcomes = []
    for case in CASES.strip().splitlines():
        if args.only in case:
            outcome, words = try_case(args.oslo, args.trainer, case)
            print(f"{outcome:8} {case}\n         {words}", flush=True)
            outcomes.append(outcome)
    print(", ".join(f"{outcomes.count(kind)} {kind}" for kind in sorted(set(outcomes))))
    sys.exit("FAILED" in outcomes)


if __name__ == "__main__":
    main()
