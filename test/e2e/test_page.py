"""The HTML report in Chromium: what holds for every view, and the frame around them."""

import json
import os
import re
import shutil
from pathlib import Path
from typing import Any

import pytest
from playwright.sync_api import expect

from figures import check_figures, spells
from pages import PLANS
from product import ROOT, run

# It needs no escape in MLIR's strings.
MARKUP = "</script><b class=planted><!--<script>\u2028&amp;{{script}}"


def read_embedded(page: Any) -> Any:
    return json.loads(page.locator("#document").text_content())


def assert_is_sound(page: Any, plan: Any) -> list[str]:
    """Returns the pointers of the figures shown."""
    page.locator("details").evaluate_all("folds => folds.forEach(fold => fold.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    markup = page.inner_html("main")
    blanks = re.finditer(r"\b(NaN|undefined|Infinity)\b|\[object ", markup)
    assert [markup[blank.start() - 80 : blank.end()] for blank in blanks] == []
    return check_figures(page, plan)


@pytest.mark.parametrize("name", PLANS)
def test_every_view_shows_the_figures_of_the_json(reports, open_page, name: str) -> None:
    report = reports(name)
    plan = report.plan
    page = open_page(report.html, width=390, dark=True)
    assert read_embedded(page) == plan
    expect(page.locator(".empty")).to_have_count(0)
    assert_is_sound(page, plan)

    page.set_viewport_size({"width": 1400, "height": 900})
    page.get_by_label("Switch between light and dark").click()
    wanted = {"/step_seconds", "/mfu", "/peak_bytes", "/budget_bytes"}
    wanted |= {"/summary/layout", "/summary/bottleneck"}
    wanted |= {f"/time/{cause}" for cause, seconds in plan["time"].items() if seconds}
    wanted |= {f"/stages/{stage}/peak_bytes" for stage in range(len(plan["stages"]))}
    wanted |= {f"/runners_up/{index}/reason" for index in range(len(plan["runners_up"]))}
    assert wanted <= set(assert_is_sound(page, plan))


@pytest.mark.parametrize(
    ("text", "style", "value"),
    [
        ("15.1 s", "seconds", 15.04),
        ("15.0 ms", "seconds", 15.04),
        ("78.7 GiB", "bytes", 78.72 * 2**30),
        ("79 GiB", "bytes", 78.72 * 2**30),
        ("3%", "share", -0.03),
        ("1,023", "integer", 1024),
    ],
)
def test_a_wrong_figure_is_found(text: str, style: str, value: float) -> None:
    assert not spells(text, style, value)


def test_figures_are_spelt_as_in_the_terminal(reports, open_page) -> None:
    plan = reports("toy").plan
    # Ties, which printf rounds to even, and values at the edge of a unit.
    plan |= {
        "step_seconds": 1.125,
        "mfu": 0.125,
        "peak_bytes": 2**20 + 1,
        "budget_bytes": 2**21 - 1,
    }
    del plan["as_written"]["digest"]
    for stage in plan["stages"]:
        stage["peak_bytes"] = plan["peak_bytes"]
    plan["time"] |= {"compute": 0.99951, "tensor_parallel": 0.0625, "pipeline": 0.00999951}
    plan["time"]["update"] += plan["step_seconds"] - sum(plan["time"].values())
    Path("plan.json").write_text(json.dumps(plan))
    text = " ".join(run("oslo report plan.json --html plan.html").stdout.split())
    page = open_page("plan.html")
    shown = page.locator("#summary :is(.headlines, .causes) [data-path]").all_text_contents()
    assert {"1.12 s", "12%", "1.01 MiB", "2 MiB", "1.00 s", "10.0 ms"} <= set(shown)
    assert [figure for figure in shown if figure not in text] == []


def test_the_verdict_comes_with_the_advice(reports, open_page) -> None:
    report = reports("too-large")
    summary = open_page(report.html).locator("#summary")
    expect(summary.locator(".headline-value").first).to_have_text("Nothing fits")
    expect(summary.locator("[data-path='/least_budget_bytes']")).to_be_visible()
    assert report.plan["advice"]
    expect(summary.locator(".shortfall li")).to_have_text(report.plan["advice"])


def test_a_tooltip_follows_the_mouse_the_keyboard_and_a_finger(reports, open_page) -> None:
    report = reports("toy")
    page = open_page(report.html, touch=True)
    tooltip, bars = page.get_by_role("tooltip"), page.locator("#summary .stages .track")
    bars.first.hover()
    assert "/stages/0/memory/parameters" in check_figures(page, report.plan, ".tooltip")
    page.locator("h1").hover()
    expect(tooltip).to_be_hidden()

    bars.first.focus()
    page.keyboard.press("Tab")
    expect(tooltip).to_contain_text("Stage 1 at its peak")
    page.keyboard.press("Escape")
    expect(tooltip).to_be_hidden()

    bars.first.tap()
    expect(tooltip).to_contain_text("Stage 0 at its peak")
    page.locator("h1").tap()
    expect(tooltip).to_be_hidden()


def test_collectives_are_those_of_the_chosen_stage(reports, open_page) -> None:
    report = reports("toy")
    page = open_page(report.html)
    for index, stage in enumerate(report.plan["stages"]):
        page.locator("#collectives").get_by_role("button", name=str(index)).click()
        assert len(stage["traffic"]) > 1
        assert {
            f"/stages/{index}/traffic/{group}/kinds/{kind}/{key}"
            for group, traffic in enumerate(stage["traffic"])
            if len(traffic["axes"]) == 1  # The others only sum scalars, and share a row.
            for kind in range(len(traffic["kinds"]))
            for key in ("bytes", "seconds", "exposed_seconds")
        } <= set(check_figures(page, report.plan, "#collectives"))
        expect(page.locator("#collectives tr", has_text="scalars")).to_have_count(1)


def copy_with(page: Any, button: Any) -> str:
    page.evaluate("addEventListener('copy', e => self.copied = e.clipboardData.getData('text'))")
    button.click()
    return page.evaluate("self.copied")


def test_a_runner_up_has_its_place_its_reason_and_its_pins(reports, open_page) -> None:
    report = reports("70b")
    plan = report.plan
    page = open_page(report.html)
    other = plan["runners_up"][0]
    page.locator("#runners-up .point[data-rank='2'] text").hover()
    page.mouse.down()
    expect(page.get_by_role("tooltip")).to_contain_text(other["reason"])
    entry = page.locator("#runners-up li.active")
    assert copy_with(page, entry.get_by_role("button")) == f"--pin {other['pins']}"

    places = page.locator("#runners-up .target").evaluate_all(
        "marks => marks.map(mark => [mark.cx.baseVal.value, mark.cy.baseVal.value]).reverse()"
    )
    budget = float(page.locator("#runners-up .budget-line").get_attribute("x1"))
    points = list(zip(places, [plan, *plan["runners_up"]], strict=True))
    for (x, y), data in points[1:]:
        assert (x <= budget) == (data["peak_bytes"] <= plan["budget_bytes"])
        assert (y < places[0][1]) == (data["step_seconds"] > plan["step_seconds"])


def test_the_command_on_the_page_makes_the_same_plan(reports, open_page) -> None:
    report = reports("toy")
    page = open_page(report.html)
    command = copy_with(page, page.locator("#summary .command button").first)
    assert json.loads(run(f"{command} --json -").stdout) == report.plan


def test_the_frame_links_saves_prints_and_changes_theme(reports, open_page) -> None:
    report = reports("toy")
    page = open_page(report.html, dark=True)
    root = page.locator("html")
    expect(root).to_have_attribute("data-theme", "dark")
    page.get_by_label("Switch between light and dark").click()
    expect(root).to_have_attribute("data-theme", "light")

    link = page.get_by_role("navigation").get_by_text("Memory")
    link.click()
    expect(page.locator("#memory h2")).to_be_in_viewport()
    expect(link).to_have_attribute("aria-current", "true")

    with page.expect_download() as download:
        page.get_by_label("Save the JSON").click()
    assert json.loads(download.value.path().read_text()) == report.plan

    page.get_by_label("Switch between light and dark").click()
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(root).to_have_attribute("data-theme", "light")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 718, "height": 1000})  # A4 within its margins
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    expect(page.get_by_role("navigation")).to_be_hidden()


