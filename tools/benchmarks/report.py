"""What a dump's index.html costs to write, and how fast headless Chromium shows each view of it."""

import argparse
import statistics
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import ge_mlir
from ge_mlir.driver.pictures.report.content import Content
from ge_mlir.driver.pipeline.instruments import DumpIR, Timing

from helpers import browser

OPENED = "return performance.getEntriesByType('navigation')[0].loadEventEnd"
VIEWS = "return [passes.map((_, n) => `#pass-${n}`), groups.map((_, n) => `#group-${n}`)]"


def write(model, folder):
    """The seconds of a compile with dumps, and those of them that the report takes."""
    timing, module = Timing(), ge_mlir.load(model)

    def timed(cls, name):
        return patch.object(cls, name, timing.measure("report")(getattr(cls, name)))

    with timed(Content, "add_pass"), timed(DumpIR, "report"):
        start = time.perf_counter()
        ge_mlir.compile(module, dump_dir=folder)
    return time.perf_counter() - start, timing.seconds["report"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--screenshot", metavar="VIEW=FILE", help="such as group-5=docs/report.png")
    options = parser.parse_args()
    if not browser.IS_INSTALLED:
        sys.exit("this needs chromium and chromedriver on PATH")
    print("| Model | Page | Writing it | Share of the dump | Opens in | A pass | A group |")
    print("|---" * 7 + "|")
    for model in options.models:
        with TemporaryDirectory() as folder:
            whole, report = write(model, folder)
            page = Path(folder, "index.html")
            cells = [model.stem, f"{page.stat().st_size / 1e6:.1f} MB", f"{report:.2f} s"]
            with browser.chromium(1400, 640 if options.screenshot else 900) as driver:
                driver.get(page.as_uri())
                opened = driver.execute_script(OPENED) + browser.show(driver, "")
                cells += [f"{report / whole:.1%}", f"{opened:.0f} ms"]
                for views in driver.execute_script(VIEWS):
                    times = [browser.show(driver, view) for view in views] or [0]
                    cells.append(f"{statistics.median(times):.0f} ms, at most {max(times):.0f}")
                if options.screenshot:
                    view, _, file = options.screenshot.partition("=")
                    driver.get("about:blank")
                    driver.get(f"{page.as_uri()}#{view}")
                    driver.save_screenshot(file)
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
