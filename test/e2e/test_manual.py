"""Every example of the manual and of each --help works, and what the manual names exists."""

import re
import shutil
from pathlib import Path

import pytest

from manual import PAGES, Block, read_blocks, run_blocks
from manual_props import OF_PAGE, make_common_files, make_common_names
from product import ROOT, read_json, run

# A reader follows these from the top, so they run word for word in an empty folder.
WALK_THROUGHS = {"getting-started", "tour"}
# test_tutorial.py and test_install.py run these, and check what comes of them.
RUN_ELSEWHERE = {"tutorial", "installing"}

COMMANDS = re.findall(r"^  ([a-z]+) +[A-Z]", run("oslo --help").stdout, re.MULTILINE)
HELPS = [
    "oslo",
    "oslo-opt",
    *(f"oslo {command}" for command in COMMANDS),
    *(f"./trainer {command}" for command in ("fit", "evaluate", "predict", "self-test", "doctor")),
]


@pytest.fixture(scope="module")
def common_files(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("manual") / "files"
    folder.mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        make_common_files()
    return folder


@pytest.fixture
def props(common_files: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    shutil.copytree(common_files, Path.cwd(), symlinks=True, dirs_exist_ok=True)
    monkeypatch.setenv("OSLO_CACHE_DIR", str(common_files.parent / "cache"))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.stem not in RUN_ELSEWHERE], ids=lambda page: page.stem
)
def test_page(page: Path, request: pytest.FixtureRequest) -> None:
    blocks = read_blocks(page)
    if page.stem in WALK_THROUGHS:
        run_blocks(blocks, verbatim=True)
    else:
        request.getfixturevalue("props")
        run_blocks(blocks, make_common_names() | OF_PAGE.get(page.stem, dict)())


@pytest.mark.usefixtures("props")
@pytest.mark.parametrize("file", sorted(ROOT.glob("docs/examples/*.mlir")), ids=lambda f: f.stem)
def test_the_command_at_the_top_of_an_example(file: Path) -> None:
    (line,) = re.findall(r"^// +(oslo .*)", file.read_text(), re.MULTILINE)
    run_blocks([Block(file.name, "sh", line)])


@pytest.mark.usefixtures("props")
@pytest.mark.parametrize("command", HELPS)
def test_help_ends_with_examples(command: str) -> None:
    _, heading, examples = run(f"{command} --help").stdout.partition("\nExamples:\n")
    assert heading
    assert 1 <= len(examples.splitlines()) <= 3
    for line in examples.splitlines():
        assert command in line
        run_blocks([Block(f"{command} --help", "sh", line.strip())])


@pytest.fixture(scope="module")
def helps(common_files: Path) -> dict[str, str]:
    return {name: run(f"{name.replace('.', str(common_files))} --help").stdout for name in HELPS}


def list_flags(text: str) -> set[str]:
    return set(re.findall(r"(?<![\w-])--[a-z][a-z0-9-]*", text))


def test_each_flag_is_described_within_80_columns(helps: dict[str, str]) -> None:
    for command, text in helps.items():
        if command != "oslo-opt":
            assert not [line for line in text.splitlines() if len(line) > 80], command
            assert not re.search(r"^  -\S+( \S+)? +\(default", text, re.MULTILINE), command


def test_help_and_completion_have_the_same_flags(helps: dict[str, str]) -> None:
    script = run("oslo completion bash").stdout
    for command in COMMANDS:
        offered = re.search(rf"(?s)\n  {command}\)\n.*?words='--config --help(.*?)'", script)
        listed = re.findall(r"^  (-\S+)", helps[f"oslo {command}"], re.MULTILINE)
        assert {"--config", *offered[1].split()} == set(listed), command


def test_the_manual_names_each_flag(helps: dict[str, str]) -> None:
    in_help = list_flags("".join(text for name, text in helps.items() if name != "oslo-opt"))
    assert in_help <= list_flags("".join(page.read_text() for page in PAGES))


def read_prose(page: Path) -> str:
    return re.sub("(?s)```.*?```", "", page.read_text())


def test_commands_in_prose_have_their_flags(helps: dict[str, str]) -> None:
    for page in PAGES:
        for line in re.findall(r"(?<!`)`([^`]+)`", read_prose(page)):
            for command, text in helps.items():
                if line.startswith(f"{command} ") and command != "oslo":
                    assert list_flags(line) <= list_flags(text) | {"--help"}, page.name


def list_anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere() -> None:
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read_prose(page)):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in list_anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


def test_the_readme_leads_to_each_page() -> None:
    readme = PAGES[0].read_text()
    assert not [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme]


@pytest.mark.usefixtures("props")
def test_formats_have_the_versions_that_are_listed() -> None:
    rows = re.findall(r"^\| (.*?) \| (\d+) \|(.*)", (ROOT / "docs/formats.md").read_text(), re.M)
    run("./trainer evaluate --weights run --data test.npy --out metrics.json")
    run("./trainer fit --data tokens.npy --steps 1 --profile --out profiled")
    found = {
        "Model IR": int(re.search(r" version (\d+)", run("oslo import gpt2").stdout)[1]),
        "Checkpoint": read_json("run/checkpoints/step-00000001/manifest.json")["oslo_checkpoint"],
        "`run.json`": read_json("run/run.json")["version"],
        "`profile.json`": read_json("profiled/profile.json")["otherData"]["version"],
        "Metrics": read_json("metrics.json")["version"],
    }
    for name, _, rest in rows:
        if schema := re.search(r"\((schema/.*?)\)", rest):
            found[name] = read_json(ROOT / "docs" / schema[1])["properties"]["version"]["const"]
    assert found.items() <= {name: int(version) for name, version, _ in rows}.items()


@pytest.mark.parametrize(
    ("fence", "text"),
    [
        ("bash", "true"),
        ("", "oslo plan gpt2"),
        ("sh", "oslo plan gpt2 --no-such-flag | cat\ntrue"),
        ("sh", "tools/dev gpu-pack --no-such-flag --cluster local"),
        ("mlir", "%y = oslo.softmax %x : (tensor<2xf32>) -> tensor<3xf32>"),
        ("json to=unread.json", "{}"),
        ("cmake from=CMakeLists.txt", "project(… no such line"),
        ("text printed", "what nothing printed"),
    ],
)
def test_a_wrong_or_untested_block_fails(fence: str, text: str) -> None:
    with pytest.raises((AssertionError, pytest.fail.Exception), match="a place"):
        run_blocks([Block("a place", fence, text)])
