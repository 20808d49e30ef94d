"""Fixtures that make HTML reports and open them in headless Chromium."""

import fcntl
import json
import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from product import NO_PLAN_FITS, ROOT, run

TINY_GPT = (
    "gpt2 --set vocab_size=256 --set n_positions=64 --set n_embd=128 --set n_head=4 "
    "--set n_layer=4 --set bos_token_id=0 --set eos_token_id=0 --batch 16"
)
# Every view is tried on each of these.
PLANS = {
    "toy": f"{TINY_GPT} --cluster local:4 --pin pp=2,tp=2",
    "one-rank": f"{ROOT}/docs/examples/mlp.mlir --cluster local:1",
    "70b": "llama3-70b --cluster h100:256 --batch 512 --seq 8192 --pin tp=4,pp=4 "
    "--tokens 15T --price 2.5",
    "too-large": f"{TINY_GPT} --cluster local:2 --memory 100KiB",
}


@dataclass
class Report:
    json: Path
    html: Path
    text: str

    @property
    def plan(self) -> Any:
        return json.loads(self.json.read_text())


@pytest.fixture(scope="session")
def reports(tmp_path_factory: pytest.TempPathFactory) -> Callable[..., Report]:
    """`reports(name)` plans one of `PLANS`, once in a run; `reports(name, flags)` any other."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "reports"
    folder.mkdir(exist_ok=True)

    def make(name: str, flags: str = "") -> Report:
        plan, page, text = (folder / f"{name}.{suffix}" for suffix in ("json", "html", "txt"))
        with (folder / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not text.exists():
                line = f"oslo plan {flags or PLANS[name]} --json {plan} --html {page}"
                text.write_text(run(line, NO_PLAN_FITS if name == "too-large" else 0).stdout)
        return Report(plan, page, text.read_text())

    return make


@pytest.fixture(scope="session")
def chromium() -> Iterator[Any]:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        names = ("chromium-headless-shell", "chromium", playwright.chromium.executable_path)
        program = next(filter(None, map(shutil.which, names)), None)
        if not program:
            pytest.skip("no Chromium is installed; tools/dev test installs one")
        browser = playwright.chromium.launch(executable_path=program)
        yield browser
        browser.close()


@pytest.fixture
def open_page(chromium: Any) -> Iterator[Callable[..., Any]]:
    """Opens a file once it is drawn. Any console error or request of the page fails the test."""
    pages, problems = [], []

    def open_file(path: str | Path, width: int = 1400, dark: bool = False, touch: bool = False):
        address = Path(path).resolve().as_uri()
        page = chromium.new_page(
            viewport={"width": width, "height": 900},
            color_scheme="dark" if dark else "light",
            has_touch=touch,
            offline=True,
        )
        pages.append(page)
        page.set_default_timeout(20_000)
        page.on("console", lambda line: line.type == "error" and problems.append(line.text))
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("request", lambda sent: sent.url != address and problems.append(sent.url))
        page.goto(address)
        assert not problems
        page.wait_for_selector("html[data-ready], iframe", state="attached")
        return page

    yield open_file
    for page in pages:
        page.close()
    assert not problems
