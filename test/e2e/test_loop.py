"""The training loop: its length, rates and stops, and what it shows. One binary, run many ways."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator
from test_commands import list_descendants
from test_run_report import report
from transformers import optimization

import oslo_opt
from checkpoints import saved_steps
from figures import check_figures
from jobs import Job
from product import FAILED, ROOT, STOPPED, WRONG_USAGE, read_json, read_log, refusal, run

DATA = "data.safetensors"
# Five steps to an epoch, of which the last is short.
ROWS, BATCH = 140, 32
OVERFITS = "--lr 0.003 --val-data val.safetensors --eval-every 2"


@pytest.fixture(scope="module")
def trainer(tmp_path_factory: pytest.TempPathFactory) -> oslo_opt.Trainer:
    path = tmp_path_factory.mktemp("loop") / "trainer"
    return oslo_opt.build(ROOT / "docs/examples/mlp.mlir", path=path, cluster="local:2", pin="dp=2")


@pytest.fixture(autouse=True)
def _files(_sandbox: None, trainer: oslo_opt.Trainer) -> None:
    Path("trainer").symlink_to(trainer.path)
    random = np.random.default_rng(0)
    for name in (DATA, "val.safetensors"):
        features = random.normal(size=(ROWS, 64)).astype(np.float32)
        labels = (features[:, :10] + random.normal(size=(ROWS, 10))).argmax(1)
        save_file({"features": features, "labels": labels}, name)


def fit(flags: str, status: int = 0) -> subprocess.CompletedProcess[str]:
    return run(f"./trainer fit --data {DATA} {flags}", status)


def records(out: str = "run") -> list[dict[str, Any]]:
    return [json.loads(line) for line in Path(out, "log.jsonl").read_text().splitlines()]


def validations(key: str = "val_loss", out: str = "run") -> dict[int, float]:
    return {record["step"]: record[key] for record in records(out) if key in record}


def assert_same_run(got: str, wanted: str) -> None:
    for key in ("loss", "lr", "epoch"):
        assert read_log(key, got) == read_log(key, wanted)
    assert validations(out=got) == validations(out=wanted)
    weights = [Path(out, "model.safetensors").read_bytes() for out in (got, wanted)]
    assert weights[0] == weights[1]


def make_optimizer() -> torch.optim.Optimizer:
    return torch.optim.SGD([torch.zeros(1)], lr=0.01)


def test_epochs_and_throughput(trainer: oslo_opt.Trainer) -> None:
    started = time.time()
    lines = fit("--epochs 3").stdout.splitlines()
    assert read_log("epoch") == [1] * 5 + [2] * 5 + [3] * 5
    plan = trainer.plan.json
    for record in records():
        samples = BATCH if record["step"] % 5 else ROWS % BATCH
        assert record["samples_per_s"] == pytest.approx(samples / record["step_s"], 1e-4)
        flops = plan["model"]["flops"] * samples / BATCH / record["step_s"]
        peak = 2 * plan["cluster"]["product_flops_f32"]
        assert record["mfu"] == pytest.approx(flops / peak, 1e-3)
        assert started < record["time"] < time.time()
    assert lines[-2].startswith("step 15/15")
    assert "samples/s" in lines[-2]
    assert "drop one" in refusal(f"./trainer fit --data {DATA} --epochs 1 --steps 2", WRONG_USAGE)


@pytest.mark.parametrize(
    ("flags", "name", "settings"),
    [
        ("linear", "linear", {}),
        ("linear --min-lr 0.002", "polynomial", {"lr_end": 0.002}),
        ("cosine --min-lr 0.002", "cosine_with_min_lr", {"min_lr": 0.002}),
        ("wsd --min-lr 0.002", "warmup_stable_decay", {"num_decay_steps": 3, "min_lr_ratio": 0.2}),
        (
            "wsd --decay-steps 9 --decay-shape 1-sqrt",
            "warmup_stable_decay",
            {"num_decay_steps": 9, "decay_type": "1-sqrt"},
        ),
    ],
)
def test_schedules_equal_transformers(flags: str, name: str, settings: dict[str, Any]) -> None:
    fit(f"--steps 30 --warmup 4 --lr 0.01 --no-save --lr-schedule {flags}")
    schedule = optimization.get_scheduler(name, make_optimizer(), 4, 30, settings)
    for rate in read_log("lr"):
        assert rate == pytest.approx(schedule.get_last_lr()[0], 1e-8)
        schedule.optimizer.step()
        schedule.step()


@pytest.mark.parametrize(("key", "mode"), [("val_loss", "min"), ("val_accuracy", "max")])
def test_plateaus_equal_torch(key: str, mode: str) -> None:
    settings: dict[str, Any] = {"factor": 0.5, "patience": 1, "cooldown": 2, "threshold": 0.01}
    flags = " ".join(f"--plateau-{name} {value}" for name, value in settings.items())
    flags += f" --monitor {key}"
    fit(f"{OVERFITS} --lr 0.01 --steps 60 --lr-schedule plateau --min-lr 0.001 {flags}")
    optimizer = make_optimizer()
    schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, mode, min_lr=0.001, **settings)
    for record in records():
        assert record["lr"] == pytest.approx(optimizer.param_groups[0]["lr"], 1e-8)
        if key in record:
            schedule.step(record[key])
    assert read_log("lr")[-1] == 0.001


def test_early_stopping_keeps_the_best_and_resumes(open_page: Any) -> None:
    flags = (
        f"{OVERFITS} --steps 500 --early-stop 5 --keep-best --keep-last 1 "
        "--lr-schedule plateau --plateau-patience 1 --plateau-factor 0.9"
    )
    said = fit(flags).stdout
    losses = validations()
    best = min(losses, key=losses.__getitem__)
    assert best > 2
    assert max(losses) == len(records()) == best + 5 * 2
    assert "val_loss did not improve in 5 checks" in said
    assert saved_steps() == [best, best + 10]
    measured = run("./trainer evaluate --weights run/checkpoints/best --data val.safetensors")
    assert f"loss {losses[best]:.6g} " in measured.stdout

    text, document = report()
    assert f"stopped after {best + 10} of 500 steps: val_loss did not improve" in text
    assert f"checkpoints/best is that of step {best}, by val_loss" in text
    assert document["validation"][0]["best"] == losses[best]
    assert "/validation/0/best" in check_figures(open_page("report.html"), document)

    # Each start takes one step, and the last finds the run over.
    fit(f"{flags} --steps {best} --out broken")
    for _ in range(9):
        fit(f"{flags} --out broken --resume --time-limit 0.000001", STOPPED)
    for _ in range(2):
        fit(f"{flags} --out broken --resume")
        assert_same_run("broken", "run")
        assert saved_steps("broken") == saved_steps()


def test_a_time_limit_saves_and_says_so() -> None:
    said = fit("--steps 100000000 --time-limit 1s", STOPPED).stdout
    assert saved_steps() == [len(records())]
    assert "add --resume to go on" in said
    assert not Path("run/model.safetensors").exists()
    assert report()[1]["stopped"]["reason"] == "time_limit"


def test_a_nan_keeps_the_last_good_checkpoint() -> None:
    flags = "--steps 9 --save-every 1 --keep-last 1 --resume"
    fit(f"{flags} --out whole")
    fit(f"{flags} --steps 4")
    message = fit(f"{flags} --lr 1e38", FAILED).stderr
    assert "the loss of step 6 is not a number" in message
    assert "--resume goes on from" in message
    assert saved_steps() == [4]
    assert next(Path("run/checkpoints").glob("step-*")).name in message
    fit(flags)
    assert_same_run("run", "whole")
    assert read_json("run/run.json")["ended"]["reason"] == "finished"


def assert_events_match_log() -> None:
    old = event_accumulator.EventAccumulator("run/tensorboard").Reload()
    new = plugin_event_accumulator.EventAccumulator(
        "run/tensorboard", tensor_size_guidance={"scalars": 0}
    )
    new.Reload()
    for key in ("loss", "lr", "val_loss", "samples_per_s"):
        logged = validations(key)
        assert [event.step for event in new.Tensors(key)] == list(logged)
        assert {event.step: event.value for event in old.Scalars(key)} == pytest.approx(
            logged, 1e-5
        )
        assert len(old.Scalars(key)) == len(logged)


def test_tensorboard_reads_a_resumed_run() -> None:
    flags = f"{OVERFITS} --tensorboard --save-every 4"
    fit(f"{flags} --steps 7")
    assert_events_match_log()
    # As a kill in step 7 leaves it, in the middle of a line and of a record.
    subprocess.run("rm -r run/checkpoints/step-*7", shell=True, check=True)
    for file in (Path("run/log.jsonl"), *Path("run/tensorboard").iterdir()):
        file.write_bytes(file.read_bytes()[:-9])
    fit(f"{flags} --steps 5 --resume --lr 0.1")
    assert_events_match_log()
    fit(f"{flags} --steps 3 --overwrite")
    assert_events_match_log()


def test_callbacks_set_the_rate_and_stop(trainer: oslo_opt.Trainer) -> None:
    seen = []

    def steer(record: dict[str, Any], control: oslo_opt.Control) -> None:
        if record["step"] in (2, 6):
            control.set_lr(0 if record["step"] == 2 else None)
        if record["step"] == 2:
            control.save()
        if record["step"] == 4:
            control.stop()

    flags: dict[str, Any] = {"steps": 8, "lr": 0.5, "resume": True, "out": "run"}
    callbacks = [lambda record, _: seen.append(record), steer]
    first = oslo_opt.fit(trainer, DATA, callbacks=callbacks, **flags)
    assert (first.ending, seen, saved_steps()) == ("callback", first.log, [2, 4])
    # On each rank, so the next two steps changed nothing.
    fit("--steps 2 --lr 0.5 --out two")
    assert Path("two/model.safetensors").read_bytes() == Path("run/model.safetensors").read_bytes()
    assert oslo_opt.fit(trainer, DATA, callbacks=steer, **flags).ending == "finished"
    assert read_log("lr") == [0.5, 0.5, 0, 0, 0, 0, 0.5, 0.5]


def test_an_exception_in_a_callback_saves(trainer: oslo_opt.Trainer) -> None:
    earlier, processes = set(list_descendants(os.getpid())), []

    def fail(record: dict[str, Any], control: oslo_opt.Control) -> None:
        if record["step"] == 3:
            processes.extend(set(list_descendants(os.getpid())) - earlier)
            control.set_lr(float("nan"))

    with pytest.raises(oslo_opt.OsloError, match="the rate is nan") as caught:
        oslo_opt.fit(trainer, DATA, steps=100, callbacks=fail)
    assert "resume=True" in caught.value.__notes__[0]
    assert saved_steps() == [3] == [len(records())]
    assert [Path(f"/proc/{process}").exists() for process in processes] == [False] * 3


@pytest.mark.parametrize("callbacks", ["()", "lambda record, control: None"])
@pytest.mark.parametrize("blow", ["notebook", "terminal", "kill"])
def test_an_interrupted_python_saves(blow: str, callbacks: str) -> None:
    Path("script.py").write_text(f"""
