"""Measures how large HTML reports are and how soon they open, or takes the README's screenshot."""

import argparse
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

from workloads import REPOSITORY

SHOWN = "llama3-70b --cluster h100:256 --batch 512 --seq 8192 --pin tp=4,pp=4"
MEASURED = [
    SHOWN,
    "llama3-405b --cluster h100:16384 --batch 2048 --seq 8192",
    "llama3-405b --cluster h100:16384 --batch 2048 --seq 8192 --pin tp=8,pp=16",
]
SCREENSHOT = REPOSITORY / "docs/report.png"
REPEATS = 5

# The second frame begins when the first one with every view has been painted.
NOTE_WHEN_DRAWN = """
self.drawn = new Promise(resolve => addEventListener("load", () =>
  requestAnimationFrame(() => requestAnimationFrame(() => resolve(performance.now())))));
"""


def write_report(oslo: Path, flags: str, path: Path) -> None:
    subprocess.run([oslo, "plan", *flags.split(), "--html", path], check=True, capture_output=True)


def open_report(browser: Browser, path: Path) -> Page:
    page = browser.new_page(viewport={"width": 1200, "height": 900})
    page.add_init_script(NOTE_WHEN_DRAWN)
    page.goto(path.as_uri())
    return page


def time_opening(browser: Browser, path: Path) -> float:
    """In milliseconds."""
    with open_report(browser, path) as page:
        return float(page.evaluate("self.drawn"))


def take_screenshot(browser: Browser, path: Path) -> None:
    """From the top of the page to the end of the timeline."""
    with open_report(browser, path) as page:
        height = page.evaluate("document.getElementById('timeline').getBoundingClientRect().bottom")
        page.set_viewport_size({"width": 1200, "height": round(height) + 28})
        page.screenshot(path=SCREENSHOT)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--oslo", type=Path, default=REPOSITORY / "build/bin/oslo")
    parser.add_argument("--screenshot", action="store_true", help="write docs/report.png")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium-headless-shell")
        )
        path = Path(folder, "plan.html")
        if arguments.screenshot:
            write_report(arguments.oslo, SHOWN, path)
            take_screenshot(browser, path)
            return
        for flags in MEASURED:
            write_report(arguments.oslo, flags, path)
            median = statistics.median(time_opening(browser, path) for _ in range(REPEATS))
            print(f"| `{flags}` | {path.stat().st_size / 1e6:.2f} MB | {median / 1e3:.2f} s |")


if __name__ == "__main__":
    main()
