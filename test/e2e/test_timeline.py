"""A plan's timeline: that it adds up, its trace, and its view."""

import json
import re
from collections import Counter, defaultdict
from itertools import pairwise

import pytest
from playwright.sync_api import expect

from pages import TINY_GPT
from plan_kinds import KINDS
from product import refusal, run
from profiles import assert_nested, read_trace

LLAMA = "llama3-8b --set num_hidden_layers=4 --seq 2048"
FIXED = "microbatch=1,cp=1,remat=none"
PLANS = KINDS | {
    "v-schedule": f"{LLAMA} --batch 16 --cluster h100:8 "
    f"--pin {FIXED},pp=2,tp=2,zero=3,schedule=v,swap=all",
    "ring": f"{LLAMA} --batch 4 --cluster h100:4 --pin pp=1,tp=1,cp=2,microbatch=1,remat=full",
    "folded": f"{TINY_GPT.removesuffix('16')}4096 --cluster h100:8 "
    f"--pin {FIXED},pp=4,tp=2,schedule=1f1b,swap=none",
}


def unfold(timeline, body, start, end):
    """Every slice within a body, as (activity, start, end, its own body)."""
    scale = (end - start) / max(1, sum(length for _, length, _ in body.get("parts", [])))
    at = start
    for activity, gap, length in body.get("traffic", []):
        at += gap * scale
        yield timeline["activities"][activity], at, at + length * scale, None
    at = start
    for activity, length, number in body.get("parts", []):
        inside = timeline["bodies"][number - 1] if number else None
        yield timeline["activities"][activity], at, at + length * scale, inside
        if inside:
            yield from unfold(timeline, inside, at, at + length * scale)
        at += length * scale


def list_parts(plan, stage):
    """A stage's outermost slices, as its activities with `start`, `end` and `microbatch`."""
    timeline = plan["detail"]["timeline"]
    microbatches = iter(timeline["stages"][stage]["microbatches"])
    at = 0
    for number, length, body in timeline["stages"][stage]["parts"]:
        activity = timeline["activities"][number]
        parts = timeline["bodies"][body - 1].get("parts", []) if body else []
        inside = [timeline["activities"][part[0]] for part in parts]
        calls = [call["call"] for call in inside if "call" in call]
        microbatch = next(microbatches) if activity["kind"] == "task" else None
        yield activity | {
            "calls": calls,
            "start": at / 1e9,
            "end": (at + length) / 1e9,
            "microbatch": microbatch,
        }
        at += length


def add_up(timeline, body):
    """The seconds of a body's parts by cause."""
    total = Counter()
    for activity, length, number in body["parts"]:
        if number:
            time = timeline["bodies"][number - 1]["time"]
            total.update(dict(zip(timeline["causes"], time, strict=True)))
        else:
            total[timeline["activities"][activity]["cause"]] += length
    return [total[cause] / 1e9 for cause in timeline["causes"]]


@pytest.mark.parametrize("name", PLANS)
def test_the_timeline_adds_up_to_the_step_and_its_causes(reports, name):
    plan = reports(name, PLANS[name]).plan
    timeline = plan["detail"]["timeline"]
    assert (timeline["folded"] > 0) == (name == "folded")
    assert len(json.dumps(timeline, separators=",:")) < 1.5e6
    times = []
    for body, stage in zip(timeline["stages"], plan["stages"], strict=True):
        assert sum(part[1] for part in body["parts"]) / 1e9 == pytest.approx(
            plan["step_seconds"], abs=1e-9
        )
        time = dict(zip(timeline["causes"], (ticks / 1e9 for ticks in body["time"]), strict=True))
        rounding = 1e-9 * len(body["parts"]) + 1e-5 * plan["step_seconds"]
        assert add_up(timeline, body) == pytest.approx(list(time.values()), abs=rounding)
        exposed = sum(traffic["exposed_seconds"] for traffic in stage["traffic"])
        assert time["compute"] + time["update"] + exposed + stage["bubble_seconds"] == (
            pytest.approx(plan["step_seconds"], abs=2e-9)
        )
        times.append(time)

    busiest = min(times, key=lambda time: time.get("pipeline", 0))
    wanted = plan["time"]
    wanted["compute"] += wanted.pop("recompute")
    assert {cause: busiest.get(cause, 0) for cause in wanted} == pytest.approx(wanted, abs=2e-9)


@pytest.mark.parametrize("name", ["toy", "v-schedule", "ring"])
def test_the_slices_are_the_traffic_and_the_calls_of_the_plan(reports, name):
    plan = reports(name, PLANS[name]).plan
    timeline = plan["detail"]["timeline"]
    for index, (body, stage) in enumerate(zip(timeline["stages"], plan["stages"], strict=True)):
        seconds, sizes, bubble = Counter(), Counter(), 0
        for activity, start, end, _ in unfold(timeline, body, 0, plan["step_seconds"]):
            if activity["kind"] == "traffic":
                key = (activity["name"], *activity.get("axes", []))
                seconds[key] += end - start
                sizes[key] += activity["bytes"]
            bubble += (end - start) * (activity["kind"] == "bubble")
            if "call" in activity:
                assert plan["placements"][activity["call"]]["stage"] == index
        kinds = {(k["kind"], *t["axes"]): k for t in stage["traffic"] for k in t["kinds"]}
        assert seconds == pytest.approx({key: k["seconds"] for key, k in kinds.items()}, rel=1e-3)
        assert sizes == pytest.approx({key: k["bytes"] for key, k in kinds.items()})
        assert bubble == pytest.approx(stage["bubble_seconds"], abs=1e-7)


