"""The script of `oslo build --slurm`, under stand-ins for srun and scontrol."""

import os
import re
import shlex
import signal
from pathlib import Path

import pytest

from checkpoints import saved_steps
from jobs import Job
from product import FAILED, STOPPED, read_log, run, write_config, write_tokens
from standins import use_standins

# One task, which signals reach as they reach a job step.
SRUN = """#!/bin/bash
while [[ $1 == --* ]]; do shift; done
echo $$ >step.pid
exec "$@"
"""
SCONTROL = '#!/bin/bash\necho "$@" >>scontrol.calls\n'


def read_options(script):
    return dict(re.findall(r"^#SBATCH --([\w-]+)=?(.*)$", Path(script).read_text(), re.MULTILINE))


def submit(script, flags):
    for name, text in {"srun": SRUN, "scontrol": SCONTROL}.items():
        Path(name).write_text(text)
        Path(name).chmod(0o755)
    path = f"{Path.cwd()}:{os.environ['PATH']}"
    return Job(f"bash {shlex.quote(script)} {flags}", PATH=path, SLURM_JOB_ID=12)


def signal_step(number):
    os.kill(int(Path("step.pid").read_text()), number)


def test_a_job_requeues_only_before_its_time_limit():
    write_config("gpt2")
    write_tokens()
    name = "it's $(touch spoilt)\r\n#SBATCH --a\n#PBS -b"
    run(f"oslo build model --seq 20 --cluster local:1 --slurm -o {shlex.quote(name)}")
    script, calls = name + ".sbatch", Path("scontrol.calls")
    assert not re.search(rb"\r|^#SBATCH --a|^#PBS", Path(script).read_bytes(), re.MULTILINE)

    job = submit(script, "--data data.npy --steps 20000")
    job.await_steps()
    signal_step(signal.SIGUSR1)
    job.end(0)
    assert calls.read_text() == "requeue 12\n"

    # Slurm cancels a job by signalling its shell too.
    job = submit(script, "--data data.npy --steps 20000")
    job.await_steps()
    job.process.terminate()
    signal_step(signal.SIGTERM)
    job.end(STOPPED)

    steps = len(read_log("step")) + 2
    Path("job.json").write_text('{"save_every": 1, "keep_last": null}')
    submit(script, f"--data data.npy --steps {steps} --config job.json").end(0)
    assert len(saved_steps()) == 4
    run(f"./{shlex.quote(name)} fit --data data.npy --steps {steps} --out unbroken")
    assert read_log("loss") == read_log("loss", "unbroken")

    assert "missing.npy" in submit(script, "--data missing.npy").end(FAILED)
    assert calls.read_text() == "requeue 12\n"
    assert not Path("spoilt").exists()


@pytest.mark.parametrize(
    ("cluster", "wanted"),
    [
        ("local:3", {"nodes": "1", "ntasks": "3", "ntasks-per-node": "3", "gpus-per-node": None}),
        ("h100:16", {"nodes": "2", "ntasks": "16", "ntasks-per-node": "8", "gpus-per-node": "8"}),
    ],
)
def test_the_job_asks_for_the_plans_machines(cluster, wanted, monkeypatch):
    if "h100" in cluster:
        use_standins(monkeypatch)
    write_config("gpt2", n_layer=1, n_embd=64, n_head=2)
    run(f"oslo build model --batch 48 --seq 16 --cluster {cluster} --slurm -o trainer")
    options = read_options("trainer.sbatch")
    assert {key: options.get(key) for key in wanted} == wanted
    assert options["signal"] == "USR1@120"
