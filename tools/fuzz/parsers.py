"""Feed damaged files to the commands, and list those that end in anything but a clean answer.

    nice python -m tools.fuzz.parsers --count 2000 [--format mlir] [--seed 1] [--keep DIR]

A clean answer is exit status 0, or an error that names the file. An exception, an error about
nothing in particular, a hang and a leftover file are findings. All runs are in this process, and
mutation N of a format depends only on N and the seed, so `--start N --count 1` repeats it.
"""

from __future__ import annotations

import argparse
import io
import json
import os
import random
import re
import resource
import signal
import struct
import sys
import tempfile
import traceback
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

from xdsl.ir import Block

import ge_mlir
from ge_mlir import cann
from ge_mlir.cann.aipp import read_aipp
from ge_mlir.cann.switches import Switches
from ge_mlir.cli import mine, opt, run
from ge_mlir.cli.common import run_command
from ge_mlir.dialects.ge.types import type_of_spec
from ge_mlir.formats.air.schema import ModelDef
from ge_mlir.formats.onnx.proto import pb
from ge_mlir.support.reporting import Reporter
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec

from tools import ROOT

CPU_SECONDS = 10
MEMORY_CAP = 4 << 30

_TOKEN = re.compile(rb'"[^"\n]*"|[A-Za-z_][\w.]*(?<!x)|[A-Za-z_]|\d+(?:\.\d+)?|\s+|.', re.DOTALL)
_NUMBERS = (0, 1, -1, 2, 3, 7, 64, 65, -100, 2**31 - 1, 2**32, 2**63 - 1, -(2**63))
_ODD_TOKENS = (
    *(b"1e400", b"0x", b"0xFFFFFFFFFFFFFFFFF", b"1.5", b"9" * 30, b"9" * 5000, b"nan", b"true"),
    *(b'""', b'"\\FF"', b'"\\', b"?", b"*", b"[]", b"{}", b"()", b"<>", b"null", b"\0", b"\xff"),
    *(each.encode() for each in ("名", "\u00a0", "²", "٣", "\u2028", "\ufeff")),
    *(bracket * 2000 for bracket in (b"(", b"[", b"{", b"<")),
)
_SWAPS = (
    (rb"\d+(?=x)|(?<=[\[,])\d+", [b"0", b"1", b"?", b"65", b"1000000", b"4294967296"]),
    (rb"[fi](?:16|32|64)\b", b"i1 i8 ui8 i32 i64 f16 bf16 f32 f64 index si8 f8E5M2".split()),
    (rb"tensor<[^>]*>", [b"tensor<*xf32>", b"tensor<f32>", b"tensor<0xi1>", b"f32", b"none"]),
    (rb"float|int64", b"bool int8 uint64 float16 double string complex64".split()),
)
_USES = (
    *("", "--mlir-print-op-generic --mlir-print-debuginfo", "--optimize", "--check-target=cpu"),
    *(f"-o out.{suffix}" for suffix in ("onnx", "air", "dot")),
)
_GEM_HEADER = struct.Struct("<8sIIQQ32x")

Mutator = Callable[[bytes, random.Random, Sequence[bytes]], bytes]


def mutate_bytes(data: bytes, rng: random.Random, others: Sequence[bytes]) -> bytes:
    start = rng.randrange(len(data) + 1)
    end = start + rng.choice((1, 1, 1, 2, 4, 16))
    donor = rng.choice(others)
    match rng.randrange(6):
        case 0:
            return data[:start]
        case 1:
            return data[:start] + data[end:]
        case 2:
            return data[:start] + donor[rng.randrange(len(donor)) :][:16] + data[start:]
    return data[:start] + rng.randbytes(end - start) + data[end:]


def mutate_text(data: bytes, rng: random.Random, others: Sequence[bytes]) -> bytes:
    """Mostly swaps a token for one of its kind, so that the text gets past the grammar."""
    tokens, lines = _TOKEN.findall(data), data.splitlines(keepends=True)
    places = [i for i, token in enumerate(tokens) if not token.isspace()]
    if not places:
        return data
    at = rng.choice(places)
    match rng.randrange(15):
        case 0:
            return mutate_bytes(data, rng, others)
        case 1:
            lines.insert(rng.randrange(len(lines)), rng.choice(lines))
            return b"".join(lines)
        case 2:
            del lines[rng.randrange(len(lines))]
            return b"".join(lines)
        case 3:
            del tokens[at : at + rng.choice((1, 1, 2, 3, 5, 9))]
        case 4:
            tokens[at] = rng.choice(_ODD_TOKENS)
        case 5:
            tokens[at:at] = tokens[at : at + rng.randint(1, 8)]
        case 6 | 7 | 8:
            at = rng.choice([i for i in places if tokens[i][:1].isdigit()] or places)
            tokens[at] = str(rng.choice(_NUMBERS)).encode()
        case 9 | 10 | 11:  # everywhere at once, so that the types still agree
            old, new = rng.choice(_SWAPS)
            found = re.findall(old, data)
            if found:
                return re.sub(
                    rb"(?<![0-9.])%s(?![0-9.])" % re.escape(rng.choice(found)),
                    rng.choice(new),
                    data,
                )
        case _:
            donors = _TOKEN.findall(rng.choice([data, rng.choice(others)]))
            alike = [each for each in donors if _kind(each) == _kind(tokens[at])]
            tokens[at] = rng.choice(alike or donors)
    return b"".join(tokens)


