import os
import sys
from pathlib import Path

import pytest

pytest.register_assert_rewrite("comparison", "figures", "product", "profiles", "reference")
pytest_plugins = ["pages"]

os.environ["KERAS_BACKEND"] = "torch"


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
