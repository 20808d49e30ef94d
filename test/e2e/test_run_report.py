"""`oslo report RUN_DIR`, in the terminal, as JSON and as a page."""

import json
import re
import shutil
import statistics
from pathlib import Path
from typing import Any

import pytest
from playwright.sync_api import expect
from test_schema import problems

from figures import check_figures
from product import (
    FAILED,
    WRONG_USAGE,
    read_json,
    read_log,
    refusal,
    run,
    write_config,
    write_tokens,
)

FIT = "fit --data data.npy --no-save"


def report(folder: str = "run") -> tuple[str, Any]:
    """The text on one line, and the JSON. The page is in report.html."""
    text = run(f"oslo report {folder} --json report.json --html report.html").stdout
    lines = text.splitlines()
    assert len(lines) <= 44
    assert max(map(len, lines)) <= 80
    document = read_json("report.json")
    assert not problems(document, "run")
    return " ".join(text.split()), document


def series(document: Any, key: str) -> Any:
    return next(curve for curve in document["curves"]["series"] if curve["key"] == key)


def write_log(*lines: str) -> None:
    Path("run").mkdir(exist_ok=True)
    Path("run/log.jsonl").write_text("".join(lines))


def step_line(step: int, loss: object, norm: object = 1, seconds: float = 0.5) -> str:
    return f'{{"step": {step}, "loss": {loss}, "grad_norm": {norm}, "step_s": {seconds}}}\n'


def build(flags: str) -> None:
    write_config("llama")
    write_tokens()
    run(f"oslo build model --data data.npy --batch 8 {flags} -o trainer")


def test_a_profiled_run(open_page: Any) -> None:
    build("--cluster local:2 --pin pp=2,microbatch=2,swap=activations")
    run(f"./trainer {FIT} --steps 12 --lr 0.01 --profile")
    text, document = report()
    plan, speed = read_json("run/plan.json"), document["speed"]
    assert "run: llama on 2 CPU ranks finished its 12 steps" in text
    assert document["plan"] == plan
    assert series(document, "loss")["mean"] == read_log("loss")
    # Without the first step and the three that were profiled.
    median = statistics.median(read_log("step_s")[1:2] + read_log("step_s")[5:])
    assert (speed["timed_steps"], speed["step_seconds"]) == (8, pytest.approx(median))
    assert speed["tokens_per_second"] == pytest.approx(8 * 20 / median)
    peak = 2 * plan["cluster"]["product_flops_f32"]
    assert speed["mfu"] == pytest.approx(plan["model"]["flops"] / median / peak)
    assert f"{median / plan['step_seconds']:.2f}\N{MULTIPLICATION SIGN} the predicted" in text

    stages = zip(
        document["memory"]["stages"], document["profile"]["stages"], plan["stages"], strict=True
    )
    for held, traced, planned in stages:
        for key in ("peak_bytes", "host_bytes"):
            assert 0.9 * planned[key] < held[key] <= planned[key]
        assert traced["predicted"]["seconds"] == pytest.approx(plan["step_seconds"])
        causes = [
            {key for key, time in traced[side]["time"].items() if time > 0}
            for side in ("measured", "predicted")
        ]
        assert causes[0] == causes[1] | {"data"}
    assert run("oslo report report.json").stdout == run("oslo report run").stdout

    page = open_page("report.html")
    assert {"/speed/mfu", "/memory/stages/1/peak_bytes", "/plan/step_seconds"} <= set(
        check_figures(page, document)
    )
    other = 1 - document["profile"]["busiest_stage"]
    page.locator("#run-against").get_by_role("button", name=str(other)).click()
    assert f"/profile/stages/{other}/measured/time/compute" in check_figures(
        page, document, ".causes"
    )
    plot = page.locator(".plot[data-key=loss]")
    plot.hover(position={"x": plot.bounding_box()["width"] - 12, "y": 50})
    expect(page.locator("#tooltip")).to_contain_text("Step 12")
    assert "/curves/series/0/mean/11" in check_figures(page, document, "#tooltip")
    plot.press("ArrowLeft")
    expect(page.locator("#tooltip")).to_contain_text("Step 11")
    narrow = open_page("report.html", width=390, dark=True)
    assert narrow.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_run_that_skips_resumes_and_diverges() -> None:
    build("--cluster local:1 --dtype f16 --optimizer sgd")
    run(f"./trainer {FIT} --steps 1")
    text, document = report()
    assert "finished its 1 step" in text
    assert document["speed"]["timed"] == "first"

    kept = f"./trainer {FIT} --save-every 8 --resume --loss-scale 4194304"
    run(f"{kept} --steps 8")
    run(f"{kept} --steps 16")
    text, document = report()
    assert document["skipped_steps"] == read_log("skipped_steps")[-1] > 0
    assert document["curves"]["not_finite"] == [norm is None for norm in read_log("grad_norm")]
    assert (document["resumed_at"], document["speed"]["timed_steps"]) == ([9], 14)

    message = run(f"{kept} --steps 24 --lr 1e30 --clip 0", FAILED).stderr
    text, document = report()
    assert document["diverged"]["step"] == document["steps"] + 1
    assert document["diverged"]["message"] in message
    assert f"diverged at step {document['diverged']['step']}" in text

    # Under another plan, only its own steps are set against it.
    build("--cluster local:1 --optimizer sgd --pin microbatch=2")
    run(f"./trainer {FIT} --resume --steps 20")
    _, document = report()
    assert (document["state"], document["resumed_at"]) == ("finished", [9, 17])
    assert document["speed"]["timed_steps"] == 3

    log = Path("run/log.jsonl")
    log.write_text(log.read_text()[:-20])
    assert "19 of 20 steps done; it is still going" in report()[0]
    log.write_text("")
    assert "0 of 20 steps done" in report()[0]


