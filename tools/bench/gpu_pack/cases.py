"""What a GPU pack holds."""

from dataclasses import dataclass, field, replace
from typing import Any

from attention_layer import EVERYTHING, LAYERS, SUNKEN, Layer
from product import DROPOUT, TINY
from reference import Training
from workloads import Workload, bert, gpt2, resnet, unet3d


@dataclass(frozen=True)
class Case:
    """One planned binary, and the parts of the pack that run it."""

    name: str
    parts: tuple[str, ...]
    config: dict[str, Any]
    training: Training = field(default_factory=Training)
    workload: str | None = None
    """Timed cases of one workload differ only in their pins."""
    layer: Layer | None = None
    """The model, in place of a config."""
    repeats_one_row: bool = False
    """Each batch is copies of one row, which is all that PyTorch has to train on."""


PADDED = ("attention_mask", "labels")
CHECKED = ("self-test", "parity")
# Between them they use every lane.
PROFILED = ("llama-zero3-swap", "llama-v-swap")
CLIPPED = Training(clip=0.3)
ADAMW = Training(optimizer="adamw", clip=0.5)

MID_GPT2 = gpt2(n_positions=320, n_embd=256, n_head=4, n_layer=2)
MID_LLAMA: dict[str, Any] = TINY["llama"] | {
    "vocab_size": 4099,
    "max_position_embeddings": 512,
    "hidden_size": 256,
    "intermediate_size": 704,
    "head_dim": 128,
}
MID = Training(batch=3, rows=6, length=320, clip=0.3, dtype="bf16")

MIXTRAL: dict[str, Any] = TINY["llama"] | {"model_type": "mixtral", "num_local_experts": 4}

LLAMA_1B = {
    "model_type": "llama",
    "vocab_size": 128256,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 2048,
    "tie_word_embeddings": True,
}
GPU_WORKLOADS = [
    Workload("gpt2-124m", 64, 1024, gpt2()),
    Workload("llama-1b", 8, 2048, LLAMA_1B),
    Workload("bert-base", 64, 512, bert()),
    Workload("resnet-50", 256, 224, resnet()),
    Workload("unet3d", 4, 128, unet3d()),
]
SMALL_BERT = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
SMALL_EXPORTS = [
    Workload("bert", 4, 24, bert(vocab_size=99, num_hidden_layers=2, **SMALL_BERT)),
    Workload("resnet", 4, 32, resnet(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 2])),
    Workload("unet3d", 2, 8, unet3d(4, 8)),
]
CPU_WORKLOADS = [Workload(f"{name}-tiny", 8, 32, config) for name, config in TINY.items()]


def tiny_case(name: str, training: Training, dtype: str) -> Case:
    parts: tuple[str, ...] = CHECKED if training.layout.startswith("1") else ("ranks",)
    if name in PROFILED:
        parts += ("profile",)
    return Case(f"{name}-{dtype}", parts, TINY[name.split("-")[0]], replace(training, dtype=dtype))


def tiny_cases() -> list[Case]:
    # In f32, AdamW would make a full step of the rounding noise in GPT-2's key bias.
    in_two_types = {
        "gpt2": CLIPPED,
        "llama-adamw": ADAMW,
        "gpt2-padded": Training(inputs=PADDED),
        "llama-remat": Training("1:remat=full"),
        "gpt2-swap": Training("1:swap=all,microbatch=3"),
        "llama-unfused": Training("1:attention=unfused", inputs=PADDED),
        "llama-microbatches": Training("1:microbatch=2", inputs=PADDED),
        "gpt2-dp": replace(CLIPPED, layout="2:dp=2"),
        "llama-tp-sp": replace(CLIPPED, layout="2:tp=2,sp=1"),
        "gpt2-pp": replace(CLIPPED, layout="2:pp=2,microbatch=2"),
        "llama-zero3": replace(ADAMW, layout="2:dp=2,zero=3,microbatch=2"),
    }
    pipeline = "2:pp=2,microbatch=1,schedule="
    in_one_type = [
        ("llama-zero1", replace(ADAMW, layout="2:dp=2,zero=1"), "f32"),
        ("gpt2-zero2", replace(CLIPPED, layout="2:dp=2,zero=2,microbatch=2"), "f32"),
        ("llama-zero3-swap", replace(ADAMW, layout="2:dp=2,zero=3,swap=all"), "f32"),
        ("gpt2-interleaved", replace(CLIPPED, layout=f"{pipeline}interleaved,chunks=2"), "f32"),
        ("gpt2-zero-bubble", replace(CLIPPED, layout=f"{pipeline}zero-bubble"), "f32"),
        ("llama-v-swap", replace(CLIPPED, layout=f"{pipeline}v,swap=all"), "f32"),
        ("llama-ring", replace(CLIPPED, layout="2:cp=2,cp_mode=ring"), "bf16"),
        ("gpt2-ring-padded", Training("2:cp=2,cp_mode=ring", inputs=PADDED), "f32"),
        ("llama-heads", replace(CLIPPED, layout="2:cp=2,cp_mode=heads"), "f32"),
        ("llama-2d", replace(CLIPPED, layout="4:tp=4,tp_mode=2d"), "f32"),
        ("gpt2", CLIPPED, "f16"),
        ("llama-adamw", ADAMW, "f16"),
        ("llama-zero2", replace(CLIPPED, layout="2:dp=2,zero=2"), "f16"),
    ]
    return [
        *(tiny_case(*pair, dtype) for pair in in_two_types.items() for dtype in ("f32", "bf16")),
        *(tiny_case(*triple) for triple in in_one_type),
    ]


