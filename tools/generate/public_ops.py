"""Add the `ge` dialect's new names to the list of public names. With --check, only compare.

No line is ever removed, so the test of that list still fails if a promised name disappears.
"""

from ge_mlir.dialects import ge

from tools import ROOT
from tools.generate.command import write_or_check

PROMISED = ROOT / "test" / "data" / "stored" / "public_api.txt"


def promised():
    lines = PROMISED.read_text("utf-8").splitlines()
    end = 1 + max(index for index, line in enumerate(lines) if line.startswith(ge.__name__))
    lines[end:end] = sorted({f"{ge.__name__}.{name}" for name in ge.__all__} - set(lines))
    return "".join(f"{line}\n" for line in lines)


if __name__ == "__main__":
    write_or_check(__doc__, PROMISED, promised)