@pytest.mark.parametrize("name", ["toy", "70b", "v-schedule", "ring"])
def test_a_microbatch_goes_through_the_parts_and_back(reports, name):
    plan = reports(name, PLANS[name]).plan
    paths = defaultdict(list)
    for stage in range(len(plan["stages"])):
        for task in list_parts(plan, stage):
            if task.get("work") in ("forward", "backward", "input_grads"):
                paths[task["microbatch"]].append(task)
    assert sorted(paths) == list(range(plan["microbatches"]))
    parts = list(range(plan["layout"]["pp"] * plan["layout"]["chunks"]))
    back = parts[::-1]
    if plan["layout"]["schedule"] == "v":
        # The input gradients of the first part go nowhere, and wait for nothing.
        back.pop()
    for tasks in paths.values():
        path = [task for task in tasks if task["work"] == "forward" or task["part"] in back]
        path.sort(key=lambda task: task["start"])
        assert [task["part"] for task in path] == parts + back
        calls = [call for task in path[: len(parts)] for call in task["calls"]]
        assert calls == sorted(calls)
        assert calls[-1] == len(plan["placements"]) - 1
        assert all(one["end"] <= other["start"] for one, other in pairwise(path))


@pytest.mark.parametrize("name", ["toy", "v-schedule"])
def test_the_trace_nests_and_has_every_slice(reports, name, tmp_path):
    report = reports(name, PLANS[name])
    plan = report.plan
    timeline = plan["detail"]["timeline"]
    run(f"oslo report {report.json} --trace {tmp_path}/trace.json")
    trace = json.loads((tmp_path / "trace.json").read_text())
    assert trace["otherData"]["origin"] == "predicted"
    events = trace["traceEvents"]
    stages = read_trace(tmp_path / "trace.json")
    assert list(stages) == ["stage 0 (predicted)", "stage 1 (predicted)"]
    for threads in stages.values():
        assert_nested(threads.pop("compute"))
        for lane in threads.values():
            assert {piece.kind for piece in lane} == {"traffic"}
            assert all(one.end <= other.start for one, other in pairwise(lane))

    slices = [event for event in events if event["ph"] == "X"]
    step = plan["step_seconds"]
    assert max(event["ts"] + event["dur"] for event in slices) == pytest.approx(1e6 * step)
    found, wanted = Counter(), Counter()
    for event in slices:
        found[event["pid"] - 1, event["cat"]] += event["dur"] / 1e6
    for stage, body in enumerate(timeline["stages"]):
        for activity, start, end, _ in unfold(timeline, body, 0, step):
            wanted[stage, activity["kind"]] += end - start
    assert found == pytest.approx(wanted, abs=1e-6)

    for pid, stage in enumerate(plan["stages"], start=1):
        counter = ("C", pid, "memory: all on the device")
        samples = [e for e in events if (e["ph"], e["pid"], e["name"]) == counter]
        assert max(sample["args"]["bytes"] for sample in samples) == stage["peak_bytes"]
        assert 0 == samples[0]["ts"] < samples[-1]["ts"] <= 1e6 * step

    path = [event for event in slices if event.get("bind_id") == "0x2"]
    assert {event["args"]["microbatch"] for event in path} == {1}
    assert {event["pid"] for event in path} == {1, 2}
    assert path[0]["name"] == "forward 1"
    assert [event["flow_in"] for event in path] == [False] + [True] * (len(path) - 1)
    assert [event["flow_out"] for event in path] == [True] * (len(path) - 1) + [False]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda detail: detail.pop("timeline"), "has no detail.timeline; oslo plan --plan"),
        (lambda detail: detail["timeline"]["activities"].clear(), "only numbers of activities"),
        (lambda detail: detail["timeline"]["bodies"].reverse(), "only numbers of earlier bodies"),
        (lambda detail: detail["timeline"]["stages"][1]["parts"][0].pop(), "three numbers"),
    ],
)
def test_a_damaged_timeline_gives_no_trace(reports, tmp_path, edit, message):
    plan = reports("toy").plan
    edit(plan["detail"])
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    assert message in refusal(f"oslo report {tmp_path}/plan.json --trace {tmp_path}/trace.json")
    assert not (tmp_path / "trace.json").exists()


