"""We read whatever upstream's `mlir-opt` prints, and compute the same from it."""

import shutil
import subprocess

import numpy as np
import pytest

import ge_mlir
from ge_mlir import GeError
from ge_mlir.dialects import ge
from ge_mlir.tensors.dtypes import DType

MLIR_OPT = shutil.which("mlir-opt-22") or shutil.which("mlir-opt")
needs_upstream = pytest.mark.skipif(not MLIR_OPT, reason="needs mlir-opt")


def upstream(text, *flags):
    command = [MLIR_OPT, "--allow-unregistered-dialect", *flags]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


@needs_upstream
@pytest.mark.parametrize(
    "attribute",
    [
        "[distinct[3]<4 : i32>, distinct[5]<>, distinct[3]<4 : i32>, distinct[7]<[distinct[5]<>]>]",
        'dense<[["a>b", "猫"], ["", "\\22"]]> : tensor<2x2x!x.str>',
        'dense<"all"> : tensor<3x!x.str<8>>',
        "dense<> : tensor<0x!x.str>",
        'loc("net.py":8)',
        'loc(callsite("net.py":8 at "f"("net.py":9)))',
    ],
)
@pytest.mark.parametrize("flags", [[], ["--mlir-print-local-scope"]])
def test_attributes_that_xdsl_lacks_come_back_the_same(attribute, flags):
    text = f"module attributes {{x.a = {attribute}}} {{}}"
    for given in (text, upstream(text, *flags)):
        assert upstream(ge_mlir.to_mlir(ge_mlir.parse(given))) == upstream(text)


def returning(values, section=""):
    """A function, two modules deep, of one constant for each literal and type."""
    types = ", ".join(type for _, type in values)
    place = 'loc(callsite("f"("a.py":3:4 to 5:6) at fused<"m">["b.py":1:1, "c.py":2:2 to :9]))'
    body = "".join(
        f'%{n} = "ge.Const"() <{{value = {literal} : {type}}}> '
        f'{{"名" = array<f32: 0xFF800000, 1.0>}} : () -> {type} {place}\n'
        for n, (literal, type) in enumerate(values)
    )
    results = ", ".join(f"%{n}" for n in range(len(values)))
    function = f"func.func @main() -> ({types}) {{\n{body}return {results} : {types}\n}}"
    return f"module @outer {{ module @inner {{\n{function}\n}} }}\n{section}"


def resources(**blobs):
    entries = ", ".join(f'"{key}": "0x08000000{data.hex()}"' for key, data in blobs.items())
    others = 'external_resources: { mlir_reproducer: { pipeline: "any()", verify_each: true } }'
    return f"{{-# dialect_resources: {{ builtin: {{ {entries} }} }}, {others} #-}}"


def arrays_of_every_type():
    rng = np.random.default_rng(0)
    for dtype in DType:
        for count in (1, 9, 101):
            width = 1 if dtype is DType.BOOL else min(dtype.bits, 8)
            bits = rng.integers(0, 1 << width, count * dtype.size, np.uint8)
            yield bits.view(dtype.numpy), f"tensor<{count}x{dtype}>"


@needs_upstream
@pytest.mark.parametrize("generic", [[], ["--mlir-print-op-generic"]])
@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--mlir-print-debuginfo"],
        ["--mlir-print-debuginfo", "--mlir-use-nameloc-as-prefix", "--mlir-print-value-users"],
        ["--mlir-print-elementsattrs-with-hex-if-larger=0"],
        ["--mlir-print-elementsattrs-with-hex-if-larger=-1"],
    ],
)
def test_every_bit_of_every_constant(flags, generic):
    arrays, types = zip(*arrays_of_every_type(), strict=True)
    literals = [str(ge.Const(array, inline=True).value).rpartition(" : ")[0] for array in arrays]
    blobs = {f"w {n}": array.tobytes() for n, array in enumerate(arrays)}
    literals += [f'dense_resource<"{key}">' for key in blobs]
    text = returning([*zip(literals, types * 2, strict=True)], resources(**blobs))
    module = ge_mlir.parse(upstream(text, *flags, *generic))
    again = ge_mlir.parse(upstream(ge_mlir.to_mlir(module, generic=True, debuginfo=True)))
    for each in (module, again):
        found = [array.tobytes() for array in ge_mlir.evaluate(each, [])]
        assert found == [array.tobytes() for array in arrays * 2]


@needs_upstream
@pytest.mark.parametrize(
    ("literal", "flag"),
    [("dense<[1, 2]>", "elementsattrs"), ("dense_resource<w>", "resource-strings")],
)
def test_elided_weights_can_be_optimised_and_not_run(literal, flag):
    text = returning([(literal, "tensor<2xi8>")], resources(w=b"\1\2"))
    module = ge_mlir.parse(upstream(text, f"--mlir-elide-{flag}-if-larger=1"))
    ge_mlir.optimize(module)
    with pytest.raises(GeError, match="printed without the bytes of"):
        ge_mlir.evaluate(module, [])


def test_two_modules_may_use_one_key():
    texts = [
        returning([("dense_resource<w>", "tensor<i8>")], resources(w=w)) for w in (b"\1", b"\2")
    ]
    assert [ge_mlir.evaluate(module, []) for module in [*map(ge_mlir.parse, texts)]] == [[1], [2]]


@pytest.mark.parametrize(
    ("section", "message"),
    [
        (resources(w=b"\1"), "expected 2 bytes in the resource 'w', found 1"),
        (resources(w=b"\1\2").replace("0102", "01z2"), "pairs of hexadecimal digits"),
        (resources(w=b"\1\2")[:40], "the file ends here"),
    ],
)
def test_bad_resources(section, message):
    with pytest.raises(GeError, match=message):
        ge_mlir.parse(returning([("dense_resource<w>", "tensor<2xi8>")], section))


@pytest.mark.parametrize(("literal", "dtype"), [("-2.5", "f32"), ("true", "i1"), ("7", "i64")])
def test_a_large_splat_is_one_constant_however_it_is_made(literal, dtype, tmp_path):
    module = ge_mlir.parse(returning([(f"dense<{literal}>", f"tensor<5000001x{dtype}>")]))
    (array,) = ge_mlir.evaluate(module, [])
    assert array.size == 5000001 and (array == (literal == "true" or float(literal))).all()
    parsed = next(op for op in module.walk() if isinstance(op, ge.Const))
    assert ge.Const(array, inline=True).value == parsed.value
    assert b"".join(parsed.blob.chunks()) == parsed.value.data.data == array.tobytes()


@pytest.mark.parametrize(
    ("attribute", "words"),
    [("1.0 : f80", "at most 64 bits, found f80"), ("dense<1.0> : tensor<2xf128>", "of this type")],
)
def test_a_float_that_python_cannot_hold_is_refused(attribute, words):
    with pytest.raises(GeError, match=words):
        ge_mlir.parse(f"module attributes {{x.a = {attribute}}} {{}}")
