"""python -m tools.checks.gpu [--bundle FILE.zip] [--arch sm_90] [options of the run]"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from ge_mlir import GeError
from ge_mlir.backends.ptx.backend import ARCHITECTURES, DEFAULT_ARCHITECTURE
from ge_mlir.runtime.cuda.gpu import open_gpu

from tools.checks.gpu import prepare, run

BUNDLE_ROOM = 45_000_000


def latest_architecture():
    """The latest that this machine's GPU runs. Without a GPU it raises, before any long wait."""
    capability = open_gpu().capability
    known = [arch for arch in ARCHITECTURES if int(arch.removeprefix("sm_")) <= capability]
    return (known or ARCHITECTURES[:1])[-1]


def main():
    parser = argparse.ArgumentParser(
        prog="check-gpu",
        description="Run the kernel cases and three models on a GPU, and time them beside torch.",
    )
    parser.add_argument(
        "--bundle", type=Path, metavar="FILE.zip", help="only prepare; `python FILE.zip` runs it"
    )
    parser.add_argument("--arch", choices=ARCHITECTURES, help="by default, this GPU's, or sm_80")
    parser.add_argument("--python", default=sys.executable, help="one whose torch is for CUDA")
    run.add_options(parser)
    options = parser.parse_args()
    if options.bundle:
        arch = options.arch or DEFAULT_ARCHITECTURE
        prepare.write_bundle(options.bundle, arch, options, BUNDLE_ROOM)
        return 0
    try:
        arch = latest_architecture()
    except GeError as error:
        return f"check-gpu: {error}\ncheck-gpu: --bundle prepares the check for another machine"
    probe = "import sys, torch; sys.exit(not torch.cuda.is_available())"
    if options.models and subprocess.call([options.python, "-c", probe]):
        return f"check-gpu: {options.python} has no torch for CUDA; name another by --python"
    with tempfile.TemporaryDirectory() as folder:
        bundle = Path(folder, "bundle.zip")
        prepare.write_bundle(bundle, options.arch or arch, options)
        return subprocess.call([options.python, bundle, *run.arguments_for(options)])


if __name__ == "__main__":
    sys.exit(main())
