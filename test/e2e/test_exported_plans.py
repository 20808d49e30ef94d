"""An exported graph is planned as well as the model that a native importer writes."""

import pytest

from product import read_json, run

CASES = {
    "gpt2 --set n_layer=4 --batch 64 --seq 1024": ["h100:8", "h100:8 --pin tp=2,pp=2", "local:2"],
    "llama3-8b --set num_hidden_layers=4 --batch 16 --seq 8192": [
        "h100:8",
        "h100:8 --pin tp=8,sp=1",
        "h100:4 --memory 16GiB",
    ],
}


@pytest.mark.parametrize("model", CASES)
def test_both_importers_give_one_plan(model):
    for cluster in CASES[model]:
        memory = "--memory 64GiB" if cluster.startswith("local") else ""
        for importer in ("native", "export"):
            run(
                f"oslo plan {model} --cluster {cluster} {memory} --importer {importer}"
                f" --json {importer}.json"
            )
        native, exported = read_json("native.json"), read_json("export.json")
        assert exported["layout"] == native["layout"], cluster
        assert exported["step_seconds"] == pytest.approx(native["step_seconds"], rel=0.02)
        assert exported["peak_bytes"] == pytest.approx(native["peak_bytes"], rel=0.02)
