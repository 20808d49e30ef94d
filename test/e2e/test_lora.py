"""--lora trains what PEFT trains, and the two read each other's adapters."""

import copy
import json
import re
import runpy
from pathlib import Path
from typing import Any

import numpy as np
import peft
import pytest
import torch
from safetensors.torch import load_file, save_file

import oslo_opt
from product import (
    PROGRAMS,
    ROOT,
    WRONG_USAGE,
    cluster_flags,
    read_json,
    read_log,
    refusal,
    run,
    write_config,
    write_tokens,
)
from reference import (
    TOLERANCES,
    Training,
    load_model,
    save_data,
    save_random_model,
    train_with_torch,
)

ADAPTER = "adapter_model.safetensors"


def assert_same_adapter(model: Any, start: str, out: str) -> None:
    """`model` and `out` were both trained from the adapter in `start`."""
    before, after = load_file(f"{start}/{ADAPTER}"), load_file(f"{out}/{ADAPTER}")
    wanted = peft.get_peft_model_state_dict(model)
    assert after.keys() == wanted.keys()
    for name, tensor in wanted.items():
        error = (after[name] - tensor).norm() / (tensor - before[name]).norm()
        assert error < TOLERANCES["f32"][2], name


@pytest.mark.parametrize(
    ("family", "layout", "targets"),
    [
        ("llama", "2:tp=2,sp=1", ""),
        ("gpt2", "4:dp=2,zero=3,pp=2", "c_attn|mlp.c_proj"),
        ("llama", "8:tp=8,tp_mode=3d,sp=1", ""),
    ],
)
def test_goes_on_from_an_adapter_as_peft_does(family: str, layout: str, targets: str) -> None:
    save_random_model(family)
    config = peft.LoraConfig(
        r=3,
        lora_alpha=6,
        target_modules=targets.split("|") if targets else "all-linear",
        fan_in_fan_out=family == "gpt2",
        init_lora_weights=False,
    )
    model = peft.get_peft_model(load_model("model"), config)
    model.save_pretrained("start")
    training = Training(layout)
    file, data = save_data(training)
    train = (
        f"oslo train model --data {file} {cluster_flags(layout)} {training.build_flags}"
        f" {training.fit_flags} --lora 3 --weights start"
    )
    chosen = f"--lora-targets '{targets}'" if targets else ""
    run(f"{train} {chosen} --lora-alpha 6")

    losses, norms = zip(*train_with_torch(model, data, training), strict=True)
    assert read_log("loss") == pytest.approx(losses, rel=TOLERANCES["f32"][0])
    assert read_log("grad_norm") == pytest.approx(norms, rel=TOLERANCES["f32"][1])
    assert_same_adapter(model, "start", "run")
    assert not Path("run/model.safetensors").exists()


def test_the_example(monkeypatch: pytest.MonkeyPatch, capsys: pytest.CaptureFixture[str]) -> None:
    monkeypatch.setenv("OSLO_BIN", str(PROGRAMS))
    save_random_model("gpt2")
    write_tokens(rows=4)
    example = runpy.run_path(str(ROOT / "docs/examples/lora_gpt2.py"))["main"]
    example(["model", "data.npy", "--steps=1", "--lr=0", "--out=start"])
    example(["model", "data.npy", "--steps=5"])
    before, after = re.findall(r"PEFT: (\S+) without the adapter, (\S+)", capsys.readouterr().out)[
        1
    ]
    assert float(after) < float(before)

    model = peft.PeftModel.from_pretrained(load_model("model"), "start", is_trainable=True)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    rows = torch.from_numpy(np.load("data.npy"))
    for logged in read_log("loss", "adapter"):
        loss = model(input_ids=rows, labels=rows).loss
        assert logged == pytest.approx(loss.item(), rel=TOLERANCES["f32"][0])
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
    assert_same_adapter(model, "start", "adapter")


def test_only_what_peft_can_load(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("OSLO_BIN", str(PROGRAMS))
    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True)
    data = (torch.randn(4, 3, 8), torch.randn(4, 3, 2))
    model = torch.nn.Sequential(layer, torch.nn.Linear(8, 2))
    exported = oslo_opt.export(model, data, loss=torch.nn.functional.mse_loss)
    flags: dict[str, Any] = {"batch": 4, "lora": 2, "quiet": True}
    oslo_opt.fit(exported, data, out="first", **flags)
    config = read_json("first/adapter_config.json")
    assert sorted(config["target_modules"]) == ["0.linear1", "0.linear2"]

    Path("first/adapter_config.json").write_text(
        json.dumps(config | {"init_lora_weights": "pissa"})
    )
    with pytest.raises(oslo_opt.OsloError, match="pissa"):
        oslo_opt.fit(exported, data, weights="first", out="second", **flags)


