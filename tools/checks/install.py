"""Run the README's examples on the committed project, installed with only its required packages.

It is installed outside the checkout twice: from a wheel, and from a git URL.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tools import ROOT


def run(*command, cwd):
    environment = os.environ | {"GE_MLIR_CACHE_DIR": str(cwd / "cache")}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def check(scripts, folder):
    readme = (ROOT / "README.md").read_text()
    command, shown = re.search(r"```console\n\$ (.*?)\n(.*?)```", readme, re.DOTALL).groups()
    program, *arguments = command.split()
    printed = " ".join(run(scripts / program, *arguments, cwd=folder).split())
    assert all(" ".join(part.split()) in printed for part in shown.split("...")), printed
    run(
        scripts / "python",
        "-c",
        re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1],
        cwd=folder,
    )
    run(scripts / "ge-compile", arguments[0], "--dump-dir", "dump", cwd=folder)
    run(scripts / "ge-run", arguments[0], "--target", "ptx", "--emulate", "--verify", cwd=folder)
    run(scripts / "ge-test", "examples/remove_add_zero.py", "--count=20", cwd=folder)
    for name in ("ge-mine", "ge-atc", "ge-reduce"):
        run(scripts / name, "--version", cwd=folder)
    (package,) = scripts.parent.glob("lib/*/site-packages/ge_mlir")
    assert (package / "py.typed").exists() and not (package.parent / "torch").exists()


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copytree(ROOT / "examples", folder / "examples")
        run(sys.executable, "-m", "venv", "venv", cwd=folder)
        scripts, url = folder / "venv/bin", f"git+{ROOT.as_uri()}"
        run(scripts / "pip", "wheel", "--no-deps", url, cwd=folder)
        for source in (next(folder.glob("*.whl")), url):
            run(scripts / "pip", "install", source, cwd=folder)
            check(scripts, folder)
            run(scripts / "pip", "uninstall", "-y", "ge-mlir", cwd=folder)
            print(f"installed and ran: {source}")


if __name__ == "__main__":
    main()
