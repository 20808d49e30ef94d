"""Files as people save them give the clean file's result, or a message that names the cause."""

import json
import re
import shutil
from pathlib import Path

import pytest

from product import ROOT, TINY, read_json, refusal, run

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
}


@pytest.fixture(autouse=True)
def _files() -> None:
    shutil.copytree(ROOT / "test/formats/0.1", Path.cwd(), dirs_exist_ok=True)
    Path("gpt2.json").write_text(json.dumps(TINY["gpt2"], indent=1))


def plan(words: str) -> dict:
    run(f"oslo plan {words} --json new.json")
    return {key: value for key, value in read_json("new.json").items() if key != "source"}


@pytest.mark.parametrize("name", COMMANDS)
def test_every_form_gives_the_same_plan(name: str) -> None:
    text, wanted = Path(name).read_text(), plan(COMMANDS[name])
    forms = ENCODINGS | (LOOSE if name in ("cluster.json", "policy.json") else {})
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
        (b"[" * 500_000, "nests too deeply"),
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