def _kind(token: bytes) -> tuple[bool, ...]:
    return token[:1].isdigit(), token[:1].isalpha(), token[:1].isupper(), b"." in token


def mutate_message(cls: type, data: bytes, rng: random.Random, others: Sequence[bytes]) -> bytes:
    """Changes one field of a protobuf, since most changes to its bytes do not parse."""
    try:
        root = cls.FromString(data)
    except Exception:
        return data
    fields = list(_fields(root))
    if not fields or rng.random() < 0.25:
        return mutate_bytes(data, rng, others)
    message, field, value = rng.choice(fields)
    if rng.random() < 0.3:
        field = rng.choice(message.DESCRIPTOR.fields)
        value = getattr(message, field.name)
    words = [v for _, _, v in fields if isinstance(v, str)] or [""]
    choices = {
        field.TYPE_STRING: [*words, "", "名", "a:9", "../x"],
        field.TYPE_BYTES: [b"", b"\xff", rng.randbytes(8)],
        field.TYPE_FLOAT: [0.0, -1.0, float("nan"), float("inf")],
    }.get(field.type, [*_NUMBERS, *range(24)])
    with suppress(TypeError, ValueError, AttributeError, IndexError):  # not a value of this field
        if rng.random() < 0.2:
            message.ClearField(field.name)
        elif not hasattr(value, "append"):
            setattr(message, field.name, rng.choice(choices))
        elif value and rng.random() < 0.3:
            del value[rng.randrange(len(value))]
        elif field.type == field.TYPE_MESSAGE:
            value.append(rng.choice(value)) if value else value.add()
        elif value and rng.random() < 0.7:
            value[rng.randrange(len(value))] = rng.choice(choices)
        else:
            value.append(rng.choice(choices))
    return root.SerializeToString(deterministic=True)


def _fields(message) -> Iterator[tuple]:
    for field, value in message.ListFields():
        yield message, field, value
        if field.type == field.TYPE_MESSAGE:
            if hasattr(value, "keys"):
                value = [value[key] for key in sorted(value)]
            for inner in [value] if hasattr(value, "ListFields") else value:
                yield from _fields(inner) if hasattr(inner, "ListFields") else ()


def mutate_manifest(data: bytes, rng: random.Random, others: Sequence[bytes]) -> bytes:
    """Changes the JSON of a `.gem`, and gives it the checksum that lets it be read."""
    magic, version, _, offset, _ = _GEM_HEADER.unpack_from(data)
    manifest = mutate_text(data[offset:], rng, [data[offset:]])
    body = data[_GEM_HEADER.size : offset] + manifest
    return _GEM_HEADER.pack(magic, version, zlib.crc32(body), offset, len(manifest)) + body


def _files(*patterns: str) -> list[Path]:
    return sorted(path for pattern in patterns for path in ROOT.glob(pattern))


def _mlir_samples() -> list[bytes]:
    texts = [path.read_bytes() for path in _files("dialects/ge/examples/*.mlir")]
    for path in _files("test/lit/**/*.mlir"):
        if path.parent.name != "invalid":
            texts += path.read_bytes().split(b"// -----")
    texts = [re.sub(rb"(?m)^\s*//.*\n", b"", text) for text in texts]
    parts = [part for text in texts for part in re.split(rb"\n(?=func.func)", text)]
    generic = [ge_mlir.to_mlir(m, generic=True, debuginfo=True).encode() for m in _models()]
    return [text for text in (*parts, *generic) if 20 < len(text) < 4000] + [_UPSTREAM] * 10


@cache
def _models() -> list:
    return [ge_mlir.load(path) for path in _files("test/data/traps/*.onnxtxt")]


def _saved_as(name: str) -> list[bytes]:
    samples = []
    with tempfile.TemporaryDirectory() as folder, Reporter(lambda _: None).active():
        for module in _models():
            with suppress(ge_mlir.GeError):  # not every format holds every model
                ge_mlir.save(module, path := Path(folder, name))
                samples.append(path.read_bytes())
    return [sample for sample in samples if len(sample) < 20_000]


