"""Runners-up, `--versus`, and `oslo report A B`."""

import json
from pathlib import Path
from typing import Any

import pytest
from playwright.sync_api import expect
from test_schema import problems

from figures import check_figures
from product import NO_PLAN_FITS, ROOT, WRONG_USAGE, read_json, refusal, run

MODEL = "llama3-8b --set num_hidden_layers=4 --set vocab_size=8192 --seq 4096"
JOB = f"{MODEL} --batch 32 --cluster h100:8"


def plan(flags: str, status: int = 0) -> Any:
    return json.loads(run(f"oslo plan {flags} --json -", status).stdout)


def words(text: str) -> str:
    return " ".join(text.split())


def test_the_pins_of_each_runner_up_select_it() -> None:
    job = f"{MODEL} --batch 64 --cluster h100:16 --memory 10GiB"
    chosen = plan(job)
    others = chosen["runners_up"]
    assert 6 <= len(others) == len({other["pins"] for other in others}) <= 12
    assert {other["fits"] for other in others} == {True, False}
    assert any("order=" in other["pins"] for other in others)
    assert plan(f"{job} --pin {chosen['summary']['pins']}")["layout"] == chosen["layout"]
    for other in others:
        pinned = plan(f"{job} --pin {other['pins']}", 0 if other["fits"] else NO_PLAN_FITS)
        free = {key: "auto" for key, value in other["layout"].items() if value == "auto"}
        assert pinned["layout"] | free == other["layout"], other["pins"]
        assert pinned["summary"]["layout"] == other["description"]
        assert sum(other["time"].values()) == pytest.approx(other["step_seconds"], rel=1e-3)
        assert other["fits"] or "over the budget" in other["reason"]


@pytest.mark.parametrize(
    "job",
    [
        f"{ROOT}/docs/examples/experts.mlir --cluster local:4 --pin ep=4",
        f"{ROOT}/docs/examples/skip.mlir --cluster local:5 --pin pp=5",
        "gpt2 --cluster h100:4 --batch 8 --seq 1024",
    ],
    ids=["experts", "skip", "gpt2"],
)
def test_runners_up_are_compared_like_with_like(job: str) -> None:
    chosen = plan(job)
    nearest = chosen["runners_up"][0]
    (rival,) = plan(f"{job} --versus {nearest['pins']}")["versus"]["rivals"]
    assert nearest["simulated"]
    assert nearest["time"] == pytest.approx(rival["figures"]["time"])
    for other in chosen["runners_up"]:
        assert min(other["time"].values()) >= 0
        assert sum(other["time"].values()) == pytest.approx(other["step_seconds"])
        if other["layout"]["dp"] * other["layout"]["cp"] == 1:
            assert other["time"]["data_parallel"] == 0


def test_a_rival_has_the_figures_of_planning_with_its_pins() -> None:
    text = run(f"oslo plan {JOB} --pin dp=8 --versus tp=4,pp=2 --json plan.json").stdout
    chosen, alone = read_json("plan.json"), plan(f"{JOB} --pin tp=4,pp=2")
    (rival,) = chosen["versus"]["rivals"]
    assert rival["pins"] == alone["summary"]["pins"]
    for key in ("step_seconds", "time", "peak_bytes", "mfu"):
        assert rival["figures"][key] == alone[key]
        assert chosen["versus"]["base"]["figures"][key] == chosen[key]
    gaps = rival["gaps"]
    assert gaps["step_seconds"] == alone["step_seconds"] - chosen["step_seconds"] > 0
    assert sum(gaps["time"].values()) == pytest.approx(gaps["step_seconds"])
    assert sum(gaps["memory"].values()) == gaps["peak_bytes"]
    assert {"key": "tp", "base": "1", "rival": "4"} in rival["layout_differences"]
    assert not rival["wins"]
    assert not rival["job_differences"]
    slower = round(100 * gaps["step_seconds"] / chosen["step_seconds"])
    assert f"Yours is {slower}% slower than the chosen plan: " in words(text)
    assert max(map(len, text.splitlines())) <= 80
    assert run("oslo report plan.json").stdout == text