def test_a_spike_survives_thinning(open_page: Any) -> None:
    steps, spike = 50_000, 31_234
    write_log(
        *(step_line(step, 9 if step == spike else 2 + 1 / step) for step in range(1, steps + 1))
    )
    hostile = "<img src=x onerror=alert(1)>"
    shutil.move("run", hostile)
    text, document = report(f"'{hostile}'")
    curve = series(document, "loss")
    assert (len(curve["mean"]), document["curves"]["steps_per_point"]) == (1000, 50)
    assert (max(curve["max"]), curve["max_step"][spike // 50]) == (9, spike)
    assert curve["mean"][spike // 50] == pytest.approx(2 + 7 / 50, abs=1e-4)
    assert re.search("9.000 ┤ [\u2801-\u28ff] │", text)

    page = open_page("report.html")
    expect(page.locator("h1")).to_have_text(hostile)
    plot = page.locator(".plot[data-key=loss]")
    left, width = 56, plot.bounding_box()["width"] - 66
    plot.hover(position={"x": left + width * spike / steps + 3, "y": 50})
    expect(page.locator("#tooltip")).to_contain_text("at most 9.000, at step 31,234")
    check_figures(page, document)


def test_logs_from_other_tools(open_page: Any) -> None:
    write_log(
        *(step_line(1, 3), step_line(2, 7), step_line(3, 7), "\n"),
        *(
            step_line(2, -1.5, "null"),
            step_line(4, 2),
            step_line(5, "NaN"),
            step_line(6, "Infinity"),
        ),
    )
    text, document = report()
    assert document["curves"]["first_step"] == [1, 2, 4, 5, 6]
    assert series(document, "loss")["mean"] == [3, -1.5, 2, None, None]
    assert document["loss"] == {"first": 3, "last": 2, "least": -1.5, "least_step": 2}
    assert (document["diverged"]["step"], document["skipped_steps"]) == (5, 1)
    log = Path("run/log.jsonl").read_bytes()
    for newline in (b"\r", b"\r\n"):
        Path("run/log.jsonl").write_bytes(log.replace(b"\n", newline))
        assert " ".join(run("oslo report run").stdout.split()) == text
    assert "CPU" not in text
    assert "GPU" not in text
    check_figures(open_page("report.html"), document)


def test_refusals() -> None:
    Path("run").mkdir()
    assert "is no run, as it has no log.jsonl" in refusal("oslo report run")
    for line in ("loss 3\n", '{"loss": 3}\n', '{"step": 2.5}\n', '{"step": 2, "loss": "3"}\n'):
        write_log(step_line(1, 3), line, step_line(3, 3))
        assert "line 2 is no step" in refusal("oslo report run")
    write_log(step_line(1, 3))
    shutil.copytree("run", "\033[2J")
    assert "\033" not in run("oslo report '\033[2J'").stdout
    assert "would replace" in refusal("oslo report run --json run/log.jsonl", WRONG_USAGE)
    for name, text, wanted in (
        ("run.json", json.dumps({"version": 2}), '"version": 1'),
        ("run.json", json.dumps({"version": 1}), "device is missing"),
        ("plan.json", "[" * 2000, "nests deeper than 1000"),
    ):
        Path("run", name).write_text(text)
        message = refusal("oslo report run")
        assert name in message
        assert wanted in message
