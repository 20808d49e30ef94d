"""The terminal's report, the files that go with it, and `oslo report` on any JSON."""

import copy
import json
import os
import pty
import random
import re
import subprocess
from pathlib import Path
from typing import Any

import pytest

from product import FAILED, NO_PLAN_FITS, WRONG_USAGE, command_line, refusal, run, write_config

DEEP = "gpt2 --set n_layer=32 --batch 64 --seq 128 --cluster h100:64 --pin pp=64,schedule=1f1b"


def write(plan: Any, path: str = "plan.json") -> str:
    Path(path).write_text(json.dumps(plan))
    return path


def on_terminal(line: str, **variables: str) -> str:
    ours, theirs = pty.openpty()
    environment = {key: value for key, value in os.environ.items() if key != "NO_COLOR"}
    shown = b""
    with subprocess.Popen(
        command_line(line), stdout=theirs, stderr=theirs, env=environment | variables
    ):
        os.close(theirs)
        try:
            while chunk := os.read(ours, 4096):
                shown += chunk
        except OSError:  # How Linux says that the other end has closed.
            pass
    os.close(ours)
    return shown.decode().replace("\r\n", "\n")


@pytest.mark.parametrize("name", ["toy", "one-rank", "too-large", "70b", "deep"])
def test_a_report_is_one_screen_and_comes_from_the_json_alone(reports, name) -> None:
    report = reports(name, DEEP if name == "deep" else "")
    lines = [line for line in report.text.splitlines() if "\033" not in line]
    assert max(map(len, lines)) <= 80
    assert len(lines) == report.text.count("\n") <= 40 + 4 * ("forecast" in report.plan)
    words = " ".join(report.text.split())
    assert report.plan["summary"]["layout"] in words
    assert report.plan["summary"]["bottleneck"] in words

    status = 0 if report.plan["fits"] else NO_PLAN_FITS
    again = run(f"oslo report {report.json} --json again.json --html again.html", status)
    assert again.stdout == report.text
    assert Path("again.json").read_text() == report.json.read_text()
    assert Path("again.html").read_text() == report.html.read_text()


def test_folded_stages_cover_the_pipeline_and_full_lists_each(reports) -> None:
    report = reports("deep", DEEP)
    rows = re.findall(r"^  (\d+)(?:–(\d+))? +[█▓▒░▪·]{24}", report.text, re.MULTILINE)  # noqa: RUF001
    assert 1 < len(rows) <= 6
    covered = [s for first, last in rows for s in range(int(first), int(last or first) + 1)]
    assert covered == list(range(64))
    full = run(f"oslo report {report.json} --full").stdout
    assert len(re.findall(r"^  \d+ +[█▓▒░▪·]{24}", full, re.MULTILINE)) == 64
    assert "CUDA context" in full


def test_colour_is_only_for_a_terminal_that_wants_it(reports) -> None:
    report = reports("toy")
    line = f"oslo report {report.json}"
    coloured = on_terminal(line, TERM="xterm-256color")
    assert "\033[32mFits" in coloured
    assert re.sub(r"\033\[\d+m", "", coloured) == report.text
    assert on_terminal(line, TERM="xterm-256color", NO_COLOR="") == coloured
    assert on_terminal(line, TERM="xterm-256color", NO_COLOR="1") == report.text
    assert on_terminal(line, TERM="dumb") == report.text


def test_control_characters_in_names_do_not_reach_the_terminal(reports) -> None:
    name = "a\033]0;title\007\033[8m\r\n\x9b\u202eb"
    plan = reports("toy").plan
    plan["model"]["name"] = plan["segments"][0]["name"] = plan["activations"][0]["name"] = name
    plan["peak_tensors"][0]["name"] = plan["cluster"]["name"] = name
    write(plan)
    write(plan, "other\033[8m.json")
    for flags in ("--full --list-activations", "'other\033[8m.json'", "'absent\033[8m.json'"):
        shown = on_terminal(f"oslo report plan.json {flags}", TERM="dumb")
        assert "\ufffd[8m" in shown
        assert not set(shown) & set("\033\007\r\x9b\u202e")


def test_the_recorded_command_plans_the_same() -> None:
    write_config("llama")
    flags = '--batch=4 --cluster h100:2 --pin tp=2 --recompute "mlp.*|it\'s|.*" --ghost-batch'
    first = run(f"oslo plan model {flags} --json -").stdout
    command = json.loads(first)["source"]["command"]
    assert command.startswith("oslo plan model --batch 4 --cluster h100:2 --pin tp=2 --recompute '")
    assert run(f"{command} --json -").stdout == first