def test_rivals_that_win_do_not_fit_or_are_refused(open_page) -> None:
    rivals = "--versus dp=8 --versus dp=8,zero=0,swap=none --versus tp=3 --versus tp=8,sp=0"
    flags = f"{JOB} --memory 14GiB --pin tp=8,sp=0 {rivals} --json plan.json --html plan.html"
    text = words(run(f"oslo plan {flags}").stdout)
    document = read_json("plan.json")
    assert not problems(document)
    faster, large, refused, same = document["versus"]["rivals"]
    assert [rival["wins"] for rival in (faster, large, same)] == [True, False, False]
    assert "faster than the chosen plan" in faster["verdict"]
    assert f"take it with --pin {faster['pins']}" in text
    assert large["verdict"].startswith("Yours does not fit in 14 GiB a device; the least")
    assert refused["verdict"].startswith("Yours cannot be planned: with the pins tp=3, dp * tp")
    assert "has the same layout" in same["verdict"]

    page = open_page("plan.html", width=390)
    for rival in document["versus"]["rivals"]:
        assert rival["verdict"] in text
        page.locator("#compare").get_by_role("button", name=rival["origin"], exact=True).click()
        expect(page.locator("#compare .verdict")).to_have_text(rival["verdict"])
        check_figures(page, document, "#compare")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_rival_of_a_stored_plan_is_searched_for_the_same_job() -> None:
    job = f"{JOB} --memory 20GiB --optimizer sgd --recompute 'mlp.*'"
    run(f"oslo plan {job} --pin dp=8 --json stored.json")
    (rival,) = plan("--plan stored.json --versus tp=8,sp=1")["versus"]["rivals"]
    assert not rival["job_differences"]
    assert rival["figures"]["time"] == plan(f"{job} --pin tp=8,sp=1")["time"]
    assert "than the stored plan" in rival["verdict"]


def test_wrong_uses_of_versus_are_refused_before_the_search() -> None:
    for flags, message in {
        "--versus tq=8": "in --versus, unknown pin 'tq'; did you mean 'tp'?",
        "--versus ,": "--versus needs pins",
        "--versus tp=2 --sweep batch=1,2": "drop --versus",
    }.items():
        assert message in refusal(f"oslo plan absent.pt2 {flags}", WRONG_USAGE)


def test_files_of_different_jobs_are_compared_by_throughput(open_page) -> None:
    run(f"oslo plan {JOB} --pin dp=8 --json a.json")
    run(f"oslo plan {MODEL} --batch 128 --cluster h100:16 --pin dp=16 --json b.json")
    Path("run").mkdir()
    Path("run/plan.json").write_text(Path("a.json").read_text())
    text = run("oslo report a.json b.json run --json both.json --html both.html").stdout
    a, b, both = map(read_json, ("a.json", "b.json", "both.json"))
    assert not problems(both, "comparison")
    larger, same = both["rivals"]
    assert [difference["key"] for difference in larger["job_differences"]] == ["batch", "devices"]
    assert b["step_seconds"] > a["step_seconds"]
    assert larger["wins"]
    assert larger["figures"]["per_second"] == b["model"]["tokens"] / b["step_seconds"]
    assert "The jobs differ in batch, devices, so throughput is compared." in words(text)
    ratio = 4 * a["step_seconds"] / b["step_seconds"]
    assert f"{ratio:.3g} times as many, and {ratio / 2:.3g} times as many for each" in words(text)
    assert "take it with" not in text
    assert same["verdict"] == "C has the same layout as A, and is as fast."
    assert run("oslo report both.json").stdout == text
    assert "about one plan" in refusal("oslo report a.json b.json --full", WRONG_USAGE)

    page = open_page("both.html")
    check_figures(page, both, "#compare")
    page.locator("#compare .track").first.hover()
    expect(page.locator("#tooltip")).to_contain_text("compute")


def test_recomputation_under_remat_none_is_explained() -> None:
    note = "even remat=none gathers again and recomputes cheap ops"
    job, pins = f"oslo plan {JOB} --for megatron", "tp=2,sp=1,remat=none"
    assert note in words(run(f"{job} --pin {pins}").stdout)
    before, after = run(f"{job} --pin tp=1 --versus {pins}").stdout.split("Versus")
    assert note not in words(before)
    assert note in words(after)