import oslo_opt
trainer = oslo_opt.Trainer("./trainer", None, None)
oslo_opt.fit(trainer, "{DATA}", steps=10**8, log_every=100, callbacks={callbacks})
""")
    python = Job(f"{sys.executable} script.py", TMPDIR=Path.cwd())
    try:
        python.await_steps()
        number = signal.SIGKILL if blow == "kill" else signal.SIGINT
        (os.killpg if blow == "terminal" else os.kill)(python.pid, number)
        errors = python.end(-number)
    finally:
        python.kill()
    assert blow == "kill" or "out='run', resume=True" in errors
    assert saved_steps() == [len(records())]


def test_a_report_names_the_rank_that_died(open_page: Any) -> None:
    job = Job(f"./trainer fit --data {DATA} --steps 100000000")
    try:
        job.await_steps()
        os.kill(job.rank(1), signal.SIGKILL)
        job.end(FAILED)
    finally:
        job.kill()
    text, document = report()
    assert f"failed after {len(records()):,} of 100,000,000 steps: rank 1" in text
    assert "/stopped/message" in check_figures(open_page("report.html"), document)


def test_epochs_of_unknown_length(trainer: oslo_opt.Trainer) -> None:
    class Rows(torch.utils.data.IterableDataset):
        def __iter__(self) -> Any:
            for row in range(2 * BATCH + 1):
                yield {"features": np.full(64, row / 99, np.float32), "labels": row % 10}

    whole = oslo_opt.fit(trainer, Rows(), epochs=2, out="whole")
    assert [record["epoch"] for record in whole.log] == [1, 1, 1, 2, 2, 2]
    assert oslo_opt.fit(trainer, Rows(), epochs=2, time_limit=1e-6).ending == "time_limit"
    assert "stopped after 1 step: it reached" in report()[0]
    for _ in range(2):
        assert oslo_opt.fit(trainer, Rows(), epochs=2, resume=True).losses == whole.losses
    with pytest.raises(oslo_opt.CompilerError, match="give --steps"):
        oslo_opt.fit(trainer, Rows(), epochs=2, lr_schedule="cosine", out="decay")


def test_an_interrupted_model_has_its_weights(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr("tempfile.tempdir", str(Path.cwd()))
    model, data = torch.nn.Linear(5, 3), (torch.randn(8, 5), torch.randint(3, (8,)))
    built = oslo_opt.build(model, data, path="linear", loss=torch.nn.functional.cross_entropy)
    start = {name: value.clone() for name, value in model.state_dict().items()}

    def interrupt(record: dict[str, Any], _: oslo_opt.Control) -> None:
        if record["step"] == 3:
            raise KeyboardInterrupt

    def train(**flags: Any) -> list[float]:
        model.load_state_dict(start)
        oslo_opt.fit(built, data, lr=0.1, **flags)
        return list(model.bias.tolist())

    wanted = train(steps=3)
    assert not list(Path().glob("oslo-run-*"))
    with pytest.raises(KeyboardInterrupt):
        train(steps=9, callbacks=interrupt)
    assert model.bias.tolist() == wanted
    (kept,) = Path().glob("oslo-run-*")
    assert train(steps=9, out=kept, resume=True, time_limit=1e-6) == train(steps=4)


def test_sigterm_to_python_saves_a_streamed_run(trainer: oslo_opt.Trainer) -> None:
    Path("feed.py").write_text(f"""