def attention_cases() -> list[Case]:
    """Several blocks long, so that tiles are skipped."""
    long = {name: replace(layer, length=600, depth=64) for name, layer in LAYERS.items()}
    layers = {name: replace(layer, dtype="bf16") for name, layer in long.items()} | {
        "everything-f32": long["everything"],
        "everything-deep": replace(EVERYTHING, length=333, depth=128, dtype="bf16"),
        "sunken": SUNKEN,
    }
    fused, unfused = (Training(f"1:attention={form}") for form in ("fused", "unfused"))
    return [
        *(Case(f"attention-{name}", CHECKED, {}, fused, layer=layers[name]) for name in layers),
        Case("attention-sunken-unfused", ("parity",), {}, unfused, layer=SUNKEN),
    ]


def logits_cases(on_gpu: bool) -> list[Case]:
    """With GPT-2's vocabulary, 43 rows of 1,024 have over 2^31 logits, and 86 over 2^32."""
    config = gpt2(n_positions=1024, n_embd=64, n_head=1, n_layer=1)
    training = Training(length=1024 if on_gpu else 8, dtype="bf16", vocabulary=config["vocab_size"])
    return [
        Case(
            f"logits-past-2^{bits}",
            ("parity",),
            config,
            replace(training, layout=f"1:microbatch={rows},remat=none", batch=rows, rows=2 * rows),
            repeats_one_row=True,
        )
        for bits, rows in ((31, 43), (32, 86))
    ]


def export_cases() -> list[Case]:
    return [
        Case(
            f"{small.name}-small-{dtype}",
            CHECKED if dtype == "f32" else ("self-test",),
            small.config,
            Training(batch=small.batch, rows=small.batch, length=small.seq, dtype=dtype),
        )
        for small in SMALL_EXPORTS
        for dtype in ("f32", "bf16")
    ]


def timed_cases(workload: Workload, dtype: str, variants: list[str]) -> list[Case]:
    training = Training(batch=workload.batch, length=workload.seq, optimizer="adamw", dtype=dtype)
    parts = ("self-test", "speed", "memory")
    cases = [Case(workload.name, parts, workload.config, training, workload.name)]
    for variant in variants:
        name, _, pins = variant.rpartition(":")
        if name in ("", workload.name):
            pinned = replace(training, layout=f"1:{pins}")
            cases.append(
                Case(f"{workload.name}:{pins}", parts[1:], workload.config, pinned, workload.name)
            )
    return cases


def list_cases(on_gpu: bool, variants: list[str]) -> list[Case]:
    """A variant is "PINS" or "WORKLOAD:PINS"."""
    mid_gpt2, mid_llama = (
        replace(MID, vocabulary=config["vocab_size"]) for config in (MID_GPT2, MID_LLAMA)
    )
    cases = [
        Case("gpt2-mid-bf16", (*CHECKED, "memory"), MID_GPT2, mid_gpt2),
        Case("gpt2-mid-f32", CHECKED, MID_GPT2, replace(mid_gpt2, dtype="f32")),
        Case("llama-mid-bf16", CHECKED, MID_LLAMA, replace(mid_llama, inputs=PADDED)),
        *tiny_cases(),
        Case("mixtral-ep-f32", ("ranks",), MIXTRAL, replace(CLIPPED, layout="2:dp=2,ep=2")),
        *attention_cases(),
        *logits_cases(on_gpu),
        *export_cases(),
        Case("gpt2-dropout", ("self-test",), TINY["gpt2"] | DROPOUT, Training(dtype="bf16")),
        Case("llama-mid-dp", ("memory",), MID_LLAMA, replace(mid_llama, layout="2:dp=2")),
    ]
    for workload in GPU_WORKLOADS if on_gpu else CPU_WORKLOADS:
        cases += timed_cases(workload, "bf16" if on_gpu else "f32", variants)
    return cases
