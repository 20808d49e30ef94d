"""The GPU pack's logic, with CPU binaries."""

import sys
import zipfile
from pathlib import Path

import pytest

from product import FAILED, PROGRAMS, ROOT, read_json, run
from reference import Training, errors_of_run, save_data, save_random_model


def make_pack(flags: str, monkeypatch: pytest.MonkeyPatch, status: int = 0) -> None:
    with monkeypatch.context() as making:
        making.setenv("PYTHONPATH", f"{ROOT}/tools/bench:{ROOT}/test/e2e")
        run(
            f"{sys.executable} {ROOT}/tools/bench/gpu_pack/make.py pack --cluster local"
            f" --oslo {PROGRAMS}/oslo {flags}",
            status,
        )


def verdicts() -> dict[str, dict[str, bool]]:
    return {
        part: {name: result["passed"] for name, result in results.items()}
        for part, results in read_json("gpu-pack.json")["parts"].items()
        if results
    }


@pytest.mark.parametrize(
    "case", ["llama-adamw-bf16", "attention-everything-deep", "unet3d-small-f32"]
)
def test_checks(case: str, monkeypatch: pytest.MonkeyPatch) -> None:
    make_pack(f"--only {case}", monkeypatch)
    run(f"{sys.executable} pack/run.py")
    assert verdicts() == {part: {case: True} for part in ("self-test", "parity")}


def test_profile(monkeypatch: pytest.MonkeyPatch) -> None:
    make_pack("--parts profile --only llama-v-swap", monkeypatch)
    run(f"{sys.executable} pack/run.py")
    assert verdicts() == {"profile": {"llama-v-swap-f32": True}}


@pytest.mark.parametrize(("rate", "passes"), [(1e-3, True), (1.15e-3, False)])
def test_adamw_in_bf16_is_judged(rate: float, passes: bool) -> None:
    """GPT-2's key bias has no gradient but rounding noise."""
    training = Training(optimizer="adamw", dtype="bf16")
    save_random_model("gpt2")
    file, data = save_data(training)
    flags = training.fit_flags.replace("--lr 0.001", f"--lr {rate}")
    run(f"oslo train model --data {file} --cluster local:1 {training.build_flags} {flags}")
    errors = errors_of_run(data, training)
    changes = [errors[name] for name in errors if name.startswith("change")]
    assert {error <= tolerance for error, tolerance in changes} == {passes}


def test_a_trainer_that_hangs_takes_only_its_share(monkeypatch: pytest.MonkeyPatch) -> None:
    make_pack("--only llama-tiny", monkeypatch)
    with zipfile.ZipFile("pack/trainers.zip", "w") as archive:
        archive.writestr("shared", "#!/bin/sh\n")
        archive.writestr("llama-tiny", "exec sleep 600\n")
    run(f"{sys.executable} pack/run.py speed self-test --no-peers --minutes 0.1", FAILED)
    parts = read_json("gpu-pack.json")["parts"]
    assert "ran past" in parts["speed"]["llama-tiny"]["error"]
    assert parts["self-test"]["llama-tiny"]["passed"] is False


def test_a_failing_case_does_not_stop_the_others(monkeypatch: pytest.MonkeyPatch) -> None:
    make_pack("--only llama-tiny --variant tp=5 --variant remat=full", monkeypatch, FAILED)
    run(f"{sys.executable} pack/run.py speed memory --no-peers", FAILED)
    wanted = {"llama-tiny": True, "llama-tiny:tp=5": False, "llama-tiny:remat=full": True}
    assert verdicts() == {"speed": wanted, "memory": wanted}
    assert "error: " in Path("gpu-pack.json").read_text()