def _read(*patterns: str) -> list[bytes]:
    return [path.read_bytes() for path in _files(*patterns)]


def _convert(path: Path, rng: random.Random, *given: str) -> int:
    """What is read must also print, optimise, fuse and export, or be refused."""
    return opt.main([str(path), "--quiet", *given, *rng.choice(_USES).split()])


def _script(path: Path, rng: random.Random) -> int:
    return _convert(path, rng, "--input-shape=a=2x3")


def _open_program(path: Path, _: random.Random) -> int:
    """It is not run: a manifest with a valid checksum is trusted, like the code beside it."""
    return run_command("open", lambda: 0 if ge_mlir.load_program(path) else 1)


def _pipeline(path: Path, _: random.Random) -> int:
    text = os.fsdecode(path.read_bytes().replace(b"\0", b""))
    return opt.main([str(ROOT / "examples/relu_concat.mlir"), f"--pass-pipeline={text}"])


def _use_header(path: Path, _: random.Random) -> int:
    """Each op that is read must also have a function."""

    def body() -> int:
        try:
            cann.load_op_protos(path)
            for name in cann.es.custom.__all__:
                getattr(cann.es.custom, name)
        finally:
            cann.load_op_protos()
        return 0

    return run_command("header", body)


def _use_aipp(path: Path, _: random.Random) -> int:
    def body() -> int:
        for image in read_aipp(str(path), ["x"]).values():
            source = type_of_spec(image.source(model := Spec(DType.F32, (1, 3, 6, 6)), "NCHW"))
            image.convert(Block(arg_types=[source]).args[0], model, "NCHW")
        return 0

    return run_command("aipp", body)


@dataclass(frozen=True)
class Format:
    file: str
    samples: Callable[[], list[bytes]]
    mutate: Mutator
    use: Callable[[Path, random.Random], int] = _convert
    is_named: bool = True
    """Whether an error must name the file."""


_UPSTREAM = b"""#loc = loc("a.py":1:2)
module @outer { module @inner {
  func.func @main(%a: tensor<2xf32> loc(#loc)) -> tensor<2xf32> {
    %w = "ge.Const"() <{value = dense_resource<w> : tensor<2xf32>}> : () -> tensor<2xf32> loc(#loc1)
    %y = "ge.Add"(%a, %w) {b = array<f32: 0xFF800000>, c = dense<"0x01"> : tensor<3xi1>}
      : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32> loc(fused<"m">[#loc, "b.py":3:4 to :9])
    return %y : tensor<2xf32>
  }
} }
#loc1 = loc(callsite("f"(#loc) at unknown))
{-# dialect_resources: { builtin: { w: "0x040000000000803F00000040" } } #-}
"""
_AIPP = b"""aipp_op {
  aipp_mode: static input_format: YUV420SP_U8 src_image_size_w: 8 src_image_size_h: 8
  crop: true load_start_pos_w: 2 crop_size_w: 4 crop_size_h: 6 rbuv_swap_switch: true
  csc_switch: true matrix_r0c0: 256 input_bias_1: 128 mean_chn_0: 104 var_reci_chn_0: 0.5
  padding: true left_padding_size: 2 padding_value: 1.0
}
"""
_SWITCHES = {"Switch": {"GraphFusion": {"ALL": "off", "A": "on"}, "UBFusion": {"B": "off"}}}
_PIPELINES = [
    b"builtin.module(func.func(cse,dce),infer-shapes,move-relu-before-concat)",
    b'optimize{disable=cse,dce goal="file" max-growth=16},fold-constants{max-growth=4}',
    b"fuse-groups,lower-groups{target=cpu:generic},build-instructions",
    b"split-at{points=1,2},outline-repeats{window=4 min-ops=2},inline-calls",
]
_MODEL_LIST = f'# models\n"{ROOT}/examples/relu_concat.mlir"  # one\n\n{ROOT}/test/data/stored/v1\n'

