"""Files as people save them give the clean file's result, or a message that names the cause."""

import json
import os
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import oslo_opt
from oslo_opt._text.tokenizer import Tokenizer
from product import ROOT, TINY, WRONG_USAGE, read_json, read_log, refusal, run, write_config
from texts import CHATML, SIZE, make_text, make_tokenizer

ENCODINGS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
}
LOOSE = {
    "comments": lambda text: f'// "a\n{text.replace(",", ", /* ], */", 1)}// }}'.encode(),
    "commas": lambda text: re.sub(r"(\s*[]}])", r", // last\n\1", text).encode(),
}
COMMANDS = {
    "cluster.json": "model.mlir --cluster cluster.json",
    "policy.json": "model.mlir --cluster local:2 --policy policy.json",
    "model.mlir": "model.mlir --cluster h100:1",
    "gpt2.json": "gpt2.json --cluster h100:1",
    "config.json": "--config config.json",
    "plan.json": "model.mlir --plan plan.json",
}
SETTINGS = ["cluster.json", "policy.json", "config.json"]
FIT = "./trainer fit --data data.safetensors --steps 4 --lr .1"


@pytest.fixture(autouse=True)
def _files() -> None:
    shutil.copytree(ROOT / "test/formats/0.1", Path.cwd(), dirs_exist_ok=True)
    Path("gpt2.json").write_text(json.dumps(TINY["gpt2"], indent=1))


@pytest.fixture(scope="module")
def built(tmp_path_factory: pytest.TempPathFactory) -> Path:
    path, model = tmp_path_factory.mktemp("built") / "trainer", ROOT / "test/formats/0.1/model.mlir"
    run(shlex.join(["oslo", "build", str(model), "--cluster=local:2", "-o", str(path)]))
    return path


@pytest.fixture
def _trainer(built: Path) -> None:
    Path("trainer").symlink_to(built)


def save_again(form: str, *files: Path) -> None:
    assert files
    for file in files:
        file.write_bytes(ENCODINGS[form](file.read_text()))


def plan(words: str) -> dict:
    run(f"oslo plan {words} --json new.json")
    return {key: value for key, value in read_json("new.json").items() if key != "source"}


@pytest.mark.parametrize("name", COMMANDS)
def test_every_form_gives_the_same_plan(name: str) -> None:
    text, wanted = Path(name).read_text(), plan(COMMANDS[name])
    forms = ENCODINGS | (LOOSE if name in SETTINGS else {})
    for form, save in forms.items():
        Path(name).write_bytes(save(text))
        assert plan(COMMANDS[name]) == wanted, form


def test_a_string_keeps_what_looks_like_a_comment() -> None:
    name = 'a // b /* c */ \\" ,}'
    Path("cluster.json").write_text(f'{{"version": 1, "preset": "H100", "name": "{name}",}}')
    assert plan(COMMANDS["cluster.json"])["cluster"]["name"] == name.replace("\\", "")


@pytest.mark.parametrize("name", ["cluster.json", "policy.json"])
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"[" * 500_000, "nests deeper than 1000"),
        (b" " * 2**21, "over 1 MiB"),
        (b'{"name": "caf\xe9"}', "not UTF-8"),
        (b"{,}", "not JSON"),
        (b'/* one\ntwo */ {"version": 1,, }', "[2:"),
        (b"{} /* open", "not JSON"),
    ],
    ids=["deep", "large", "latin-1", "lone-comma", "two-commas", "open-comment"],
)
def test_bad_files_are_refused(name: str, data: bytes, cause: str) -> None:
    Path(name).write_bytes(data)
    assert cause in refusal(f"oslo plan {COMMANDS[name]}")


def test_names_and_sizes_as_people_type_them() -> None:
    wanted = plan("gpt2.json --cluster h100:2 --memory 70GiB")
    assert plan("gpt2.json --cluster H100:2 --memory '70 gib'") == wanted
    assert plan("gpt2.json --cluster h100:2 --memory 70GB")["budget_bytes"] == 70e9


@pytest.mark.parametrize("name", COMMANDS)
def test_another_encoding_is_named(name: str) -> None:
    Path(name).write_bytes(Path(name).read_text().encode("utf-16-le"))
    assert "not UTF-8" in refusal(f"oslo plan {COMMANDS[name]}")


@pytest.mark.usefixtures("_trainer")
@pytest.mark.parametrize("form", ENCODINGS)
def test_a_run_is_reported_and_resumed(form: str) -> None:
    shutil.copy("plan.json", "run")
    wanted = run("oslo report run").stdout
    log = Path("run/log.jsonl")
    log.write_text("\n" + log.read_text().replace("\n", "\n\n").rstrip())
    save_again(form, log, *Path("run").rglob("*.json"))
    assert run("oslo report run").stdout == wanted
    run(f"{FIT} --resume")
    losses = [json.loads(line)["loss"] for line in log.read_text().splitlines() if line]
    assert losses == pytest.approx(read_json("losses.json"), rel=1e-5)
    assert read_json("run/run.json")["starts"] == [1, 3]


