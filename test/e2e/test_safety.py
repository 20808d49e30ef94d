"""The promises of docs/input.md. test_hub.py has those about the hub, test_slurm.py the script."""

import json
import os
import pickle
import shlex
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

import oslo_opt
from jobs import write_ssh
from oslo_opt._text.tokenizer import Tokenizer
from oslo_opt._weights import list_weight_files
from product import ROOT, read_json, read_log, refusal, run, write_config, write_tokens
from texts import make_tokenizer

CHECKPOINT = Path("run/checkpoints/step-00000002")
TRAIN = "oslo train model.mlir --cluster local:1 --steps 4"
# A shell that got this unquoted, or in double quotes, would leave a file.
ODD = 'it\'s $(touch spoilt) `touch spoilt`; "é"'


@pytest.fixture(autouse=True)
def _files():
    shutil.copytree(ROOT / "test/formats/0.1", Path.cwd(), dirs_exist_ok=True)
    yield
    assert not list(Path.cwd().rglob("spoilt"))


# Pickles and code


class Trap:
    def __reduce__(self):
        return os.mkdir, ("spoilt",)


def test_no_file_is_unpickled():
    write_config("gpt2")
    write_tokens()
    torch.save({"weight": Trap()}, "model/pytorch_model.bin")
    for name in ("saved.pt2", "saved.pt", "saved.bin"):
        shutil.copy("model/pytorch_model.bin", name)
    np.save("objects.npy", np.array([Trap()]))
    np.savez("objects.npz", np.array([Trap()]))
    for line, cause in {
        "oslo train model --data data.npy": "save the weights as safetensors",
        "oslo train model --data data.npy --weights saved.pt": "not a safetensors file",
        "oslo plan saved.pt2": "is a pickle",
        "oslo plan saved.pt": "is no model",
        "oslo plan model --data objects.npy": "elements of type 'O'",
        "oslo plan model --data objects.npz": "elements of type 'O'",
        "oslo plan model --data saved.bin": "written by torch.save",
    }.items():
        assert cause in refusal(line)


def test_an_archive_is_neither_unpickled_nor_unpacked():
    example = (torch.ones(2, 3), torch.ones(2, 1))
    oslo_opt.export(torch.nn.Linear(3, 1), example, loss=torch.nn.MSELoss(), path="clean.pt2")

    def rewrite(**extra):
        with zipfile.ZipFile("clean.pt2") as clean, zipfile.ZipFile("model.pt2", "w") as odd:
            for name in clean.namelist():
                data = clean.read(name)
                if name.endswith("oslo.json"):
                    data = json.dumps(json.loads(data) | extra)
                odd.writestr(name, pickle.dumps(Trap()) if name.endswith(".pt") else data)
            for name in ("archive/../../spoilt", str(Path("spoilt").absolute())):
                odd.writestr(name, "")

    rewrite()
    assert run("oslo import model.pt2").stdout == run("oslo import clean.pt2").stdout
    rewrite(files={"../spoilt": ""})
    assert "plain file" in refusal("oslo import model.pt2")


def test_a_tokenizers_own_code_does_not_run():
    make_tokenizer().save_pretrained("model")
    Path("model/own.py").write_text("import os\nos.mkdir('spoilt')\n")
    settings = {"tokenizer_class": "Own", "auto_map": {"AutoTokenizer": ["own.Own", "own.Own"]}}
    Path("model/tokenizer_config.json").write_text(json.dumps(settings))
    with pytest.raises(oslo_opt.OsloError, match="custom code"):
        Tokenizer(Path("model"))


# Names


def crc32c(data: bytes) -> int:
    total = 0xFFFFFFFF
    for byte in data:
        total ^= byte
        for _ in range(8):
            total = total >> 1 ^ 0x82F63B78 * (total & 1)
    return total ^ 0xFFFFFFFF


@pytest.mark.parametrize("name", ["../../../outside", "{cwd}/outside", "a/../../../../outside"])
@pytest.mark.parametrize("role", ["part", "file"])
def test_a_manifest_names_no_file_outside(role, name):
    name = name.format(cwd=Path.cwd())
    (CHECKPOINT / "a").mkdir()
    shutil.copy(CHECKPOINT / "rank-00000.bin", "outside")
    manifest, data = read_json(f"{CHECKPOINT}/manifest.json"), Path("outside").read_bytes()
    if role == "part":
        manifest["changing"]["parts"][0]["name"] = name
    else:
        manifest["files"][name] = {"bytes": len(data), "checksum": crc32c(data)}
    del manifest["checksum"]
    signed = json.dumps(manifest, sort_keys=True, separators=(",", ":"))
    manifest["checksum"] = crc32c(signed.encode())
    (CHECKPOINT / "manifest.json").write_text(json.dumps(manifest))
    for line in (
        "oslo export run -o one/two/three/merged",
        f"{TRAIN} --data data.safetensors --weights {CHECKPOINT}",
    ):
        assert "which is not in its folder" in refusal(line)
    assert not Path("one").exists()