FORMATS = {
    "mlir": Format("m.mlir", _mlir_samples, mutate_text),
    "onnx": Format("m.onnx", partial(_saved_as, "m.onnx"), partial(mutate_message, pb.ModelProto)),
    "onnxtxt": Format("m.onnxtxt", partial(_read, "test/data/traps/*.onnxtxt"), mutate_text),
    "air": Format("m.air", partial(_saved_as, "m.air"), partial(mutate_message, ModelDef)),
    "dump": Format("ge_proto_m.txt", partial(_saved_as, "ge_proto_m.txt"), mutate_text),
    "ge-dump": Format("ge_proto_m.txt", partial(_read, "test/data/air/ge_proto*.txt"), mutate_text),
    "view": Format("m.pbtxt", partial(_saved_as, "m.pbtxt"), mutate_text),
    "header": Format("ops.h", partial(_read, "test/data/protos/*.h"), mutate_text, _use_header),
    "aipp": Format("aipp.cfg", lambda: [_AIPP], mutate_text, _use_aipp),
    "tsir": Format("m.tsir", partial(_read, "test/lit/**/*.tsir"), mutate_text, _script),
    "gem": Format(
        "m.gem",
        partial(_read, "test/data/stored/*/*.gem"),
        mutate_bytes,
        lambda path, _: run.main([str(path)]),
    ),
    "manifest": Format(
        "m.gem", partial(_read, "test/data/stored/*/*.gem"), mutate_manifest, _open_program
    ),
    "list": Format(
        "models.txt",
        lambda: [_MODEL_LIST.encode()],
        mutate_text,
        lambda path, _: mine.main(["--model-dirs-file", str(path), "-j", "1", "--quiet"]),
        is_named=False,
    ),
    "switches": Format(
        "switches.json",
        lambda: [json.dumps(_SWITCHES, indent=1).encode(), b"A:off\nB:on\n"],
        mutate_text,
        lambda path, _: run_command("switches", lambda: 0 if Switches.read(path) else 1),
    ),
    "pipeline": Format("pipeline", lambda: _PIPELINES, mutate_text, _pipeline, is_named=False),
}
if find_spec("torch") is None:
    del FORMATS["tsir"]


class _Hang(BaseException):
    pass


@contextmanager
def _time_limit() -> Iterator[None]:
    def stop(*_: object) -> None:
        raise _Hang

    before = signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def _outcome(format: Format, path: Path, rng: random.Random) -> str:
    """`accepted`, `refused`, or a line that is the same for all findings of one cause."""
    output, errors = io.TextIOWrapper(io.BytesIO()), io.StringIO()
    try:
        with redirect_stdout(output), redirect_stderr(errors), _time_limit():
            status = format.use(path, rng)
    except SystemExit as exit:
        status = exit.code
    except (Exception, _Hang) as error:
        frames = traceback.extract_tb(error.__traceback__)
        ours = [frame for frame in frames if f"{os.sep}ge_mlir{os.sep}" in frame.filename]
        where = (
            f"{Path(frame.filename).name}:{frame.lineno}" for frame in (*ours[-1:], frames[-1])
        )
        return f"{type(error).__name__} at {', '.join(dict.fromkeys(where))}"
    if any(Path().glob(".*.part")):
        return "a partial file is left"
    if status == 0:
        return "accepted"
    line = next((line for line in errors.getvalue().splitlines() if "error: " in line), "")
    is_anonymous = format.is_named and re.match(r"[\w-]+: error", line)
    if not line or is_anonymous or "internal error" in line or "out of memory" in line:
        return f"exit {status} with: {re.sub(r'[0-9]+', 'N', line)[:100]}"
    return "refused"


def fuzz(name: str, numbers: range, seed: int = 0) -> Iterator[tuple[int, bytes, str]]:
    """Each mutation's number, bytes and outcome."""
    format = FORMATS[name]
    samples = format.samples()
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        mock.patch.dict(os.environ, GE_MLIR_TRACEBACK="1"),
    ):
        for number in numbers:
            rng = random.Random(f"{name} {seed} {number}")
            data = rng.choice(samples)
            for _ in range(rng.choice((1, 1, 1, 2, 3))):
                data = format.mutate(data, rng, samples)
            Path(format.file).write_bytes(data)
            yield number, data, _outcome(format, Path(format.file), rng)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--format", action="append", choices=FORMATS, help="by default, all")
    parser.add_argument("--count", type=int, default=1000, help="mutations of each format")
    parser.add_argument("--start", type=int, default=0, help="the number of the first")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="save a file for each cause in this folder")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    keep, total = options.keep and options.keep.absolute(), 0
    for name in options.format or FORMATS:
        counts: Counter[str] = Counter()
        numbers = range(options.start, options.start + options.count)
        for number, data, outcome in fuzz(name, numbers, options.seed):
            counts[outcome] += 1
            if counts[outcome] == 1 and outcome not in ("accepted", "refused"):
                print(f"{name} {number}: {outcome}", flush=True)
                if keep:
                    (folder := keep / f"{name}-{number}").mkdir(parents=True, exist_ok=True)
                    (folder / FORMATS[name].file).write_bytes(data)
        accepted, refused = counts.pop("accepted", 0), counts.pop("refused", 0)
        print(
            f"{name}: {accepted} accepted, {refused} refused, {counts.total()} findings of "
            f"{len(counts)} causes",
            flush=True,
        )
        total += counts.total()
    return int(total > 0)


if __name__ == "__main__":
    sys.exit(main())
