"""Oslo works away from its checkout, and a planned binary away from Oslo."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from manual import read_blocks, run_blocks
from product import FAILED, PROGRAMS, ROOT, read_log, refusal, run, write_config, write_tokens
from standins import STANDINS, needs_cuda_toolkit, use_standins

BUILD = PROGRAMS.parent
TRAIN = "model --data data.npy --batch 4 --cluster local:2"
needs_build_folder = pytest.mark.skipif(
    not (BUILD / "cmake_install.cmake").exists(), reason="needs the build folder"
)


def call(*words: object, **variables: str) -> str:
    done = subprocess.run(
        [str(word) for word in words],
        capture_output=True,
        text=True,
        env=dict(os.environ) | variables,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """It is moved after the install, and its name has a space."""
    folder = tmp_path_factory.mktemp("install")
    call("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "my oslo")


@needs_build_folder
def test_an_install_trains(prefix: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv("PYTHONPATH")
    write_config("gpt2")
    write_tokens()
    call(prefix / "bin/oslo", "train", *TRAIN.split(), "--steps", 2)
    assert len(read_log("loss")) == 2
    report = call(prefix / "bin/oslo", "doctor")
    assert f"runtime: {prefix}/lib/oslo/bin/oslo-runtime-cpu" in report
    assert "found    torch" in report
    assert str(BUILD) not in call("ldd", prefix / "bin/oslo")


@needs_build_folder
def test_its_python_package_finds_its_compiler(
    prefix: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.delenv("OSLO_BIN", raising=False)
    code = "import oslo_opt._programs as programs; print(programs.find_compiler())"
    found = call(sys.executable, "-c", code, PYTHONPATH=str(prefix / "lib/oslo/python"))
    assert found == f"{prefix}/lib/oslo/bin/oslo\n"


@needs_build_folder
def test_a_pass_from_outside_the_tree(prefix: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    compiler = re.search(r"CMAKE_CXX_COMPILER:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text())
    assert compiler
    monkeypatch.setenv("CXX", compiler[1])
    monkeypatch.setenv("PREFIX", str(prefix))
    Path("docs").symlink_to(prefix / "share/doc/oslo/docs")
    write_config("gpt2")
    run("oslo import model -o model.mlir")
    printed = run_blocks(read_blocks(ROOT / "docs/installing.md"), programs=prefix / "bin")
    clamped = Path("clamped.mlir").read_text()
    assert clamped.count("arith.minimumf") == clamped.count("oslo.contract") > 0
    assert "Fits" in printed


def make_root() -> list[str]:
    """A root file system with the C library alone. Gives the words that run a command in it."""
    for library in re.findall(r"/\S+", call("ldd", "trainer")):
        assert re.match(r"ld-linux|lib[cm]\.so", Path(library).name), library
        Path(f"root{library}").parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, f"root{library}")
    for folder in ("proc", "dev", "tmp"):
        Path("root", folder).mkdir()
    script = "mount --rbind /proc root/proc && mount --rbind /dev root/dev && exec chroot root"
    words = ["unshare", "--map-root-user", "--mount", "sh", "-c", f'{script} "$@"', "sh"]
    if subprocess.run([*words[:3], "true"], capture_output=True, check=False).returncode:
        pytest.skip("this machine allows no mount namespace")
    return words


def test_a_planned_binary_needs_only_the_c_library() -> None:
    write_config("gpt2")
    write_tokens()
    run(f"oslo build {TRAIN} --dtype bf16 -o trainer")
    run("./trainer fit --data data.npy --steps 2")
    inside = make_root()
    for file in ("trainer", "data.npy"):
        shutil.copy(file, "root")
    call(*inside, "/trainer", "fit", "--data", "data.npy", "--steps", 2, TMPDIR="/tmp")
    assert read_log("loss", "root/run") == pytest.approx(read_log("loss"), rel=1e-2)
    assert "absent   MPI: cannot load libmpi" in call(*inside, "/trainer", "doctor")


def test_a_bundle_serves_in_place_of_the_machine(monkeypatch: pytest.MonkeyPatch) -> None:
    use_standins(monkeypatch)
    write_config("gpt2")
    write_tokens()
    said = run("oslo build model --batch 4 --cluster h100:2 --bundle -o out/trainer").stderr
    assert "keep that folder beside trainer" in said
    names = {file.name for file in Path("out/oslo-libs").iterdir()}
    assert any(name.startswith("libcublasLt.so") for name in names)
    assert not any(name.startswith(("libc.so", "libcuda.so", "libcudnn")) for name in names)
    Path("out").rename("moved")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(STANDINS))
    assert f"cuBLASLt: {Path.cwd()}/moved/oslo-libs/" in run("moved/trainer doctor").stdout


def test_a_bundle_is_renewed_and_holds_no_preload(monkeypatch: pytest.MonkeyPatch) -> None:
    use_standins(monkeypatch)
    write_config("gpt2")
    build = "oslo build model --batch 4 --cluster h100:1 --bundle -o out/trainer"
    run(build)
    sizes = {file: file.stat().st_size for file in Path("out/oslo-libs").iterdir()}
    for file in sizes:
        file.write_bytes(b"")
    monkeypatch.setenv("LD_PRELOAD", "libzip.so.4")
    run(build)
    assert {file: file.stat().st_size for file in Path("out/oslo-libs").iterdir()} == sizes
    assert sorted(os.listdir("out")) == ["oslo-libs", "trainer"]


@pytest.mark.parametrize("program", ["oslo", "oslo-opt", "oslo-runtime-cpu"])
def test_no_library_comes_from_the_working_folder(program: str) -> None:
    for name in ("libm.so.6", "libc.so.6"):
        Path(name).write_text("no library")
    assert "libc.so.6 => /" in call("ldd", PROGRAMS / program)


def test_a_bundle_for_cpus_holds_nothing_that_f32_does_not_use() -> None:
    write_config("gpt2")
    assert "nothing to bundle" in run("oslo build model --cluster local:2 --bundle -o t").stderr
    assert not Path("oslo-libs").exists()


def test_doctor_says_what_to_do(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("OSLO_PYTHON", "/nowhere/python")
    assert re.search("absent   Python: .* run 'pip install", run("oslo doctor").stdout)
    Path("file").touch()
    monkeypatch.setenv("OSLO_CACHE_DIR", "file/cache")
    assert re.search("MISSING  cache: .* set OSLO_CACHE_DIR", run("oslo doctor", FAILED).stdout)


@needs_cuda_toolkit
def test_a_binary_for_gpus_knows_a_machine_without_one(monkeypatch: pytest.MonkeyPatch) -> None:
    write_config("gpt2")
    run("oslo build model --cluster h100:1 -o trainer")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    report = run("./trainer doctor", FAILED).stdout
    assert "MISSING  GPUs" in report
    assert "NCCL" not in report


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("oslo pl", "plan"),
        ("oslo plan --clu", "--cluster"),
        ("oslo train --dtype b", "bf16"),
        ("oslo train --ste", "--steps"),
        ("oslo build --data -", ""),
        ("oslo build mod", ""),
    ],
)
def test_completion(typed: str, offered: str) -> None:
    script = run("oslo completion bash").stdout
    ask = f"COMP_WORDS=({typed}); COMP_CWORD={typed.count(' ')}; _oslo; echo ${{COMPREPLY[*]}}"
    assert call("bash", "-c", script + ask).strip() == offered


def test_completion_names_its_shells() -> None:
    assert "wanted bash or zsh" in refusal("oslo completion tcsh", status=2)


@pytest.mark.skipif(BUILD != ROOT / "build", reason="needs the checkout's build folder")
def test_the_reference_is_current() -> None:
    call(ROOT / "tools/dev", "reference", Path.cwd())
    for page in Path.cwd().glob("*.md"):
        stored = ROOT / "docs/reference" / page.name
        assert stored.read_text() == page.read_text(), "run tools/dev reference"
    assert "-oslo-channels-last" in Path("passes.md").read_text()


def test_the_wheel_and_the_programs_have_one_version() -> None:
    version = run("oslo --version").stdout.split()[1]
    assert run("oslo-opt --version").stdout.startswith(f"oslo-opt {version}, ")
    assert f'version = "{version}"' in (ROOT / "tools/python/pyproject.toml").read_text()
