"""CUDA binaries train under the stand-ins for the driver, cuBLASLt and NCCL."""

import itertools
import re
import subprocess
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from one_rank import assert_resumes
from product import (
    DROPOUT,
    FAILED,
    cluster_flags,
    command_line,
    read_log,
    run,
    write_config,
    write_tokens,
)
from profiles import read_profile
from reference import (
    TOLERANCES,
    Training,
    assert_same_training,
    assert_same_training_by_plan,
    save_random_model,
)
from standins import SHUFFLED, SIDE_STREAMS_EARLY, SIDE_STREAMS_LATE, STANDINS, use_standins

REFUSED = 70

SMALL = Training(device="h100", batch=4, rows=8)
LAYOUTS = [
    "1",
    "2:dp=2",
    "2:tp=2,sp=1",
    "2:pp=2,microbatch=2",
    "1:swap=all,microbatch=2",
]
OTHER_ORDERS = [{"SEED": SIDE_STREAMS_EARLY}, {"SEED": SHUFFLED}]
DELAYS = [{"SEED": SIDE_STREAMS_EARLY, "DELAY": way} for way in ("to-host", "to-device")]
PIPELINE = "2:pp=2,microbatch=1"
# Where communication and copies run beside kernels.
OVERLAPPED = {
    "gpt2 zero 1": replace(SMALL, layout="2:dp=2,zero=1,microbatch=1", dtype="bf16"),
    "llama zero 2": replace(SMALL, layout="2:dp=2,zero=2,microbatch=1", optimizer="adamw"),
    "gpt2 zero 3, tp": replace(SMALL, layout="4:dp=2,zero=3,tp=2,sp=1", dtype="f16", clip=0.5),
    "llama zero 2, swap": replace(SMALL, layout="4:dp=2,zero=2,pp=2,microbatch=1,swap=all"),
    "gpt2 interleaved": replace(SMALL, layout=f"{PIPELINE},schedule=interleaved,chunks=2"),
    "llama zero-bubble": replace(SMALL, layout=f"{PIPELINE},schedule=zero-bubble", dtype="f16"),
    "gpt2 v": replace(SMALL, layout=f"{PIPELINE},schedule=v"),
}
# What tiny models do not reach: rows that a block shares, and attention over several tiles.
WIDE: dict[str, Any] = {"vocab_size": 1203, "head_dim": 16, "max_position_embeddings": 150}
OTHER_PATHS = {
    "llama wide": (WIDE, replace(SMALL, batch=1, rows=2, length=150)),
    "llama wide, bf16": (WIDE, replace(SMALL, batch=1, rows=2, length=150, dtype="bf16")),
    "llama with its logits in shared memory": (
        {"vocab_size": 17001, "num_hidden_layers": 1},
        replace(SMALL, batch=1, rows=2),
    ),
    "llama padded, adamw": (
        {},
        replace(SMALL, inputs=("attention_mask", "labels"), optimizer="adamw", clip=0.5),
    ),
    "llama unfused": ({}, replace(SMALL, layout="1:attention=unfused,remat=full")),
    "llama gathers of many short rows": (
        {"num_hidden_layers": 1},
        replace(SMALL, layout="2:tp=2,sp=1,microbatch=17", batch=17, rows=17, length=9),
    ),
    "gpt2 uneven tp": ({}, replace(SMALL, layout="3:tp=3,sp=1")),
    "gpt2 all axes": ({}, replace(SMALL, layout="8:dp=2,tp=2,sp=1,pp=2,microbatch=1,swap=all")),
}


@pytest.fixture(autouse=True)
def _standins(monkeypatch: pytest.MonkeyPatch) -> None:
    use_standins(monkeypatch)
    monkeypatch.setenv("OSLO_STANDIN_SEED", str(SIDE_STREAMS_LATE))


