"""--config FILE, for the compiler and for a planned binary."""

import json
from pathlib import Path

import pytest

from manual import read_blocks
from product import (
    FAILED,
    ROOT,
    WRONG_USAGE,
    read_json,
    read_log,
    refusal,
    run,
    write_config,
    write_tokens,
)

PLAN = "oslo plan model --config job.json --json plan.json"


def write_job(job, name="job.json"):
    Path(name).write_text(job if isinstance(job, str) else json.dumps(job))


def test_one_file_serves_building_and_fitting():
    write_config("gpt2")
    write_tokens()
    write_job(
        {
            "data": "data.npy",
            "plan": {"model": "model", "batch": 4, "set": {"n_layer": 1}, "cluster": "local:1"},
            "build": {"o": "trainer"},
            "fit": {"steps": 3, "lr": 0.5, "lr_schedule": "linear", "shuffle": False},
        }
    )
    run("oslo build --config job.json")
    run("./trainer fit --config job.json --lr 0.003 --out filed")
    flags = "--data data.npy --steps 3 --lr 0.003 --lr-schedule linear --no-shuffle"
    run(f"./trainer fit {flags} --out typed")
    run("oslo train --lr 0.003 --config=job.json --out trained")
    assert read_log("lr", "filed") == pytest.approx([0.003, 0.002, 0.001])
    assert read_log("loss", "filed") == read_log("loss", "typed") == read_log("loss", "trained")
    assert read_json("filed/config.json")["n_layer"] == 1

    # The binary cannot obey it, so it must not pass over it.
    write_job({"data": "data.npy", "batch": 8})
    assert '"batch" in "job.json"' in refusal("./trainer fit --config job.json", WRONG_USAGE)
    assert "did you mean '--warmup'?" in refusal("./trainer fit --warmupp 3", WRONG_USAGE)


def test_later_sources_replace_whole_flags():
    write_config("gpt2")
    write_job({"batch": 2, "seq": 8, "pin": {"zero": 1, "dp": 2}, "plan": {"batch": 4.0}})
    write_job({"seq": None, "cluster": "local:2"}, "more.json")
    run(f"{PLAN} --config more.json --pin tp=2")
    plan = read_json("plan.json")
    assert (plan["model"]["batch"], plan["model"]["seq"]) == (4, 40)
    assert (plan["layout"]["tp"], plan["layout"]["dp"]) == (2, 1)


def test_the_manuals_example_is_read():
    write_config("gpt2")
    write_tokens()
    blocks = read_blocks(ROOT / "docs/command-line.md")
    (example,) = (block.text for block in blocks if block.fence.startswith("json"))
    Path("job.json").write_text("\ufeff" + example.replace("\n", "\r\n"))
    run(f"{PLAN} --data data.npy")
    plan = read_json("plan.json")
    assert (plan["model"]["batch"], plan["layout"]["zero"]) == (16, 1)


@pytest.mark.parametrize(
    ("job", "status", "message"),
    [
        ({"clustr": "local"}, WRONG_USAGE, "did you mean '--cluster'?"),
        ({"plna": {"batch": 2}}, WRONG_USAGE, "did you mean 'plan'?"),
        ({"steps": 3}, WRONG_USAGE, "put the flags of another under its name"),
        ({"ghost_batch": "yes"}, WRONG_USAGE, "needs true or false"),
        ({"batch": 0}, WRONG_USAGE, "--batch needs"),
        ({"config": "job.json"}, WRONG_USAGE, "is not a flag"),
        ({"version": 2}, FAILED, "this release reads version 1"),
        ('{"batch": 2, "batch": 4}', FAILED, '"batch" twice'),
        ('{\n"batch": 2,,}', FAILED, "line 2"),
        ("batch: 2", FAILED, "is not JSON"),
        ("", FAILED, "is not JSON"),
        ("[1]", FAILED, "must hold an object"),
        ("{\0}\0", FAILED, "save it as UTF-8"),
        pytest.param("[" * 100_000, FAILED, "nests deeper", id="deep"),
    ],
)
def test_a_wrong_file_is_explained(job, status, message):
    write_job(job)
    assert message in refusal(PLAN, status)


def test_a_missing_file_is_named():
    assert 'cannot read "job.json": no such file' in refusal(PLAN)
    assert "is a directory" in refusal("oslo plan model --config .")
    assert "needs a value" in refusal("oslo plan model --config", WRONG_USAGE)
