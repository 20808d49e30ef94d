"""`detail.memory`, and the views of memory and of activations."""

import itertools
import json
import math
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from figures import check_figures
from plan_kinds import KINDS
from product import read_json, run


def series(curve, key):
    values = curve["bytes"][key]
    return values if isinstance(values, list) else [values] * len(curve["seconds"])


def totals(curve):
    kinds = [series(curve, key) for key in curve["bytes"] if key != "host"]
    return [sum(sample) for sample in zip(*kinds, strict=True)]


def curves(plan):
    return plan["detail"]["memory"]["stages"]


@pytest.mark.parametrize("kind", KINDS)
def test_the_curves_agree_with_the_allocation(reports, kind):
    plan = reports(kind, KINDS[kind]).plan
    for index, (stage, curve) in enumerate(zip(plan["stages"], curves(plan), strict=True)):
        peak, bytes_ = curve["peak"], curve["bytes"]
        times = [*curve["seconds"], plan["step_seconds"]]
        assert times[0] == 0
        assert times == sorted(times)
        assert times[peak["sample"]] <= peak["seconds"] <= times[peak["sample"] + 1]
        assert min(min(series(curve, key)) for key in bytes_) >= 0
        assert max(totals(curve)) == totals(curve)[peak["sample"]] == stage["peak_bytes"]
        assert max(series(curve, "host")) == stage["host_bytes"]
        # The gaps are what is left over, so they would hide a buffer that was missed.
        assert bytes_["gaps"] <= 0.05 * (stage["peak_bytes"] - bytes_["reserve"])
        for key in ("parameters", "gradients", "optimizer", "reserve"):
            assert series(curve, key)[peak["sample"]] == stage["memory"][key]

        listed = sum(tensor["bytes"] for tensor in peak["tensors"])
        rest = peak["other_bytes"] + bytes_["gaps"] + bytes_["reserve"]
        assert listed + rest == stage["peak_bytes"]
        for key in bytes_:
            of_kind = sum(tensor["bytes"] for tensor in peak["tensors"] if tensor["kind"] == key)
            assert of_kind <= series(curve, key)[peak["sample"]]
        for tensor in peak["tensors"]:
            if width := {"bf16": 2, "f32": 4}.get(tensor.get("type")):
                assert tensor["bytes"] == tensor["count"] * math.prod(tensor["shape"]) * width
        if "call" in peak:
            assert plan["placements"][peak["call"]]["stage"] == index


def test_1f1b_keeps_fewer_microbatches_on_later_stages(reports):
    plan = reports("1f1b", KINDS["1f1b"]).plan
    for index, curve in enumerate(curves(plan)[:-1]):
        layers = sum(
            call["stage"] == index and call["segment"] == "attn" for call in plan["placements"]
        )
        kept = [t for t in curve["peak"]["tensors"] if t["name"] == "attention.norm"]
        assert [(t["count"], t["shape"]) for t in kept] == [(layers * (4 - index), [2, 64, 128])]
    # Each stage begins to keep once the one before it has passed a micro-batch on.
    starts = [
        next(t for t, room in zip(c["seconds"], series(c, "vacant"), strict=True) if room)
        for c in curves(plan)
    ]
    assert all(earlier < later for earlier, later in itertools.pairwise(starts))


def test_what_waits_for_weight_gradients_is_called_so(reports):
    stages = curves(reports("v", KINDS["v"]).plan)
    names = {tensor["name"] for curve in stages for tensor in curve["peak"]["tensors"]}
    assert "for weight gradients" in names


def test_activations_grow_through_the_forward_pass_and_shrink_through_the_backward(reports):
    (curve,) = curves(reports("context", KINDS["context"]).plan)
    kept = series(curve, "activations")
    top = kept.index(max(kept))
    assert kept[:top] == sorted(kept[:top])
    assert kept[top:] == sorted(kept[top:], reverse=True)
    assert min(len(set(kept[:top])), len(set(kept[top:]))) >= 8