def assert_same_bits(command: str, orders: list[dict[str, Any]]) -> None:
    """With each set of variables, `command` trains the weights of run/."""
    for variables in orders:
        with pytest.MonkeyPatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(f"OSLO_STANDIN_{name}", str(value))
            run(f"{command} --out again --overwrite")
        is_same = trained_weights("again") == trained_weights("run")
        assert is_same, variables


def trained_weights(out: str) -> bytes:
    return Path(out, "model.safetensors").read_bytes()


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_parity_in_any_order(family: str, layout: str, dtype: str) -> None:
    save_random_model(family)
    command = assert_same_training(replace(SMALL, layout=layout, dtype=dtype))
    assert_same_bits(command, OTHER_ORDERS)


@pytest.mark.parametrize("case", OVERLAPPED)
def test_overlap_in_any_order(case: str) -> None:
    save_random_model(case.split()[0])
    assert_same_bits(assert_same_training(OVERLAPPED[case]), OTHER_ORDERS)


def test_an_overflow_is_skipped_as_on_the_cpu() -> None:
    write_config("llama", num_hidden_layers=1)
    write_tokens()
    train = "oslo train model --data data.npy --batch 2 --dtype f16 --steps 8 --loss-scale 4194304"
    run(f"{train} --cluster local:1 --out cpu")
    run(f"{train} {cluster_flags('2:dp=2,zero=2,swap=optimizer', 'h100')}")
    assert 0 < read_log("skipped_steps")[-1] < 7
    assert read_log("loss_scale") == read_log("loss_scale", "cpu")
    loss_tolerance, norm_tolerance, _ = TOLERANCES["f16"]
    assert read_log("loss") == pytest.approx(read_log("loss", "cpu"), rel=loss_tolerance)
    for norm, on_cpu in zip(read_log("grad_norm"), read_log("grad_norm", "cpu"), strict=True):
        # A skipped step has none.
        assert norm == (on_cpu and pytest.approx(on_cpu, rel=norm_tolerance))


def test_delayed_copies_change_no_bit() -> None:
    """Over three steps, so that a copy could also meet one of the step before."""
    write_config("llama", num_hidden_layers=1)
    write_tokens()
    train = "oslo train model --data data.npy --batch 4 --steps 3 --clip 0 --cluster h100:1"
    train += " --pin microbatch=2,remat=none"
    run(f"{train},swap=none")
    assert_same_bits(f"{train},swap=all", DELAYS)
    assert read_log("host_bytes") == [0] * 3
    assert min(read_log("host_bytes", "again")) > 0


def test_checkpoints_pass_between_back_ends() -> None:
    offloaded = "2:dp=2,zero=3,swap=state"
    assert_resumes([(offloaded, "h100"), ("3:dp=3,zero=1", "local"), (offloaded, "h100")])


def test_a_profile_leaves_the_streams_apart() -> None:
    """The stand-ins' clock tells only the order in which events were reached."""
    write_config("llama", num_hidden_layers=1)
    write_tokens(length=4)
    cluster = cluster_flags(f"{PIPELINE},swap=all", "h100")
    train = f"oslo train model --data data.npy --batch 2 --steps 2 {cluster}"
    run(train)
    assert_same_bits(f"{train} --profile", [{"SEED": SHUFFLED}, {"SEED": SIDE_STREAMS_LATE}])
    for lanes in read_profile("again").values():
        assert lanes.keys() == {"compute", "collectives", "transfers", "to host", "to device"}
        # Side streams ran as late as they might, so kernels ended while a copy was queued.
        kernels = [piece for piece in lanes["compute"] if piece.kind == "kernel"]
        copies = lanes["to host"] + lanes["to device"]
        assert any(copy.start < kernel.end < copy.end for copy in copies for kernel in kernels)
        assert "wait: to_device" in {piece.name for piece in lanes["compute"]}


@pytest.mark.parametrize("case", OTHER_PATHS)
def test_other_paths(case: str, monkeypatch: pytest.MonkeyPatch) -> None:
    changes, training = OTHER_PATHS[case]
    monkeypatch.setenv("OSLO_STANDIN_SEED", str(SHUFFLED))
    save_random_model(case.split()[0], **changes)
    assert_same_training(training)