def test_an_edited_run_is_not_taken_for_one_on_gpus() -> None:
    Path("run/run.json").write_text(json.dumps(read_json("run/run.json") | {"device": "CPU"}))
    assert 'wanted "cpu" or "cuda"' in refusal("oslo report run")


def test_an_adapters_configuration() -> None:
    weight = load_file("run/model.safetensors")
    name = next(name for name, each in weight.items() if each.ndim == 2)
    rows, columns = weight[name].shape
    Path("lora").mkdir()
    pair = {"A": np.ones((1, columns), np.float32), "B": np.ones((rows, 1), np.float32)}
    save_file(
        {f"{name}.lora_{half}.weight": each for half, each in pair.items()},
        "lora/adapter_model.safetensors",
    )
    export = "oslo export lora --weights run/model.safetensors -o merged --overwrite"
    for form, save in ENCODINGS.items():
        Path("lora/adapter_config.json").write_bytes(save('{\n"lora_alpha": 3\n}'))
        run(export)
        assert (load_file("merged/model.safetensors")[name] == weight[name] + 3).all(), form
    Path("lora/adapter_config.json").write_text('{"lora_alpha": 3,}')
    assert "adapter_config.json: it is not JSON" in refusal(export)


@pytest.mark.usefixtures("_trainer")
def test_the_files_and_words_of_a_planned_binary() -> None:
    line = f"{FIT} --config job.json --save-memory '70 gib' --dry-run"
    job = json.dumps({"hostfile": "hosts", "ssh": "ssh -i 'clé 🔑'"}, ensure_ascii=False, indent=1)
    for form, save in (ENCODINGS | LOOSE).items():
        Path("job.json").write_bytes(save(job))
        Path("hosts").write_bytes(ENCODINGS.get(form, str.encode)("far # à part\n\nfar\tslots=1"))
        assert "ranks 0-1 on far: started by ssh -i 'clé 🔑' far " in run(line).stdout, form
    Path("hosts").write_bytes(b"far # one\rfar\r")
    assert "ranks 0-1 on far" in run(line).stdout


@pytest.mark.usefixtures("_trainer")
def test_a_planned_binary_suggests_the_nearest_name() -> None:
    Path("job.json").write_text('{"fti": {"steps": 3}}')
    for line, nearest in {
        "./trainer evalute": "evaluate",
        f"{FIT} --stpes 3": "--steps",
        f"{FIT} --config job.json": "fit",
        f"{FIT} --group w:lr_scael=2": "lr_scale",
    }.items():
        assert f"did you mean '{nearest}'?" in refusal(line, WRONG_USAGE)


@pytest.mark.usefixtures("_trainer")
def test_weights_of_16_bits_behind_an_index() -> None:
    narrow = {name: w.astype(np.float16) for name, w in load_file("run/model.safetensors").items()}
    save_file({name: w.astype(np.float32) for name, w in narrow.items()}, "wide.safetensors")
    run(f"{FIT} --weights wide.safetensors --out wide")
    save_file(narrow, "le modèle.safetensors")
    index = {"weight_map": dict.fromkeys(narrow, "le modèle.safetensors")}
    for form, save in ENCODINGS.items():
        Path("index.json").write_bytes(save(json.dumps(index, ensure_ascii=False, indent=1)))
        run(f"{FIT} --weights index.json --out {form}")
        assert read_log("loss", form) == read_log("loss", "wide"), form