@pytest.mark.parametrize("name", ["../run/model.safetensors", "{cwd}/run/model.safetensors", ".."])
def test_an_index_names_no_shard_outside(name):
    Path("model").mkdir()
    index = {"weight_map": {"w": name.format(cwd=Path.cwd())}}
    Path("model/model.safetensors.index.json").write_text(json.dumps(index))
    assert "a file in the same folder" in refusal("oslo export model -o merged")
    assert list_weight_files(Path("model")) == [Path("model/model.safetensors")]


def test_model_ir_names_no_file_outside():
    write_config("gpt2", n_layer=1)
    text = run("oslo import model").stdout
    Path("odd.mlir").write_text(text.replace("{config.json =", '{"../spoilt" ='))
    assert "../spoilt" in refusal("oslo build odd.mlir --cluster local:1 -o trainer")


def test_a_tokenizer_names_no_file_outside():
    make_tokenizer("bytes").save_pretrained("model")
    make_tokenizer("words").save_pretrained("other")
    wanted = Tokenizer(Path("model")).encode(["the rain"])
    assert Tokenizer(Path("other")).encode(["the rain"]) != wanted
    Path("other/tokenizer.json").rename("other/tokenizer.1.0.json")
    settings = read_json("model/tokenizer_config.json")
    settings["fast_tokenizer_files"] = ["../other/tokenizer.1.0.json"]
    Path("model/tokenizer_config.json").write_text(json.dumps(settings))
    assert Tokenizer(Path("model")).encode(["the rain"]) == wanted


# Shells


def split_as_a_shell(text: str) -> list[str]:
    printed = subprocess.check_output(["sh", "-c", rf"printf '%s\0' {text}"], text=True)
    return printed.split("\0")[:-1]


def test_a_plans_command_can_be_pasted():
    shutil.copy("model.mlir", f"{ODD}.mlir")
    words = ["oslo", "plan", f"{ODD}.mlir", "--cluster", "local:1"]
    run(f"{shlex.join(words)} --json new.json")
    assert split_as_a_shell(read_json("new.json")["source"]["command"]) == words


def test_the_flags_that_messages_offer_can_be_pasted():
    for kind in ("adapter", "splits"):
        Path(ODD, kind).mkdir(parents=True)
    write_config("gpt2")
    write_tokens()
    shutil.copy("model/config.json", f"{ODD}/adapter")
    for name in ("adapter/adapter_model.safetensors", "splits/train.npy", "splits/val.npy"):
        shutil.copy("data.npy", f"{ODD}/{name}")
    shutil.copy("plan.json", ODD)
    for line, name, before, tail in [
        ("oslo plan", "plan.json", "--plan", ""),
        ("oslo train --data data.npy", "adapter", "--weights", ""),
        ("oslo plan model --data", "splits", "such as", "/*train*"),
    ]:
        message = refusal(f"{line} {shlex.quote(f'{ODD}/{name}')}")
        assert split_as_a_shell(message.rpartition(before)[2]) == [f"{ODD}/{name}{tail}"]


def test_a_remote_shell_reads_only_the_binarys_path():
    write_ssh()
    trainer, data = f"./{ODD}", f"{ODD}.safetensors"
    shutil.copy("data.safetensors", data)
    run(f"oslo build model.mlir --cluster local:1 -o {shlex.quote(trainer)}")
    fit = shlex.join([trainer, "fit", "--data", data, "--steps=4", "--lr=.1", "--env", f"A={ODD}"])
    fit += " --out new --hostfile hosts --ssh ./ssh --interface lo"
    for host in ("$(touch${IFS}spoilt)", "-oProxyCommand=touch"):
        Path("hosts").write_text(host)
        assert "must be a host's name" in refusal(fit)
    Path("hosts").write_text("far")
    run(fit)
    assert read_log("loss", "new") == pytest.approx(read_json("losses.json"), rel=1e-5)
