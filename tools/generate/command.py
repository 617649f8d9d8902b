"""The command line of a tool that writes one checked-in file."""

import argparse
import sys


def write_or_check(description, path, text):
    """`text` is a function, since making it can take long and `--help` should not."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--check", action="store_true", help="fail if the file is stale")
    if not parser.parse_args().check:
        path.write_text(text(), encoding="utf-8")
    elif path.read_text(encoding="utf-8") != text():
        sys.exit(f"{path} is stale; run {sys.argv[0]}")
