"""How many planted faults `ge-test` finds with its defaults, and whether it raises false alarms."""

import argparse
import runpy
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from ge_mlir.testing import search_pass

PASSES = Path(__file__).parents[2] / "test/data/passes"
FAULTS = runpy.run_path(str(PASSES / "faults.py"))["FAULTS"]


def source_of(name: str) -> Path:
    cls = "".join(word[0].upper() + word[1:] for word in name.split("-"))
    return next(path for path in PASSES.glob("*.py") if f"class {cls}(" in path.read_text())


def planted(name: str, old: str, new: str, folder: Path) -> Path:
    """A copy of the pass's file with the fault in it."""
    text = source_of(name).read_text()
    assert text.count(old) == 1, (name, old)
    (path := folder / "faulty.py").write_text(text.replace(old, new))
    return path


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these passes")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int)
    parser.add_argument("--verbose", action="store_true", help="print the whole reports")
    options = parser.parse_args()
    faults = [row for row in FAULTS if row[0] in options.names or not options.names]
    seconds = []

    def report_on(path: Path, name: str, label: str) -> object:
        start = time.perf_counter()
        (report,) = search_pass(path, only=[name], seed=options.seed, count=options.count)
        seconds.append(time.perf_counter() - start)
        summary = "; ".join(fault.summary for fault in report.faults) or "no fault"
        print(f"{name}, {label}: {seconds[-1]:.0f} s, {report.rewritten} rewritten: {summary}")
        print(f"{report}\n" * options.verbose, end="", flush=True)
        return report

    names = list(dict.fromkeys(name for name, *_ in faults))
    alarms = [name for name in names if not report_on(source_of(name), name, "right").ok]
    with TemporaryDirectory() as folder:
        found = sum(
            bool(report_on(planted(*row, Path(folder)), row[0], "faulty").faults) for row in faults
        )
    print(
        f"found {found} of {len(faults)} faults; {len(alarms)} of {len(names)} right passes failed"
    )
    print(f"median {sorted(seconds)[len(seconds) // 2]:.0f} s, longest {max(seconds):.0f} s")
    return int(bool(alarms) or found < 0.9 * len(faults))


if __name__ == "__main__":
    sys.exit(main())