class Chart:
    def __init__(self, page):
        self.page = page
        self.plot = page.locator("#timeline .plot")
        self.tooltip = page.locator("#tooltip")
        self.plot.evaluate("node => node.scrollIntoView({block: 'center'})")

    def settle(self):
        self.page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")

    def span(self):
        self.settle()
        return [float(self.plot.get_attribute(f"data-{end}")) for end in ("from", "to")]

    def width(self):
        start, end = self.span()
        return end - start

    def point(self, seconds, stage=0):
        start, end = self.span()
        box = self.plot.bounding_box()
        name = self.page.locator(f"#timeline [data-stage='{stage}']").bounding_box()
        x = box["x"] + box["width"] * (seconds - start) / (end - start)
        return x, name["y"] + name["height"] / 2

    def read(self, label):
        return self.tooltip.locator(f"dt:text-is('{label}') + dd").inner_text()


def middle(part):
    return (part["start"] + part["end"]) / 2


def find_longest(plan, stage, test):
    parts = filter(test, list_parts(plan, stage))
    return max(parts, key=lambda part: part["end"] - part["start"])


def test_hover_tells_what_when_and_why(reports, open_page):
    plan = reports("toy").plan
    chart = Chart(open_page(reports("toy").html))
    task = find_longest(plan, 1, lambda part: part.get("work") == "forward")
    chart.page.mouse.move(*chart.point(middle(task), stage=1))
    expect(chart.tooltip).to_contain_text(f"Forward of micro-batch {task['microbatch']}")
    assert chart.read("in").startswith("stage 1")
    start, end = re.fullmatch(r"(\S+) to (\S+) ms", chart.read("when")).groups()
    assert [float(start), float(end)] == pytest.approx(
        [1e3 * task["start"], 1e3 * task["end"]], abs=10 * (task["end"] - task["start"])
    )

    bubble = find_longest(plan, 0, lambda part: part["kind"] == "bubble" and "from" in part)
    chart.page.mouse.move(*chart.point(middle(bubble)))
    expect(chart.tooltip).to_contain_text("It waits for stage 1 to send. Next: ")

    chart.page.mouse.click(*chart.point(middle(task), stage=1))
    expect(chart.page.get_by_label("Follow micro-batch")).to_have_value(str(task["microbatch"]))
    expect(chart.page.locator("#timeline .followed")).to_contain_text("under way from")

    # Once a task fills the chart, its lower half shows its calls.
    chart.page.mouse.dblclick(*chart.point(middle(task), stage=1))
    assert chart.width() == pytest.approx(1.1 * (task["end"] - task["start"]))
    x, y = chart.point(middle(task), stage=1)
    chart.page.mouse.move(x, y + 8)
    expect(chart.tooltip).to_contain_text(re.compile("^(Kernels of|Waiting for the)"))


def test_zoom_by_wheel_drag_buttons_and_keys(reports, open_page):
    step = reports("70b").plan["step_seconds"]
    chart = Chart(open_page(reports("70b").html))
    page = chart.page
    assert chart.span() == [0, step]
    x, y = chart.point(step / 4)
    page.mouse.move(x, y)
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    expect(chart.plot).not_to_have_attribute("data-from", "0")
    assert chart.point(step / 4) == pytest.approx((x, y), abs=1)

    page.mouse.down()
    page.mouse.move(x - 100, y, steps=2)
    page.mouse.up()
    assert chart.point(step / 4) == pytest.approx((x - 100, y), abs=1)

    span, top = chart.span(), page.evaluate("scrollY")
    page.mouse.wheel(0, 60)
    page.evaluate(
        "top => new Promise(done => { const look = () => "
        "scrollY > top ? done() : requestAnimationFrame(look); look(); setTimeout(done, 5000) })",
        top,
    )
    assert page.evaluate("scrollY") > top
    assert chart.span() == span

    page.get_by_label("Show the whole step").click()
    page.locator("#timeline").get_by_label("Zoom in").click()
    assert chart.span() == pytest.approx([step / 4, 3 * step / 4])
    chart.plot.press("0")
    strip = page.locator("#timeline .overview").bounding_box()
    assert chart.span() == [0, step]
    page.mouse.move(strip["x"] + strip["width"] / 2, strip["y"] + 5)
    page.mouse.down()
    page.mouse.move(strip["x"] + strip["width"] * 0.6, strip["y"] + 5)
    page.mouse.up()
    assert chart.span() == pytest.approx([0.5 * step, 0.6 * step], rel=1e-2)

    chart.plot.press("+")
    assert chart.width() == pytest.approx(0.05 * step, rel=2e-2)
    chart.plot.press("ArrowRight")
    chart.plot.press("ArrowDown")
    expect(chart.tooltip).to_contain_text("stage 1")


def test_two_fingers_zoom(reports, open_page):
    chart = Chart(open_page(reports("toy").html, width=390, touch=True))
    step = chart.width()
    x, y = chart.point(step / 2)
    session = chart.page.context.new_cdp_session(chart.page)
    for kind, reach in (("Start", 20), ("Move", 40), ("Move", 60), ("Move", 80), ("End", 0)):
        points = [{"x": x + side * reach, "y": y} for side in (-1, 1) if reach]
        session.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
        chart.settle()
    assert chart.width() == pytest.approx(step / 4, rel=0.05)