def test_a_drawn_model_is_saved_with_its_adapter() -> None:
    write_config("gpt2")
    write_tokens(rows=8)
    flags = "--dtype bf16 --lora 2 --lora-dropout 0.5"
    run(f"oslo build model --seq 20 {flags} -o trainer")
    run("./trainer fit --data data.npy --steps 2 --lr 0.1 --save-every 1")
    run("./trainer fit --data data.npy --steps 3 --lr 0.1 --save-every 1 --resume")
    run("./trainer fit --data data.npy --steps 3 --lr 0.1 --out straight")
    for file in (ADAPTER, "model.safetensors"):
        resumed = load_file(f"run/{file}")
        for name, tensor in load_file(f"straight/{file}").items():
            assert torch.equal(tensor, resumed[name]), name
            assert ("lora" in name) == (file == ADAPTER)
    assert read_json("run/adapter_config.json")["lora_dropout"] == 0.5

    config = Path("run/adapter_config.json")
    config.write_text(config.read_text().replace('"lora_alpha": 2', '"lora_alpha": 4'))
    message = refusal("./trainer fit --data data.npy --weights run --out other")
    assert "has lora_alpha 4, but this trainer has 2" in message

    config.unlink()
    save_file(load_file(f"run/{ADAPTER}") | {"more": torch.ones(1)}, f"run/{ADAPTER}")
    message = refusal("./trainer fit --data data.npy --weights run --out other")
    assert "has the tensor 'more', but this trainer does not" in message


def test_a_run_leaves_no_weights_of_an_earlier_one() -> None:
    def train(flags: str) -> set[str]:
        run(f"oslo train model --data data.npy --steps 1 --overwrite {flags}")
        return {file.name for file in Path("run").glob("*model.safetensors")}

    save_random_model("gpt2", n_layer=1)
    write_tokens(rows=8)
    assert train("") == {"model.safetensors"}
    assert train("--lora 2") == {ADAPTER}
    assert "this trainer has none" in refusal("oslo train model --data data.npy --weights run")
    assert train("") == {"model.safetensors"}
    # Here it is the base.
    assert train("--lora 2 --weights run") == {"model.safetensors", ADAPTER}


def test_refuses_flags_that_would_do_nothing() -> None:
    write_config("gpt2")
    assert "add --lora RANK" in refusal("oslo plan model --lora-alpha 4", WRONG_USAGE)
    assert "to below 1" in refusal("oslo plan model --lora 2 --lora-dropout 1", WRONG_USAGE)
    assert "matches no product" in refusal("oslo plan model --lora 2 --lora-targets 'wte|ln_f'")


def test_exported_models_take_adapters_and_bring_them(monkeypatch: pytest.MonkeyPatch) -> None:
    """One run adds them by --lora, and the other exports PEFT's own with its frozen weights."""
    monkeypatch.setenv("OSLO_BIN", str(PROGRAMS))
    save_random_model("llama")
    config = peft.LoraConfig(
        r=2, lora_alpha=2, target_modules="all-linear", init_lora_weights=False
    )
    model = peft.get_peft_model(load_model("model"), config)
    model.save_pretrained("start")
    training = Training()
    _, data = save_data(training)
    flags: Any = {"batch": 6, "optimizer": "sgd", "lr": 0.05, "clip": 0, "shuffle": False}
    flags |= {"cluster": "local:2", "pin": "tp=2", "quiet": True}
    added = oslo_opt.fit(load_model("model"), data, lora=2, weights="start", **flags)
    exported = copy.deepcopy(model)
    brought = oslo_opt.fit(exported, data, **flags)

    losses = [loss for loss, _ in train_with_torch(model, data, training)]
    trained, _ = model.get_nb_trainable_parameters()
    for result in (added, brought):
        assert result.losses == pytest.approx(losses, rel=TOLERANCES["f32"][0])
        assert result.plan.json["model"]["trained_parameters"] == trained
    assert_same_adapter(model, "start", "run")
    assert_same_adapter(exported, "start", "run")


def test_an_adapter_is_never_put_on_random_weights() -> None:
    save_random_model("gpt2")
    write_tokens()
    run("oslo build model --data data.npy --lora 2 --cluster local:1 -o trainer")
    fit = "./trainer fit --weights model --data data.npy --steps 2 --lr 0.01"
    run(f"{fit} --save-every 2")
    run(f"{fit} --out bare")
    evaluate = "./trainer evaluate --data data.npy --weights"
    losses = [
        run(f"{evaluate} {weights}").stdout.splitlines()[-1]
        for weights in ("run", "model --weights bare")
    ]
    assert losses[0] == losses[1]
    assert "--weights BASE" in refusal(f"{evaluate} bare")
    assert "holds an adapter" in refusal("oslo evaluate bare --data data.npy")