def test_a_replay_on_the_last_call_of_a_chunk_is_not_reported(reports):
    plan = reports("1f1b", KINDS["1f1b"]).plan
    for call, after in itertools.pairwise(plan["placements"]):
        call["replay"] = call["stage"] != after["stage"]
    Path("edited.json").write_text(json.dumps(plan))
    run("oslo plan --plan edited.json --json again.json")
    again = read_json("again.json")
    assert again["stages"] == plan["stages"]
    assert again["activations"] == plan["activations"]


def test_a_slice_names_the_activation_that_holds_it(reports, open_page):
    report = reports("70b")
    wholes = {row["name"]: row["part_of"] for row in report.plan["activations"] if "part_of" in row}
    assert wholes == {"mlp.gate": "mlp.gate_up", "mlp.up": "mlp.gate_up"}
    names = open_page(report.html).locator("#activations td:first-child").all_text_contents()
    assert names[:3] == ["mlp.gate_up", "mlp.gate, a part of it", "mlp.up, a part of it"]


def test_recomputing_a_product_costs_what_the_product_does(reports):
    plan = reports("70b").plan
    row = next(row for row in plan["activations"] if row["name"] == "mlp.gate_up")
    flops = 2 * 8192 * row["bytes"] / 2
    share_of_peak = flops / row["recompute_seconds"] / plan["cluster"]["product_flops_16"]
    assert share_of_peak == pytest.approx(plan["cluster"]["product_efficiency"], rel=0.05)


def hover_at(page, selector, band, share):
    """Moves the pointer `share` of the way along the area of `band`."""
    page.locator(selector).scroll_into_view_if_needed()
    page.wait_for_timeout(50)  # Scrolling hides the tooltip, a frame later.
    box = page.locator(f"{selector} {band}").first.bounding_box()
    page.mouse.move(box["x"] + share * box["width"], box["y"] + box["height"] / 2)


def test_hover_and_keys_read_the_curve(reports, open_page):
    report = reports("1f1b", KINDS["1f1b"])
    plan, page = report.plan, open_page(report.html)
    page.locator("#memory .stages button").nth(2).click()
    expect(page.locator("#memory .lede")).to_contain_text("Stage 2")
    assert "/detail/memory/stages/2/peak/tensors/0/bytes" in check_figures(page, plan, "#memory")

    curve = curves(plan)[2]
    spans = list(itertools.pairwise([*curve["seconds"], plan["step_seconds"]]))
    longest = max(range(1, len(spans)), key=lambda sample: spans[sample][1] - spans[sample][0])
    hover_at(page, "#memory .device", "[data-band]", sum(spans[longest]) / 2 / plan["step_seconds"])
    shown = check_figures(page, plan, "#tooltip")
    assert f"/detail/memory/stages/2/seconds/{longest}" in shown
    assert f"/detail/memory/stages/2/bytes/activations/{longest}" in shown

    page.locator("#memory .device").press("ArrowLeft")
    shown = check_figures(page, plan, "#tooltip")
    assert f"/detail/memory/stages/2/bytes/activations/{longest - 1}" in shown

    page.locator("#memory .device .peak circle").hover()
    expect(page.locator("#tooltip")).to_contain_text("Stage 2 at its peak")
    peak = page.locator("#memory .lede b").text_content()
    expect(page.locator("#tooltip .total")).to_have_text(peak)


def test_the_host_and_the_calls_that_use_it_are_shown(reports, open_page):
    report = reports("offloaded", KINDS["offloaded"])
    plan, page = report.plan, open_page(report.html, width=390)
    hover_at(page, "#memory .host", "[data-band]", 0.3)
    assert any("/bytes/host" in path for path in check_figures(page, plan, "#tooltip"))

    calls = len(plan["placements"])
    expect(page.locator("#activations .lede")).to_contain_text(
        re.compile(f"{calls} calls.* all swap")
    )
    hover_at(page, "#activations .strip", ".track", 2.5 / calls)
    expect(page.locator("#tooltip")).to_contain_text("Call 2: mlp")
    expect(page.locator("#tooltip")).to_contain_text("swaps to the host")

    rows = page.locator("#activations tbody tr:visible")
    assert rows.count() < len(plan["activations"])
    page.locator("#activations .unfold").click()
    expect(rows).to_have_count(len(plan["activations"]))
