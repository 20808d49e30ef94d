import gc
import importlib
import os
import sys
from pathlib import Path

import pytest

pytest.register_assert_rewrite(
    "checkpoints", "comparison", "figures", "jobs", "manual", "product", "profiles", "reference"
)
pytest_plugins = ["pages"]

os.environ["KERAS_BACKEND"] = "torch"


def pytest_collection() -> None:
    # PyTorch 2.16 has no TorchScript, which PyTorch Geometric 2.8 calls as it is imported.
    jit = importlib.import_module("torch.jit")
    if not hasattr(jit, "script"):
        jit.script = lambda code: code


def pytest_collection_finish() -> None:
    # The frameworks are imported by now. The collector need not walk their objects again and again.
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup() -> None:
    """No test's data depends on which tests its worker ran before it."""
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)
        # The models are tiny, and idle threads would spin on the other workers' cores.
        torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def _sandbox(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """Each test runs in a folder of its own, with empty caches, and with the hub turned off."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OSLO_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("OSLO_PYTHON", sys.executable)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).resolve().parents[2] / "tools/python"))
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    for name in ("HF_ENDPOINT", "HF_HUB_CACHE", "HF_TOKEN", "HF_TOKEN_PATH"):
        monkeypatch.delenv(name, raising=False)
