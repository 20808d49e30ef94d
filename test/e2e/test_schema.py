"""The published schemas hold all that Oslo writes, and nothing else."""

import functools
import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from manual import read_blocks
from plan_kinds import EXAMPLES, KINDS
from product import ROOT, WRONG_USAGE, read_json, refusal, run

SCHEMAS = sorted((ROOT / "docs" / "schema").glob("*.schema.json"))


@functools.cache
def validator(name):
    """It is given no other file, so what is printed must be whole."""
    return Draft202012Validator(json.loads(run(f"oslo schema {name}").stdout))


def problems(document, name=""):
    errors = validator(name).iter_errors(document)
    return [f"{error.json_path}: {error.message[:200]}" for error in errors]


def subschemas(schema, path="#"):
    if isinstance(schema, dict):
        yield path, schema
    if isinstance(schema, dict | list):
        for key, child in schema.items() if isinstance(schema, dict) else enumerate(schema):
            if key not in ("if", "then", "else"):
                yield from subschemas(child, f"{path}/{key}")


@pytest.mark.parametrize("file", SCHEMAS, ids=lambda file: file.name)
def test_a_schema_is_strict_and_describes_each_field(file):
    schema = json.loads(file.read_text())
    Draft202012Validator.check_schema(schema)
    assert schema["$id"] == file.name
    name = file.name.partition(".")[0]
    assert validator(name).schema["$defs"][name] == schema
    for path, part in subschemas(schema):
        if part.get("type") == "object":
            assert "additionalProperties" in part, path
            for key, field in part.get("properties", {}).items():
                assert field.keys() & {"description", "$ref"}, f"{path}/{key}"


@pytest.mark.parametrize("kind", KINDS)
def test_plans_of_every_kind_are_valid(reports, kind):
    plan = reports(kind, KINDS[kind]).plan
    assert not problems(plan)
    assert not problems(plan["cluster"], "cluster")


@pytest.mark.parametrize(
    ("where", "edit"),
    [
        ("$", lambda plan: plan.pop("fits")),
        ("$", lambda plan: plan.update(colour="red")),
        ("$.version", lambda plan: plan.update(version=2)),
        ("$.layout.zero", lambda plan: plan["layout"].update(zero=4)),
        ("$.placements[1].swap", lambda plan: plan["placements"][1].update(swap="yes")),
        ("$.stages[0].peak_bytes", lambda plan: plan["stages"][0].update(peak_bytes=0.5)),
        ("$.cluster", lambda plan: plan["cluster"].pop("memory_bytes")),
        ("$.cluster.host_link", lambda plan: plan["cluster"]["host_link"].update(lanes=16)),
        ("$.detail.memory.stages[1]", lambda plan: plan["detail"]["memory"]["stages"][1].clear()),
    ],
)
def test_wrong_plans_are_not(reports, where, edit):
    plan = reports("toy").plan
    edit(plan)
    assert {problem.partition(": ")[0] for problem in problems(plan)} == {where}


def test_an_edited_plan_and_its_rehearsal_are_valid(reports):
    plan = reports("skips", KINDS["skips"]).plan
    plan["note"] = plan["layout"]["note"] = plan["placements"][0]["note"] = "mine"
    del plan["detail"], plan["placements"][0]["chunk"]
    assert not problems(plan)
    Path("edited.json").write_text(json.dumps(plan))
    run("oslo plan --plan edited.json --json again.json")
    assert not problems(read_json("again.json"))
    run("oslo rehearse edited.json --steps 1 --json rehearsal.json")
    assert not problems(read_json("rehearsal.json"), "rehearsal")


def test_a_sweep_is_valid():
    sweep = "--sweep devices=1,2 --sweep memory=1KiB,1GiB --pin dp=2 --samples 1k"
    run(f"oslo plan {EXAMPLES}/mlp.mlir {sweep} --json sweep.json")
    written = read_json("sweep.json")
    assert {("error" in row, row["fits"]) for row in written["rows"]} == {
        (True, False),
        (False, False),
        (False, True),
    }
    assert not problems(written, "sweep")


def test_cluster_files_are_valid():
    presets = read_json(ROOT / "passes/plan/cluster/presets.json")
    blocks = read_blocks(ROOT / "docs/clusters.md")
    (manual,) = (block.text for block in blocks if block.fence.startswith("json"))
    for cluster in [*presets.values(), json.loads(manual)]:
        assert not problems(cluster, "cluster")


def test_an_unknown_schema_is_refused():
    assert "did you mean 'sweep'" in refusal("oslo schema sweeps", WRONG_USAGE)


def test_a_plan_is_printed_for_reading(reports):
    report = reports("toy")
    plan, lines = report.plan, report.json.read_text().splitlines()
    assert list(plan)[:3] == ["version", "fits", "step_seconds"]
    assert list(plan)[-1] == "detail"
    first = lines.index('  "placements": [') + 1
    placements = lines[first : first + len(plan["placements"])]
    assert [json.loads(line.rstrip(",")) for line in placements] == plan["placements"]
    assert len(lines) - lines.index('  "detail": {') == len(plan["detail"]) + 3
