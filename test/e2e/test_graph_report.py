"""`detail.graph`, `detail.ir` and `detail.mesh`, and the views that draw them."""

import graphlib
import itertools
import math
import os
import re
import shutil
import subprocess

import pytest
from playwright.sync_api import expect

from figures import check_figures
from pages import TINY_GPT
from product import PROGRAMS, ROOT

EXAMPLES = ROOT / "docs" / "examples"
FLAGS = {
    "toy": "",
    "70b": "",
    "skip": f"{EXAMPLES}/skip.mlir --cluster local:6 --pin pp=3,dp=2,zero=1,swap=none",
    "experts": f"{EXAMPLES}/experts.mlir --cluster local:4 --pin dp=4,ep=2,zero=3",
    "grid": f"{EXAMPLES}/transformer.mlir --cluster local:4 --pin tp=4,tp_mode=2d,remat=full",
    # Sixteen samples do not divide among three ranks.
    "adapters": f"{TINY_GPT} --lora 4 --cluster h100:12 "
    "--pin dp=3,cp=2,pp=2,order=cp/pp/dp,swap=all,remat=none,zero=1,chunks=1",
}


@pytest.fixture
def report(reports):
    return lambda name: reports(f"graph-{name}", FLAGS[name]) if FLAGS[name] else reports(name)