@pytest.mark.parametrize("layout", ["1", "4:tp=2,sp=1,pp=2,microbatch=2"])
def test_dropout_matches_the_cpu(layout: str) -> None:
    def train(out: str, cluster: str) -> list[float]:
        flags = "--batch 4 --steps 3 --lr 1e-3 --seed 3 --dtype f32"
        run(f"oslo train model --data data.npy {flags} {cluster} --out {out}")
        return read_log("loss", out) + read_log("grad_norm", out)

    write_config("gpt2", **DROPOUT)
    write_tokens()
    wanted = train("cpu", cluster_flags("1"))
    assert train("gpu", cluster_flags(layout, "h100")) == pytest.approx(wanted, rel=1e-4)


@pytest.mark.parametrize(
    ("family", "dtype"), [*itertools.product(["gpt2", "llama"], ["f32", "bf16"]), ("gpt2", "f16")]
)
def test_self_test(family: str, dtype: str) -> None:
    write_config(family, **DROPOUT)
    run(f"oslo build model --batch 2 --dtype {dtype} {cluster_flags('2:pp=2', 'h100')} -o trainer")
    assert re.fullmatch(r"all \d+ kernels .* match .*\n", run("./trainer self-test").stdout)


@pytest.mark.parametrize(("layout", "dtype"), [("1", "f32"), ("1", "bf16"), ("2:tp=2,sp=0", "f32")])
def test_parity_without_epilogues(layout: str, dtype: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("OSLO_STANDIN_EPILOGUES", "0")
    save_random_model("gpt2")
    assert_same_training(replace(SMALL, layout=layout, dtype=dtype))


def test_remat_changes_no_bit_by_either_route(monkeypatch: pytest.MonkeyPatch) -> None:
    def train(remat: str, epilogues: int) -> bytes:
        monkeypatch.setenv("OSLO_STANDIN_EPILOGUES", str(epilogues))
        out, cluster = f"{remat}{epilogues}", cluster_flags(f"1:microbatch=2,remat={remat}", "h100")
        run(f"oslo train model --data data.npy --batch 2 --steps 3 --lr 0.01 {cluster} --out {out}")
        return trained_weights(out)

    write_config("gpt2", attn_pdrop=0.2)
    write_tokens()
    fused, apart = ({train(remat, offered) for remat in ("none", "full")} for offered in (1, 0))
    # An epilogue rounds once, so the two routes do differ.
    assert (len(fused), len(apart), len(fused | apart)) == (1, 1, 2)


def test_self_test_names_missing_epilogues(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("OSLO_STANDIN_EPILOGUES", "0")
    write_config("gpt2")
    run(f"oslo build model --batch 2 {cluster_flags('1', 'h100')} -o trainer")
    *notes, verdict = run("./trainer self-test").stdout.splitlines()
    assert any("plus bias plus addend by epilogue" in note for note in notes)
    assert all(note.endswith("so its fallback runs") for note in notes)
    assert verdict.startswith("all ")


def edit_kernels(pattern: str, replacement: str) -> None:
    edits = 0
    for file in Path("nvvm").glob("*.ll"):
        text, count = re.subn(pattern, replacement, file.read_text())
        file.write_text(text)
        edits += count
    assert edits > 0


FIT = "./trainer fit --data data.npy --steps 1 --overwrite --timeout 60"


def build_sound_binary(layout: str, monkeypatch: pytest.MonkeyPatch) -> None:
    """It trains without a flaw, under stand-ins in which faults can be planted."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(STANDINS / "faulty"), prepend=":")
    save_random_model("gpt2")
    write_tokens()
    cluster = cluster_flags(layout, "h100")
    run(f"oslo build model --data data.npy --batch 4 --dtype f32 {cluster} -o trainer")
    run(f"{FIT} --out sound")


def assert_wrong_numbers() -> None:
    """Training meets poison, or strays further than a test of parity allows."""
    done = subprocess.run(
        command_line(FIT), capture_output=True, text=True, timeout=600, check=False
    )
    if done.returncode != 0:
        assert re.search("is (not a number|infinite)", done.stderr)
        return
    _, tolerance, _ = TOLERANCES["f32"]
    assert read_log("grad_norm") != pytest.approx(read_log("grad_norm", "sound"), rel=tolerance)


@pytest.mark.parametrize("layout", ["2:dp=2,zero=3", "2:pp=2,schedule=1f1b"])
def test_dropped_waits_of_communication(layout: str, monkeypatch: pytest.MonkeyPatch) -> None:
    build_sound_binary(f"{layout},microbatch=1", monkeypatch)
    for fault, seeds in {
        "communication-is-not-awaited": [SIDE_STREAMS_LATE, SIDE_STREAMS_EARLY, SHUFFLED],
        "communication-does-not-wait": [SIDE_STREAMS_EARLY],
    }.items():
        monkeypatch.setenv("OSLO_PLANTED_FAULT", fault)
        for seed in seeds:
            monkeypatch.setenv("OSLO_STANDIN_SEED", str(seed))
            assert_wrong_numbers()


class TestPlantedFaults:
    @pytest.fixture(autouse=True)
    def _sound_binary(self, _standins: None, monkeypatch: pytest.MonkeyPatch) -> None:
        build_sound_binary("1:swap=all,microbatch=2", monkeypatch)

    def named_by_self_test(self) -> set[str]:
        """The kinds of work that it finds wrong."""
        lines = run("./trainer self-test", FAILED).stdout.splitlines()
        assert all(re.search(r"differs in \d+ of \d+ elements; element", line) for line in lines)
        return {line.split()[0] for line in lines}

    @pytest.mark.parametrize(
        ("fault", "seed"),
        [("copies-are-not-awaited", SIDE_STREAMS_LATE), ("copies-do-not-wait", SIDE_STREAMS_EARLY)],
    )
    def test_dropped_event(self, fault: str, seed: int, monkeypatch: pytest.MonkeyPatch) -> None:
        monkeypatch.setenv("OSLO_PLANTED_FAULT", fault)
        monkeypatch.setenv("OSLO_STANDIN_SEED", str(seed))
        assert_wrong_numbers()

    def test_a_delay_brings_out_a_dropped_event(self, monkeypatch: pytest.MonkeyPatch) -> None:
        monkeypatch.setenv("OSLO_PLANTED_FAULT", "copies-are-not-awaited")
        monkeypatch.setenv("OSLO_STANDIN_SEED", str(SIDE_STREAMS_EARLY))
        for delay in DELAYS:
            monkeypatch.setenv("OSLO_STANDIN_DELAY", str(delay["DELAY"]))
            assert_wrong_numbers()

    def test_transposed_operand(self, monkeypatch: pytest.MonkeyPatch) -> None:
        monkeypatch.setenv("OSLO_PLANTED_FAULT", "transposed-operand")
        assert_wrong_numbers()
        assert self.named_by_self_test() == {"matmul"}

    def test_wrong_arithmetic(self) -> None:
        edit_kernels("fsub ", "fadd ")
        assert self.named_by_self_test() == {"kernel", "attention"}

    def test_missing_barrier(self) -> None:
        edit_kernels(r".*call void @llvm\.nvvm\.barrier\.cta\.sync.*", "")
        assert_wrong_numbers()

    def test_out_of_bounds_access(self) -> None:
        array = "ptr addrspace(3) @sharedMemory"
        edit_kernels(re.escape(array), f"ptr addrspace(3) getelementptr (i8, {array}, i64 -16)")
        assert "out of bounds of the shared array" in run(FIT, REFUSED).stderr


def test_head_in_pieces_and_a_swapped_tensor() -> None:
    save_random_model("gpt2")
    training = replace(SMALL, layout="2:tp=2,sp=1,microbatch=2")
    assert_same_training_by_plan(training, "--swap mlp.up", pieces=3)
