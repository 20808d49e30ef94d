"""`oslo export` gives folders that transformers and PEFT load."""

import fcntl
import json
import re
import shutil
from pathlib import Path

import peft
import pytest
import torch
from safetensors.torch import load_file, save_file

from checkpoints import list_checkpoints, saved_steps
from jobs import Job, wait_until
from product import PROGRAMS, ROOT, WRONG_USAGE, read_json, refusal, run, write_tokens
from reference import load_model, save_random_model

TRAIN = "oslo train model --data data.npy --batch 4 --steps 2 --lr 0.05"
TOKENIZER = {
    "tokenizer.json": "{}",
    "chat_template.jinja": "{{ messages }}",
    "additional_chat_templates/tools.jinja": "{{ tools }}",
}


def assert_same_tensors(found, wanted):
    torch.testing.assert_close(found, wanted, rtol=0, atol=0)


def test_an_export_and_the_pruning_of_its_run_keep_apart():
    shutil.copytree(ROOT / "test/formats/0.1", ".", dirs_exist_ok=True)
    wanted = load_file("run/model.safetensors")
    wanted = {name: tensor.clone() for name, tensor in wanted.items()}
    # An export's lock keeps step 2.
    with (list_checkpoints()[0] / "manifest.json").open() as manifest:
        fcntl.flock(manifest, fcntl.LOCK_SH)
        run("oslo train --config config.json --resume --save-every 1 --keep-last 1")
    assert saved_steps() == [2, 4]

    # A run's lock makes the export wait, and then take what is left.
    doomed = list_checkpoints()[1]
    with (doomed / "manifest.json").open() as manifest:
        fcntl.flock(manifest, fcntl.LOCK_EX)
        job = Job(f"'{PROGRAMS}/oslo' export run -o merged")
        waits = re.compile(rf"-> FLOCK.* READ +{job.pid} ")
        wait_until(lambda: waits.search(Path("/proc/locks").read_text()), "the export waits")
        shutil.rmtree(doomed)
    job.end(0)
    assert_same_tensors(load_file("merged/model.safetensors"), wanted)


def test_a_checkpoint_becomes_a_model_with_its_tokenizer():
    save_random_model("gpt2", dtype="float32")
    write_tokens(length=8)
    Path("model/additional_chat_templates").mkdir()
    for name, text in TOKENIZER.items():
        Path("model", name).write_text(text)
    run(f"{TRAIN} --cluster local:3 --pin tp=3 --save-every 1")
    trained = load_file("run/model.safetensors")

    # A checkpoint needs nothing beside it.
    shutil.copytree(list_checkpoints()[-1], "alone")
    assert "of step 2 to out" in run("oslo export alone -o out").stdout
    assert_same_tensors(load_file("out/model.safetensors"), trained)
    for name in [*TOKENIZER, "generation_config.json"]:
        for folder in ("run", "out"):
            assert Path(folder, name).read_text() == Path("model", name).read_text()

    # It is a model to the compiler too, and so is a run that has saved nothing else.
    shutil.copytree("run", "stopped", ignore=shutil.ignore_patterns("model*"))
    for model in ("alone", "stopped"):
        run(f"{TRAIN.replace('model', model)} --cluster local:3 --pin tp=3 --lr 0 --out {model}2")
        assert_same_tensors(load_file(f"{model}2/model.safetensors"), trained)

    assert "is not empty; add --overwrite" in refusal("oslo export run -o out")
    Path("other").mkdir()
    Path("other/vocab.txt").write_text("a\n")
    flags = "--overwrite --dtype bf16 --max-shard-size 40KB --tokenizer other"
    run(f"oslo export run -o out {flags}")
    assert len(set(read_json("out/model.safetensors.index.json")["weight_map"].values())) > 2
    assert not Path("out/model.safetensors").exists()
    assert (Path("out/vocab.txt").exists(), Path("out/tokenizer.json").exists()) == (True, False)
    loaded = load_model("out").state_dict()
    assert_same_tensors(
        {name: loaded[name] for name in trained},
        {name: tensor.bfloat16() for name, tensor in trained.items()},
    )

    assert "would replace the weights" in refusal("oslo export run -o run --overwrite")
    assert "no moving average" in refusal("oslo export run -o new --average")
    assert "holds no adapter" in refusal("oslo export run -o new --adapter-only")
    assert "neither a checkpoint nor a model" in refusal("oslo export other -o new")
    assert "no output folder" in refusal("oslo export run", WRONG_USAGE)
    save_file({"large": torch.tensor([1e5])}, "other/model.safetensors")
    assert "too large for f16" in refusal("oslo export other -o new --dtype f16")
    assert not list(Path("new").iterdir())


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_adapters_merge_as_in_peft(family):
    save_random_model(family)
    write_tokens(length=8)
    if family == "gpt2":
        # As on the hub, without the first part of each name.
        named = load_file("model/model.safetensors")
        bare = {name.removeprefix("transformer."): tensor for name, tensor in named.items()}
        save_file(bare, "model/model.safetensors", {"format": "pt"})
    run(f"{TRAIN} --cluster local:2 --pin tp=2 --lora 3 --lora-alpha 7 --save-every 2")
    run("oslo export run -o adapter --adapter-only")
    assert json.loads(Path("adapter/adapter_config.json").read_text())["lora_alpha"] == 7
    file = "adapter_model.safetensors"
    assert_same_tensors(load_file(f"adapter/{file}"), load_file(f"run/{file}"))

    wanted = peft.PeftModel.from_pretrained(load_model("model"), "adapter").merge_and_unload()
    run("oslo export run -o merged")
    torch.testing.assert_close(load_model("merged").state_dict(), wanted.state_dict())
    with pytest.raises(AssertionError):
        torch.testing.assert_close(load_model("model").state_dict(), wanted.state_dict())

    shutil.rmtree("run/checkpoints")
    assert "name that as --weights" in refusal("oslo export run -o again")
    run("oslo export run -o again --weights model")
    assert_same_tensors(*(load_file(f"{out}/model.safetensors") for out in ("again", "merged")))