def test_outputs_are_checked_before_the_search_and_spare_the_inputs(reports) -> None:
    write_config("llama")
    write(reports("toy").plan)
    Path("link.json").symlink_to("plan.json")
    before = {path: path.read_bytes() for path in Path().rglob("*.json")}
    # No such model is looked for, so these come first.
    for path, cause in [("model", "is a directory"), ("plan.json/x", "not a directory")]:
        assert f'cannot write "{path}": {cause}' in refusal(f"oslo plan absent.pt2 --html {path}")
    for line, message in {
        "plan model --json model/config.json": "--json would replace the model's config",
        "plan --plan plan.json --html ./link.json": "--html would replace the plan",
        "report link.json --json plan.json": "--json would replace the plan",
        "build model/config.json -o model/../model/config.json": "-o would replace the model",
        "plan model --json new/a --html new/./a": "--json and --html would both write",
        "plan model --json - --html -": "--json and --html would both write",
        "plan model --sweep batch=1,2 --html a": "drop --html",
    }.items():
        assert message in refusal(f"oslo {line}", WRONG_USAGE)
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before
    assert run("oslo report plan.json --html -").stdout.lower().startswith("<!doctype html>")


def test_other_files_are_named_for_what_they_are(reports) -> None:
    write_config("llama")
    report = reports("toy")
    run("oslo plan model --cluster h100:1 --sweep batch=1 --json sweep.json")
    Path("cut.json").write_text(report.json.read_text()[:2000])
    Path("huge.json").write_text(report.json.read_text().replace("{", '{"x": 1e999,', 1))
    for path, cause in {
        "sweep.json": "it is a sweep",
        "model/config.json": "it is a model's config",
        write(report.plan["cluster"], "cluster.json"): "it is a cluster",
        write(report.plan | {"version": 2}, "newer.json"): "it has version 2",
        write([], "list.json"): "is no plan",
        "cut.json": "it is not JSON",
        "huge.json": "too large",
        str(report.html): "it is not JSON",
    }.items():
        assert cause in refusal(f"oslo report {path}")
        assert path in refusal(f"oslo report {report.json} {path}")


def test_stale_and_contradictory_figures_are_refused(reports) -> None:
    plan = reports("toy").plan
    for change, cause in [
        ({"layout": plan["layout"] | {"microbatch": 3}}, "its choices were edited"),
        ({"budget_bytes": plan["budget_bytes"] + 1}, "its choices were edited"),
        ({"placements": plan["placements"][1:]}, "its choices were edited"),
        ({"model": plan["model"] | {"batch": 999}}, "its choices were edited"),
        ({"step_seconds": 0}, "step_seconds is 0"),
        ({"step_seconds": 1e300}, "its time adds up to"),
        ({"mfu": -1}, "plan.mfu is -1"),
        ({"stages": []}, "it lists 0 stages"),
        ({"peak_bytes": 1}, "the fullest stage has"),
        ({"activations": [plan["activations"][0] | {"policy": "Auto"}]}, "wanted a known name"),
        ({"fits": False}, "fits is false"),
    ]:
        message = refusal(f"oslo report {write(plan | change)}")
        assert cause in message
        assert "'oslo plan --plan plan.json' works the figures out again" in message
    noted = plan | {"note": "mine", "layout": plan["layout"] | {"note": "too"}}
    del noted["detail"]
    assert run(f"oslo report {write(noted)}").stdout == reports("toy").text


def test_any_damage_gives_an_error_or_a_report(reports) -> None:
    whole = {key: value for key, value in reports("toy").plan.items() if key != "detail"}
    del whole["as_written"]
    write(whole, "whole.json")
    values = [None, 0, -1, 1e308, 2**63 - 1, 2**64 - 1, 1e-320, "", [], {}, [[]], True]
    generator = random.Random(0)
    for _ in range(30):
        owner = plan = copy.deepcopy(whole)
        key: Any = generator.choice(list(owner))
        while isinstance(owner[key], dict | list) and owner[key] and generator.random() < 0.8:
            owner = owner[key]
            key = generator.choice(list(owner) if isinstance(owner, dict) else range(len(owner)))
        owner[key] = generator.choice(values)
        flags = generator.choice(["", "--full --list-activations", "whole.json"])
        line = command_line(f"oslo report {write(plan)} {flags}")
        done = subprocess.run(line, capture_output=True, text=True, check=False)
        assert (done.returncode, done.stderr.count("\n")) in {(0, 0), (FAILED, 1)}, done.stderr
        assert not re.search(r"\b(nan|inf)\b", done.stdout, re.IGNORECASE), (key, owner[key])
