"""Checkpoints pass between layouts, and outlast kills, damage, full disks and careless flags."""

import fcntl
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import kill_resume
from checkpoints import assert_same_checkpoint, list_checkpoints, read_checkpoint, saved_steps
from jobs import Job, wait_until
from one_rank import assert_resumes
from product import (
    DROPOUT,
    FAILED,
    PROGRAMS,
    STOPPED,
    command_line,
    read_log,
    refusal,
    run,
    write_config,
    write_tokens,
)

FIT = "./trainer fit --data data.npy --lr 1e-3"


@pytest.mark.parametrize(
    "layouts",
    [
        ["3:dp=3,zero=3,swap=state", "4:dp=2,zero=1,pp=2", "1:swap=optimizer"],
        ["1:swap=all", "6:dp=2,zero=2,tp=3,swap=optimizer", "5:dp=5,zero=3"],
    ],
    ids=" ".join,
)
def test_each_step_under_another_layout(layouts: list[str]) -> None:
    assert_resumes([(layout, "local") for layout in layouts])


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A trainer of four ranks with frozen weights, and its unbroken run of six steps."""
    folder = tmp_path_factory.mktemp("built")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        write_config("gpt2", **DROPOUT)
        write_tokens(length=8)
        layout = "--cluster local:4 --pin dp=2,tp=2"
        run(f"oslo build model --batch 4 --seq 8 --freeze wte {layout} -o trainer")
        run(f"{FIT} --steps 6 --save-every 2 --out whole")
    return folder


@pytest.fixture
def _trainer(built):
    for name in ("trainer", "data.npy", "whole"):
        Path(name).symlink_to(built / name)


uses_trainer = pytest.mark.usefixtures("_trainer")


def assert_unbroken(out="run"):
    assert read_log("loss", out) == read_log("loss", "whole")
    assert_same_checkpoint(out, "whole")
    is_same = contents(out)["model.safetensors"] == contents("whole")["model.safetensors"]
    assert is_same


def contents(out):
    files = [path for path in Path(out).rglob("*") if path.is_file()]
    return {str(path.relative_to(out)): path.read_bytes() for path in files}


@uses_trainer
def test_ranks_share_the_writing_and_frozen_weights_are_written_once():
    first, _, last = list_checkpoints("whole")
    saved, model = read_checkpoint("whole"), load_file("whole/model.safetensors")
    for name, weight in model.items():
        assert np.array_equal(saved[name], weight), name
    frozen = "frozen-00000.bin"
    assert (first / frozen).samefile(last / frozen)
    changing = sum(t.nbytes for t in saved.values()) - saved["transformer.wte.weight"].nbytes
    sizes = [path.stat().st_size for path in last.glob("rank-*")]
    assert len(sizes) == 4
    assert changing <= sum(sizes) < 1.01 * changing
    assert min(sizes) > changing / 20


@uses_trainer
def test_a_short_snapshot_and_pruning_change_no_bit():
    run(f"{FIT} --steps 2 --save-every 1 --save-memory 70KiB")
    frozen = (list_checkpoints()[-1] / "frozen-00000.bin").stat().st_ino
    # The model's frozen weights come from a checkpoint that is gone by then.
    run(f"{FIT} --steps 5 --save-every 1 --keep-last 2 --resume")
    assert saved_steps() == [4, 5]
    assert (list_checkpoints()[-1] / "frozen-00000.bin").stat().st_ino == frozen
    # Without a last checkpoint, another --resume would turn the run back.
    run(f"{FIT} --steps 6 --resume")
    assert saved_steps() == [4, 5, 6]
    assert_unbroken()


@uses_trainer
def test_saves_by_time():
    run(f"{FIT} --steps 6 --save-every 1h --out hourly")
    assert saved_steps("hourly") == [6]
    run(f"{FIT} --steps 6 --save-every 0.000001s")
    assert saved_steps()[0] == 1
    assert_unbroken()


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@uses_trainer
@pytest.mark.parametrize(
    ("name", "harm"),
    [
        ("rank-00003.bin", flip_a_bit),
        ("rank-00001.bin", lambda path: path.write_bytes(path.read_bytes()[:-1])),
        ("rank-00002.bin", lambda path: shutil.copy(list_checkpoints()[0] / path.name, path)),
        ("manifest.json", Path.unlink),
        ("config.json", flip_a_bit),
    ],
    ids=["flipped", "cut", "of another step", "no manifest", "config"],
)
def test_the_one_before_a_damaged_checkpoint_is_used(name, harm):
    shutil.copytree("whole", "run")
    damaged = list_checkpoints()[-1]
    harm(damaged / name)
    assert str(damaged / name) in refusal("oslo export run -o exported")
    done = run(f"{FIT} --steps 6 --resume")
    assert done.stderr.startswith(f'warning: "{damaged / name}"')
    assert done.stderr.count("\n") == 1
    assert "from the checkpoint of step 4" in done.stdout
    assert Path(f"{damaged}.damaged-1").is_dir()
    assert_unbroken()


@uses_trainer
def test_a_run_with_no_whole_checkpoint_is_left_alone():
    shutil.copytree("whole", "run")
    for checkpoint in list_checkpoints():
        flip_a_bit(checkpoint / "frozen-00000.bin")
    before = contents("run")
    assert 'no checkpoint in "run/checkpoints" is whole' in refusal(f"{FIT} --steps 9 --resume")
    assert contents("run") == before


@uses_trainer
def test_a_full_disk_leaves_the_last_checkpoint_whole():
    if subprocess.run(["unshare", "-rm", "true"], check=False).returncode != 0:
        pytest.skip("this user cannot mount a file system in a namespace")
    size = sum(path.stat().st_size for path in list_checkpoints("whole")[0].iterdir())
    Path("disk").mkdir()
    # The second does not fit beside the first, which must not be deleted for it.
    script = f"""mount -t tmpfs -o size={size * 7 // 4} none disk || exit 9
        {FIT} --steps 6 --save-every 2 --keep-last 1 --out disk/run
        status=$?; cp -a disk/run run; exit $status"""
    done = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script], capture_output=True, text=True, check=False
    )
    assert done.returncode == FAILED, done.stderr
    assert done.stderr.count("\n") == 1
    assert "checkpoint of step 4 could not be saved" in done.stderr
    assert "no space left on device; that of step 2 is whole" in done.stderr
    assert [path.name for path in Path("run/checkpoints").iterdir()] == ["step-00000002"]
    run(f"{FIT} --steps 6 --resume")
    assert_unbroken()


@uses_trainer
def test_out_is_never_overwritten_unasked():
    shutil.copytree("whole", "run")
    before = contents("run")
    assert "add --resume to go on with it, add --overwrite" in refusal(FIT)
    checkpoint = list_checkpoints()[0]
    assert "would delete" in refusal(f"{FIT} --overwrite --weights {checkpoint}")
    assert "cannot read" in refusal(f"{FIT} --overwrite --weights missing")
    assert contents("run") == before

    Path("run/notes.txt").write_text("mine")
    run(f"{FIT} --steps 1 --overwrite")
    assert (saved_steps(), read_log("step")) == ([], [1])
    assert Path("run/notes.txt").exists()
    assert "holds a model" in refusal(FIT)

    # With no checkpoint --resume starts, but not over a trained model.
    trained = contents("run")["model.safetensors"]
    assert "run/earlier-1" in run(f"{FIT} --steps 6 --resume --save-every 6").stderr
    assert contents("run")["earlier-1/model.safetensors"] == trained
    assert read_log("step", "run/earlier-1") == [1]
    assert_unbroken()

    Path("other").mkdir()
    Path("other/config.json").write_text("{}")
    assert "holds another config.json" in refusal(f"{FIT} --out other --resume")


@uses_trainer
def test_two_runs_cannot_share_a_folder():
    endless = f"{FIT} --steps 1000000 --resume"
    with subprocess.Popen(command_line(endless), stdout=subprocess.DEVNULL) as first:
        try:
            while first.poll() is None and not Path("run/log.jsonl").exists():
                time.sleep(0.02)
            assert '"run" is in use by another run (process ' in refusal(endless)
        finally:
            first.terminate()


@uses_trainer
def test_weights_may_be_a_checkpoint_or_a_run():
    def start_of(weights):
        run(f"{FIT} --steps 1 --lr 0 --weights {weights} --out new --overwrite")
        return load_file("new/model.safetensors")

    shutil.copytree("whole", "run")
    shutil.rmtree(list_checkpoints()[-1])
    # The run has gone on since it saved its model.
    Path("run/checkpoints/model-step").write_text("2\n")
    wanted = read_checkpoint()
    for weights in ("run", list_checkpoints()[-1]):
        for name, weight in start_of(weights).items():
            assert np.array_equal(weight, wanted[name]), name


def test_a_few_kills(capsys):
    words = ["--kills", "5", "--steps", "30", "--oslo", str(PROGRAMS / "oslo")]
    status = kill_resume.main([*words, "--build-flags", "--cluster local:2 --pin dp=2,zero=3"])
    printed = capsys.readouterr()
    assert status == 0, printed.err
    assert "5 kills\n" in printed.out


@uses_trainer
def test_checkpoints_may_be_moved_away_during_a_run():
    job = Job(f"{FIT} --steps 100000 --save-every 5")
    for _ in range(2):
        wait_until(lambda: list(Path("run").glob("checkpoints/step-*")), "it saves")
        job.await_steps()
        for path in Path("run").glob("checkpoints/step-*"):
            path.rename(path.name)
    job.process.terminate()
    job.end(STOPPED)
    run(f"{FIT} --resume --steps {len(read_log('step')) + 1}")


@uses_trainer
def test_a_signal_before_the_first_step_overwrites_nothing():
    shutil.copytree("whole", "run")
    before = contents("run")
    with Path("run/.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        job = Job(f"{FIT} --overwrite")
        wait_until(lambda: len(job.processes()) == 5, "the ranks start")
        time.sleep(0.3)
        job.process.terminate()
        time.sleep(0.3)
    assert job.process.wait() != 0
    job.kill()
    Path("run/.lock").unlink(missing_ok=True)
    assert contents("run") == before


@uses_trainer
def test_a_run_that_goes_back_stands_for_its_checkpoint():
    shutil.copytree("whole", "run")
    for path in list_checkpoints("run")[1:]:
        shutil.rmtree(path)
    run(f"{FIT} --resume --steps 6 --time-limit 0.001s", STOPPED)
    assert "step-00000003" in run("./trainer evaluate --weights run --data data.npy").stdout