@pytest.mark.parametrize("name", FLAGS)
def test_nodes_form_no_cycle_and_shards_add_up(report, name):
    graph = report(name).plan["detail"]["graph"]
    for segment in graph["segments"]:
        nodes = segment["nodes"]
        given = [(at, index) for index, node in enumerate(nodes) for at in node["gives"]]
        assert sorted(at for at, _ in given) == list(range(len(segment["tensors"])))
        producers = dict(given)
        sources = {i: [producers[at] for at in node["reads"]] for i, node in enumerate(nodes)}
        graphlib.TopologicalSorter(sources).prepare()
        for tensor in segment["tensors"]:
            if name in ("toy", "70b", "skip") or "shape" in tensor:
                parts = [math.prod(graph["axes"][axis] for axis in by) for by in tensor["split"]]
                assert tensor["local"] == [
                    -(-n // k) for n, k in zip(tensor["shape"], parts, strict=True)
                ]


@pytest.mark.parametrize("name", FLAGS)
def test_nodes_point_at_their_ops_and_miss_no_collective(report, name):
    detail = report(name).plan["detail"]
    for segment, text in zip(detail["graph"]["segments"], detail["ir"], strict=True):
        lines = text.splitlines()
        for node in segment["nodes"]:
            for op, line in zip(node.get("ops", []), node["lines"], strict=False):
                assert re.search(rf"= oslo\.({op}|fusion)\b", lines[line - 1])
        shown = [node["collective"]["kind"] for node in segment["nodes"] if "collective" in node]
        assert sorted(shown) == sorted(re.findall(r"oslo\.collective (\w+)", text))


def test_kept_and_swapped_tensors_are_those_that_the_planner_lists(report):
    plan = report("70b").plan
    graph = plan["detail"]["graph"]
    row = next(row for row in plan["activations"] if row["name"] == "attention.context")
    found = {}
    for call in graph["calls"]:
        segment = graph["segments"][call["segment"]]
        for fate, tensors in segment["fates"][call["fates"]].items():
            if any(segment["tensors"][at].get("name") == row["name"] for at in tensors):
                found[fate] = found.get(fate, 0) + 1
    assert found == row["calls"]


@pytest.mark.parametrize(
    ("name", "suffix", "held"),
    [
        ("experts", "up", {"weights": ["dp"], "gradients": ["dp"], "moments": ["dp"]}),
        ("adapters", "wpe.weight", {"weights": []}),
        ("skip", "", {"weights": [], "gradients": [], "moments": ["dp"]}),
        # Offloaded state has no copy that lasts for the step.
        (
            "adapters",
            "lora_A.weight",
            {what: ["dp", "cp"] for what in ("weights", "gradients", "master", "moments")},
        ),
    ],
)
def test_zero_cuts_a_parameters_state_over_its_replicas(report, name, suffix, held):
    graph = report(name).plan["detail"]["graph"]
    parameter = next(one for one in graph["parameters"] if one["name"].endswith(suffix))
    state = graph["states"][parameter["state"]]
    assert {one["what"]: one["over"] for one in state["held"]} == held


@pytest.mark.parametrize("name", ["adapters", "experts"])
def test_the_pages_command_prints_the_ir_that_it_shows(report, open_page, tmp_path, name):
    made = report(name)
    shutil.copy(made.json, tmp_path / "plan.json")
    printed = subprocess.check_output(
        open_page(made.html).locator("#ir .command code").inner_text(),
        shell=True,
        text=True,
        cwd=tmp_path,
        env={**os.environ, "PATH": f"{PROGRAMS}:{os.environ['PATH']}"},
    )

    def normalize(text):
        # The planner numbers the activations that have no name.
        text = re.sub(r'(, )?oslo\.name = "[^"]*#\d+"(, )?', "", text).replace(" {}", "")
        return re.sub(r"[\s,]", "", text)

    for text in made.plan["detail"]["ir"]:
        assert normalize(text) in normalize(printed)


def test_repeats_fold_and_a_node_leads_to_its_ir(report, open_page):
    made = report("70b")
    page = open_page(made.html)
    calls = page.locator("#graph [data-calls]").evaluate_all(
        "all => all.flatMap(button => button.dataset.calls.split(' ').map(Number))"
    )
    assert sorted(calls) == list(range(len(made.plan["placements"])))
    repeats = page.locator("#graph .repeats").first
    count = int(repeats.inner_text().removeprefix("\N{MULTIPLICATION SIGN}"))
    expect(page.locator("#graph .range").first).to_have_text(f"layers 0\N{EN DASH}{count - 1}")
    repeats.click()
    expect(page.locator("#graph .unfolded .run")).to_have_count(count)
    page.locator("#graph .unfolded .segment", has_text="mlp").nth(1).click()
    expect(page.locator("#dataflow .lede")).to_contain_text("mlp of layer 1, on stage 0")

    panel = page.locator("#dataflow .panel")
    page.locator("#dataflow .parameter", has_text="down_proj").hover()
    expect(panel).to_contain_text("model.layers.1.mlp.down_proj.weight")
    expect(panel).to_contain_text("7,168 of 28,672, split over tp 4")
    page.locator("#dataflow .collective", has_text="reduce-scatter").click()
    expect(panel).to_contain_text("partial sum over tp 4")
    assert check_figures(page, made.plan, "#dataflow")
    panel.get_by_role("link").click()
    expect(page.locator("#ir :target")).to_contain_text("oslo.collective reduce_scatter")
    expect(page.locator("#ir :target")).to_be_in_viewport()
    page.reload()
    expect(page.locator("#ir .marked")).to_contain_text("oslo.collective reduce_scatter")


@pytest.mark.parametrize("name", ["adapters", "experts"])
def test_every_node_explains_itself_and_none_overlap(report, open_page, name):
    page = open_page(report(name).html)
    problems = page.evaluate(
        """() => {
        const all = (selector) => [...document.querySelectorAll(`#dataflow ${selector}`)];
        const problems = [];
        for (const segment of all("[aria-label=Segment] button").keys())
          for (const pass of [0, 1]) {
            all("[aria-label=Segment] button")[segment].click();
            all("[aria-label=Pass] button")[pass].click();
            for (const node of all(".node")) {
              node.dispatchEvent(new Event("click"));
              const text = node.textContent + all(".panel")[0].textContent;
              if (/undefined|NaN|null|object/.test(text)) problems.push(text);
            }
            const boxes = all(".frame").map((frame) => frame.getBoundingClientRect());
            const meet = (a, b) =>
              a !== b &&
              a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
            if (boxes.some((a) => boxes.some((b) => meet(a, b)))) problems.push([segment, pass]);
          }
        return problems;
      }"""
    )
    assert not problems


def test_the_rounds_of_a_looped_product_fold_into_one_node(report, open_page):
    made = report("grid")
    page = open_page(made.html)
    page.locator("#graph .segment", has_text="mlp").first.click()
    index = [segment["name"] for segment in made.plan["segments"]].index("mlp")
    nodes = made.plan["detail"]["graph"]["segments"][index]["nodes"]
    forward = sum("collective" in node and not node["backward"] for node in nodes)
    titles = page.locator("#dataflow .collective .title").all_text_contents()
    counts = [int((re.findall(r"\d+$", title) or [1])[0]) for title in titles]
    assert len(counts) < sum(counts) == forward


def test_skips_ties_and_padding_are_shown(report, open_page):
    page = open_page(report("skip").html)
    expect(page.locator("#graph .lede")).to_contain_text("1 skip connection crosses stages")
    page.locator("#graph td span", has_text="skip").hover()
    expect(page.locator("#tooltip")).to_contain_text("From encode to expand")

    page = open_page(report("adapters").html, width=390, touch=True)
    expect(page.locator("#graph .arc.tie")).to_have_count(1)
    expect(page.locator("#graph table")).to_contain_text("wte.weight")
    page.locator("#graph .send").first.tap()
    expect(page.locator("#tooltip")).to_contain_text(
        re.compile(r"of 16, split over dp.3.*padded by 2")
    )


def test_a_devices_coordinates_follow_the_pinned_order(report, open_page):
    page = open_page(report("adapters").html)
    expect(page.locator("#mesh .lede")).to_have_text(
        "12 ranks on 2 nodes: cp, pp, dp cross the network."
    )
    canvas = page.locator("#mesh canvas")
    for rank, place in enumerate(itertools.product(range(2), range(2), range(3))):
        canvas.press("ArrowRight")
        expect(page.locator("#mesh h3")).to_have_text(
            f"Rank {rank}node {rank // 8}, device {rank % 8}, stage {place[1]}"
        )
        expect(page.locator("#mesh .coordinate")).to_have_text(list(map(str, place)))
    canvas.hover(position={"x": 10, "y": 30})
    expect(page.locator("#mesh .rank td:last-child")).to_have_text(["0, 6", "0, 3", "0, 1, 2"])
