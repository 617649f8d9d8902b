"""Compare a model as a C library with itself in Python, and with onnxruntime's C interface.

Each C program runs in an empty environment, with its files in the page cache. The peer is the
library of onnxruntime's wheel. That has no headers, so give a folder that holds them.
"""

import argparse
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
from onnx.helper import np_dtype_to_tensor_dtype

import ge_mlir

from tools.benchmarks.generating import Runner
from tools.benchmarks.runtime import make_feed, onnxruntime, open_session

MODELS = ("minilm", "resnet50_int8", "smollm2_q4")
SOURCE = Path(__file__).with_suffix(".c")
(PEER_LIBRARY,) = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*")
SESSION_START = """
import sys, time; start = time.perf_counter()
import ge_mlir; ge_mlir.InferenceSession(sys.argv[1]); print(time.perf_counter() - start)
"""


def calls_of(peer):
    """Our calls, and the peer's first. A decoder has a prompt of 32 tokens, and then 31 more."""
    pasts = [port for port in peer.get_inputs() if "past" in port.name]
    if not pasts:
        return [feed := make_feed(peer, 128)], feed
    ids = np.random.default_rng(0).integers(1000, 20000, (1, 64))
    runner = Runner([port.name for port in peer.get_inputs()], 1)
    calls = [runner.feed(ids[:, :stop]) for stop in range(32, 64)]
    return calls, calls[0] | {x.name: np.zeros((1, x.shape[1], 0, x.shape[3]), "f") for x in pasts}


def write_calls(path, calls):
    with path.open("wb") as file:
        for feed in calls:
            file.write(struct.pack("q", len(feed)))
            for name, x in feed.items():
                type = np.int64(np_dtype_to_tensor_dtype(x.dtype))
                for part in (name.encode(), *(y.tobytes() for y in (type, np.int64(x.shape), x))):
                    file.write(struct.pack("q", len(part)) + part)
    return path


def started(command):
    """The process, the milliseconds to its first result, and its peak MiB then."""
    start = time.monotonic()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    environment = {"ORT_DISABLE_TELEMETRY": "1"} if command[0].name == "peer" else {}
    process = subprocess.Popen([*map(str, command)], env=environment, **pipes)
    clock, peak = map(float, process.stdout.readline().split())
    return process, 1e3 * (clock - start), peak / 1024


def first_result(command):
    runs = []
    for _ in range(5):
        process, *figures = started(command)
        process.communicate()
        runs.append(figures)
    return [median(column) for column in zip(*runs, strict=True)]


def over_python(command, program, calls, threads, seconds):
    """The median of C's time over Python's, in pairs of rounds."""
    process, session, ratios = started(command)[0], program.session(), []
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        own, theirs = [], []
        for _ in range(3):
            process.stdin.write(b"\n")
            process.stdin.flush()
            own.append(float(process.stdout.readline()))
        for _ in range(3):
            start = time.perf_counter()
            session.reset()
            for feed in calls:
                session.run(feed, threads)
            theirs.append(time.perf_counter() - start)
        ratios.append(min(own) / min(theirs))
    process.communicate()
    return median(ratios)


def measure(path, folder, options):
    calls, first = calls_of(open_session(path, 1))
    state = "auto" if len(calls) > 1 else None
    program = ge_mlir.compile(ge_mlir.load(path), state=state).require_program()
    calls = [{port.name: feed[port.name] for port in program.session().inputs} for feed in calls]
    program.save(library := folder / "model.so")
    (folder / "libonnxruntime.so.1").symlink_to(PEER_LIBRARY)
    build = "cc", "-O1", SOURCE, f"-Wl,-rpath,{folder}", "-o"
    subprocess.run([*build, folder / "ours", f"-I{folder}", library], check=True)
    subprocess.run(
        [*build, folder / "peer", "-DPEER", f"-I{options.headers}", PEER_LIBRARY], check=True
    )
    feeds = write_calls(folder / "all", calls), write_calls(folder / "first", [first])
    cells = [
        f"{over_python([folder / 'ours', n, feeds[0]], program, calls, n, options.seconds):.3f}"
        for n in (1, 2)
    ]
    files = [library], [PEER_LIBRARY, *path.parent.glob(f"{path.name}*")]
    sizes = [sum(file.stat().st_size for file in each) / 2**20 for each in files]
    commands = [folder / "ours", 2, feeds[0]], [folder / "peer", 2, feeds[1], path]
    for ours, theirs in (sizes, *zip(*map(first_result, commands), strict=True)):
        cells.append(f"{ours:.0f} / {theirs:.0f}")
    again = [
        float(subprocess.check_output([sys.executable, "-c", SESSION_START, path]))
        for _ in range(2)
    ]
    return [*cells, f"{again[1]:.2f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("headers", type=Path, help="the folder of onnxruntime_c_api.h")
    parser.add_argument("names", nargs="*", default=MODELS)
    parser.add_argument("--seconds", type=float, default=8, help="per model and thread count")
    options = parser.parse_args()
    columns = "shipped, MiB | first result, ms | peak, MiB | second InferenceSession, s"
    print(
        f"| Model | C over Python, 1 thread | 2 threads | {columns} |", "|---" * 7 + "|", sep="\n"
    )
    for name in options.names:
        with tempfile.TemporaryDirectory() as folder:
            cells = measure(options.folder.absolute() / f"{name}.onnx", Path(folder), options)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