@pytest.mark.parametrize("name", [MARKUP, "__proto__"], ids=["markup", "proto"])
def test_names_stay_text(open_page, name: str) -> None:
    model = (ROOT / "docs/examples/skip.mlir").read_text()
    model = re.sub(r"oslo.model @\w+", f'oslo.model @"{name}"', model)
    model = re.sub(r'oslo.parameter "([\w.]+)"', rf'oslo.parameter "{name}.\1"', model)
    model = re.sub(r'oslo.input "\w+"', f'oslo.input "{name}"', model, count=1)
    Path("model.mlir").write_text(model)
    Path("cluster.json").write_text(json.dumps({"version": 1, "preset": "h100", "name": name}))
    run("oslo plan model.mlir --cluster cluster.json:4 --pin pp=2 --json p.json --html p.html")
    plan = json.loads(Path("p.json").read_text())
    page = open_page("p.html")
    assert read_embedded(page) == plan
    assert page.locator("h1").text_content() == f"{name} on 4 {name} GPUs"
    assert_is_sound(page, plan)
    expect(page.locator(".planted")).to_have_count(0)
    expect(page.locator("script")).to_have_count(2)


def test_a_path_that_is_not_utf8_is_shown(open_page) -> None:
    name = os.fsdecode(b"mlp\xff.mlir")
    shutil.copy(ROOT / "docs/examples/mlp.mlir", name)
    run(f"oslo plan {name} --cluster local:1 --html plan.html")
    assert "mlp\N{REPLACEMENT CHARACTER}.mlir" in Path("plan.html").read_text(encoding="utf-8")
    expect(open_page("plan.html").locator("h1")).to_contain_text("mlp\N{REPLACEMENT CHARACTER}")


