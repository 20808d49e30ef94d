"""Reports through the Python package, as a notebook shows them."""

import json
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

import oslo_opt
from figures import check_figures
from product import ROOT

MODEL = ROOT / "docs/examples/skip.mlir"


def test_two_plans_share_a_notebook(open_page) -> None:
    plans = [oslo_opt.plan(MODEL, cluster=f"local:{ranks}") for ranks in (2, 4)]
    cells = "".join(plan._repr_html_() for plan in plans)
    Path("notebook.html").write_text(f"<!DOCTYPE html><meta charset=utf-8><h1>Notes</h1>{cells}")
    page = open_page("notebook.html")
    for frame, plan, ranks in zip(page.frames[1:], plans, (2, 4), strict=True):
        expect(frame.locator("h1")).to_contain_text(f"on {ranks} CPU ranks")
        assert "/step_seconds" in check_figures(frame, plan.json)

    first = page.frames[1]
    first.get_by_role("navigation").get_by_text("Memory").click()
    expect(first.locator("#memory h2")).to_be_in_viewport()
    assert first.url == "about:srcdoc"
    assert page.evaluate("document.querySelector('iframe').contentDocument") is None


def test_a_plan_saves_what_the_command_line_writes(reports) -> None:
    report = reports("toy")
    plan = oslo_opt.Plan(report.plan, report.text)
    plan.save_html("plan.html")
    again = oslo_opt.report(plan)
    assert Path("plan.html").read_text() == again.to_html()
    assert (again.json, str(again)) == (report.plan, report.text)

    plan.save_trace("trace.json")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    end = max(event["ts"] + event["dur"] for event in events if event["ph"] == "X")
    assert end / 1e6 == pytest.approx(plan.step_seconds, rel=1e-3)


def test_a_plan_that_does_not_fit_is_shown_too() -> None:
    with pytest.raises(oslo_opt.NoPlanFitsError) as refusal:
        oslo_opt.plan(MODEL, cluster="local:1", memory="1KiB")
    assert "&quot;fits&quot;:false" in refusal.value.plan._repr_html_()


def test_plans_are_compared(open_page) -> None:
    mine = [{"pp": 2, "zero": 0}, "dp=2,zero=3"]
    plan = oslo_opt.plan(MODEL, cluster="local:2", versus=mine)
    assert [other["origin"] for other in plan.versus] == ["pp=2,zero=0", "dp=2,zero=3"]

    both = oslo_opt.report(plan, oslo_opt.plan(MODEL, cluster="local:4"))
    assert both.json["kind"] == "comparison"
    both.save_html("both.html")
    assert check_figures(open_page("both.html"), both.json)


def test_a_plan_is_made_for_another_trainer() -> None:
    plan = oslo_opt.plan("llama3-8b", cluster="h100:8", pin="tp=2,pp=1", for_="megatron")
    assert "--tensor-model-parallel-size 2" in json.dumps(plan.trainer)


def test_a_profiled_run_is_reported(open_page) -> None:
    signal = np.random.default_rng(0).normal(size=(64, 48)).astype(np.float32)
    data = {"noisy": signal, "clean": signal}
    run = oslo_opt.fit(MODEL, data, cluster="local:1", steps=6, profile=True, out="run")
    assert json.loads(Path("run/profile.json").read_text())["traceEvents"]
    report = oslo_opt.report(run)
    assert report.json["kind"] == "run"
    report.save_html("run.html")
    assert "/plan/step_seconds" in check_figures(open_page("run.html"), report.json)

    with pytest.raises(oslo_opt.OsloError, match="give fit an out"):
        oslo_opt.report(oslo_opt.Run(run.plan, run.log, None))