def test_arrays_of_any_integer_type_and_order() -> None:
    write_config("gpt2", n_layer=1)
    kinds = [f"{end}{sign}{size}" for end in "<>" for sign in "iu" for size in (1, 2, 4, 8)]
    rows = np.random.default_rng(0).integers(100, size=(2 * len(kinds), 2, 5))
    Path("parts").mkdir()
    for number, part in enumerate(rows):
        np.save(f"parts/{number}.npy", part.astype(kinds[number // 2], order="CF"[number % 2]))
    whole = rows.reshape(-1, 5)
    np.save("whole.npy", whole)
    wanted, *others = (
        oslo_opt.fit("model", data, cluster="local:1", epochs=1, quiet=True, overwrite=True).losses
        for data in ("whole.npy", "parts", whole.astype(">u2", order="F"))
    )
    assert others == [wanted, wanted]


@pytest.mark.parametrize("form", ENCODINGS)
def test_a_tokenizer_and_its_template(form: str) -> None:
    make_tokenizer(template=CHATML).save_pretrained("model")
    write_config("gpt2")
    text = make_text(20)
    wanted = Tokenizer(Path("model")).encode([text])
    save_again(form, *Path("model").iterdir())
    tokenizer = Tokenizer(Path("model"))
    assert tokenizer.encode([text]) == wanted
    assert tokenizer.inner.chat_template == CHATML

    run("oslo export run --tokenizer model -o merged")
    assert Path("merged/chat_template.jinja").read_text() == CHATML


def test_paths_with_spaces_accents_and_quotes(monkeypatch: pytest.MonkeyPatch) -> None:
    odd = Path('l\'été "1, 2" {a=[b]}: $c').absolute()
    for variable in ("OSLO_CACHE_DIR", "TMPDIR"):
        (odd / variable).mkdir(parents=True)
        monkeypatch.setenv(variable, str(odd / variable))
    write_config("gpt2", n_layer=1, vocab_size=SIZE)
    make_tokenizer().save_pretrained("model")
    for name in ("model", "cluster.json", "policy.json"):
        Path(name).rename(odd / name)
    (odd / "A.TXT").write_text(make_text(200))

    def run_there(line: str) -> str:
        return run(shlex.join(word.replace("@", f"{odd}/") for word in line.split())).stdout

    run_there("oslo tokenize @model --data @A.TXT --seq 8 -o @a.npy")
    run_there("oslo plan @model --cluster @cluster.json --html @plan.html")
    run_there("oslo plan @model --data @a.npy --cluster local:2 --json @plan.json")
    run_there("oslo build @model --plan @plan.json --bundle -o @trainer")
    fit = "@trainer fit --data @a.npy:2,@a.npy:1 --tokenizer @model --save-every 1 --resume"
    run_there(f"{fit} --steps 1 --out @run")
    run_there(f"{fit} --steps 2 --out @run")
    assert "with its tokenizer" in run_there("oslo export @run -o @merged")
    run_there("oslo report @run --json @report.json")
    assert read_json(f"{odd}/report.json")["curves"]["last_step"] == [1, 2]

    blend = {odd / "a.npy": 2, f"{odd}/./a.npy": 1}
    done = oslo_opt.fit(odd / "model", blend, plan=odd / "plan.json", steps=2, out=odd / "again")
    assert done.losses == read_log("loss", f"{odd}/run")


def test_a_config_with_floats_as_python_writes_them() -> None:
    write_config("gpt2", limits=[-float("inf"), float("nan")], note='"NaN"')
    run("oslo plan model --cluster local:1 --json plan.json")
    config = json.loads(read_json("plan.json")["model"]["config"])
    assert config["limits"] == [{"__float__": "-Infinity"}, {"__float__": "NaN"}]
    assert config["note"] == '"NaN"'


def test_names_may_be_in_any_case() -> None:
    def plan_for(model: str, device: str, optimizer: str) -> dict:
        entries = [{"device": device, "pins": {"zero": 3}}, {"device": ".*"}]
        Path("policy.json").write_text(json.dumps({"version": 1, "policies": entries}))
        flags = f"--set n_layer=1 --cluster {device}:2 --pin dp=2 --policy policy.json"
        return plan(f"{model} {flags} --optimizer {optimizer}")

    typed = plan_for("GPT2", "H100", "AdamW")
    assert typed["layout"]["zero"] == 3
    assert typed == plan_for("gpt2", "h100", "adamw")


@pytest.mark.usefixtures("_trainer")
def test_the_ending_of_data_may_be_in_any_case() -> None:
    shutil.copy("data.safetensors", "DATA.SAFETENSORS")
    run(f"{FIT} --overwrite")
    wanted = read_log("loss")
    run(FIT.replace("data.safetensors", "DATA.SAFETENSORS") + " --overwrite")
    assert read_log("loss") == wanted


def test_a_cluster_file_may_have_any_name_but_a_presets() -> None:
    wanted = plan(COMMANDS["cluster.json"])["cluster"]
    for name in ("mine", "mine.jsonc", "h100"):
        shutil.copy("cluster.json", name)
    for name in ("mine", "mine.jsonc", "./h100"):
        assert plan(f"model.mlir --cluster {name}")["cluster"] == wanted
    assert "count of devices is missing" in refusal("oslo plan model.mlir --cluster h100")
    os.mkfifo("pipe.json")
    assert "it is a pipe" in refusal("oslo plan model.mlir --cluster pipe.json")


def test_what_a_pass_has_made_is_no_model() -> None:
    run("oslo-opt model.mlir --oslo-segment -o segments.mlir")
    assert "give the model itself" in refusal("oslo plan segments.mlir")


def test_data_without_tokens_is_told_what_it_holds() -> None:
    np.savez("rows.npz", tokens=np.zeros((4, 8), np.int32))
    assert "holds no input_ids, but tokens" in refusal("oslo plan gpt2.json --data rows.npz")