def test_the_page_forbids_the_network_and_other_scripts(reports, chromium) -> None:
    page = chromium.new_page(offline=True)
    page.goto(reports("one-rank").html.as_uri())
    violated = page.evaluate("""() => new Promise(resolve => {
        const directives = [];
        addEventListener("securitypolicyviolation", event => {
          if (directives.push(event.effectiveDirective) === 2) resolve(directives.sort());
        });
        fetch("data:,").catch(() => {});
        document.body.append(Object.assign(document.createElement("script"), {text: "0"}));
        setTimeout(() => resolve(directives), 10000);
    })""")
    page.close()
    assert violated == ["connect-src", "script-src-elem"]


def test_a_plan_without_detail_says_how_to_get_it_back(reports, open_page) -> None:
    plan = reports("toy").plan
    del plan["detail"]
    Path("plan.json").write_text(json.dumps(plan))
    run("oslo report plan.json --html plan.html")
    page = open_page("plan.html")
    expect(page.locator("#timeline .empty")).to_contain_text("oslo plan --plan")
    assert "/step_seconds" in assert_is_sound(page, plan)


def test_oslo_opt_writes_the_page(open_page) -> None:
    model = ROOT / "docs/examples/mlp.mlir"
    run(f"oslo-opt {model} --oslo-compile='cluster=local:2 report=plan.html' -o /dev/null")
    page = open_page("plan.html")
    expect(page.locator("h1")).to_have_text("mlp on 2 CPU ranks")
    assert_is_sound(page, read_embedded(page))


def test_405b_on_16384_gpus_is_under_5_mb(reports, open_page) -> None:
    flags = "--cluster h100:16384 --batch 2048 --seq 8192 --pin tp=8,pp=16"
    report = reports("405b", f"llama3-405b {flags}")
    assert report.html.stat().st_size < 5e6
    page = open_page(report.html)
    assert_is_sound(page, report.plan)
    assert page.locator("main *").count() < 16384