import itertools, pathlib, oslo_opt, safetensors.numpy
batches = itertools.repeat(safetensors.numpy.load_file({DATA!r}))
trainer = oslo_opt.Trainer(pathlib.Path("trainer").absolute(), None, None)
oslo_opt.fit(trainer, batches, steps=10**8, out="run")
""")
    for number, status in ((signal.SIGTERM, 128 + signal.SIGTERM), (signal.SIGKILL, -9)):
        shutil.rmtree("run", ignore_errors=True)
        job = Job(f"{sys.executable} feed.py", PYTHONPATH=ROOT / "tools/python", TMPDIR=Path.cwd())
        job.await_steps()
        job.process.send_signal(number)
        job.end(status)
        assert saved_steps() == read_log("step")[-1:]


def test_validation_says_which_weights_are_good() -> None:
    data = load_file(DATA)
    data["features"][4 * BATCH] = np.nan
    save_file(data, "nan.safetensors")
    flags = "--no-shuffle --val-data val.safetensors --eval-every 4 --keep-best --keep-last 1"
    assert "step-00000004" in fit(f"{flags} --data nan.safetensors", FAILED).stderr
    assert saved_steps() == [4]
    assert read_json("run/run.json")["best"]["step"] == 4

    flags = "--val-data val.safetensors --save-every 1 --keep-last 1 --out broken"
    fit(f"{flags} --steps 1")
    fit(f"{flags} --steps 2 --resume --lr 1e38")
    assert saved_steps("broken") == [1, 2]
    assert "further back" in fit(f"{flags} --steps 3 --resume", FAILED).stderr


def test_the_training_loss_is_checked_within_an_epoch() -> None:
    flags = "--steps 5 --monitor loss --eval-every 1 --early-stop 2 --early-stop-delta 100"
    assert "stopped after step 3" in fit(flags).stdout


def test_a_forgotten_metric_is_warned_of() -> None:
    flags = f"{OVERFITS} --keep-best --resume"
    fit(f"{flags} --steps 2 --monitor val_accuracy")
    assert "max val_accuracy" in fit(f"{flags} --steps 4").stderr


def test_lists_and_objects_in_a_file_of_flags() -> None:
    job = {
        "data": [DATA, "val.safetensors"],
        "betas": [0.8, 0.9],
        "group": {".*": {"lr_scale": 2}},
        "epochs": 1,
    }
    run(f"./trainer fit --config '{json.dumps(job)}' --steps 3")
    flags = "--betas 0.8,0.9 --group '.*:lr_scale=2' --steps 3 --out typed"
    fit(f"--data {DATA},val.safetensors {flags}")
    assert_same_run("run", "typed")


def test_files_of_the_user_in_the_folder_are_not_replaced() -> None:
    for name in ("run.json", "plan.json"):
        Path(name, name).parent.mkdir()
        Path(name, name).write_text("{}")
        assert f"another {name}" in fit(f"--out {name}", FAILED).stderr


def test_a_launcher_must_give_the_local_rank() -> None:
    assert "LOCAL_RANK" in Job(f"./trainer fit --data {DATA}", RANK=0, WORLD_SIZE=2).end(FAILED)


def test_a_trainer_evaluates_no_random_weights_unasked(trainer: oslo_opt.Trainer) -> None:
    with pytest.raises(oslo_opt.OsloError, match="give weights="):
        oslo_opt.evaluate(trainer, DATA)
