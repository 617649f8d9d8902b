"""The graphs behind docs/reference/support.md: an example of each op, in each element type."""

from functools import cache

import numpy as np
import onnx.parser
from xdsl.dialects.builtin import IntegerAttr, ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region

import ge_mlir
from ge_mlir.analysis.groups import data_operands
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.base import set_type
from ge_mlir.dialects.ge.location import set_node_name
from ge_mlir.dialects.ge.signature import entry_function, input_names, input_specs
from ge_mlir.dialects.ge.types import type_of_spec
from ge_mlir.driver.compiler.target_check import check_target
from ge_mlir.support.errors import require
from ge_mlir.tensors.dtypes import DType, DTypes
from ge_mlir.tensors.shapes import Spec

from tools.generate import op_reference

EXAMPLES = op_reference.examples()

# Lower-case ops belong to the compiler's stages, and have their examples with its tests.
OPS = {
    op.name.removeprefix("ge."): op
    for op in ge.GE.operations
    if not op.name.islower() and op is not ge.Opaque
}
# The types that models use. Each more costs the tests some ten seconds.
DTYPES = [DType.named(name) for name in ("i1", "ui8", "i32", "i64", "f16", "bf16", "f32", "f64")]
OPSET = 24
FIRST_OPSET = {"TensorScatter": 24, "Cumprod": 26}

# The examples of control flow compute with ops that take only some types. These only transpose.
_T = "tensor<2x2xf32>"
_FLIP = f"%t = ge.TransposeD(%a) {{perm = [1, 0]}} : ({_T}) -> {_T}"
_BRANCH = f"{{ ^bb0(%a: {_T}): {_FLIP} ge.yield %t : {_T} }}"
_BRANCHES = f"({_BRANCH}, {{ ^bb0(%a: {_T}): ge.yield %a : {_T} }})"
_CONTROL_FLOW = {
    "If": f"%y = ge.If(%flag, %x) {_BRANCHES} : (tensor<i1>, {_T}) -> {_T}",
    "Case": f"%y = ge.Case(%n, %x) {_BRANCHES} : (tensor<i64>, {_T}) -> {_T}",
    "PartitionedCall": f"%y = ge.PartitionedCall(%x) ({_BRANCH}) : ({_T}) -> {_T}",
    "For": f"""%one = ge.Const dense<1> : tensor<i64>
        %four = ge.Const dense<4> : tensor<i64>
        %y = ge.For(%one, %four, %one, %x) ({{
        ^bb0(%i: tensor<i64>, %a: {_T}): {_FLIP} ge.yield %t : {_T}
        }}) : (tensor<i64>, tensor<i64>, tensor<i64>, {_T}) -> {_T}""",
    "Loop": f"""%true = ge.Const dense<true> : tensor<i1>
        %y = ge.Loop(%n, %true, %x) ({{
        ^bb0(%i: tensor<i64>, %go: tensor<i1>, %a: {_T}): {_FLIP}
          ge.yield %go, %t : tensor<i1>, {_T}
        }}) {{carried = 1}} : (tensor<i64>, tensor<i1>, {_T}) -> {_T}""",
    "While": f"""%true = ge.Const dense<true> : tensor<i1>
        %end, %y = ge.While(%true, %x) ({{
        ^bb0(%go: tensor<i1>, %a: {_T}): ge.yield %go : tensor<i1>
        }}, {{
        ^bb0(%go: tensor<i1>, %a: {_T}): {_FLIP}
          %stop = ge.LogicalNot(%go) : (tensor<i1>) -> tensor<i1>
          ge.yield %stop, %t : tensor<i1>, {_T}
        }}) : (tensor<i1>, {_T}) -> (tensor<i1>, {_T})""",
}
_AROUND = f"""func.func @main(%flag: tensor<i1>, %n: tensor<i64>, %x: {_T}) -> {_T} {{
    BODY
    func.return %y : {_T}
}}"""

# ONNX ops that no example is written as: an opset, and the body of a graph from x to y.
_ONLY_IMPORTED = [
    (24, "c = Constant <value_floats = [1.5]> () y = CastLike(c, x)"),
    (24, "y = Celu<alpha = 2.0>(x)"),
    (24, "y = Dropout(x)"),
    (21, "s = Constant <value_ints = [1, 2, 3]> () r = Reshape(x, s) y = GlobalMaxPool(r)"),
    (29, "a = Abs(x) l = Log1p(a) y = Expm1(l)"),
    (24, "s = SplitToSequence(x) p = Constant <value_int = 1> () y = SequenceAt(s, p)"),
    (9, "s = Constant <value = float[2] {1, 2}> () y = Upsample(x, s)"),
    (9, "i = Constant <value = int64[2, 3] {1, 0, 1, 0, 1, 0}> () y = Scatter(x, i, x)"),
]


def onnx_cases():
    header = '<ir_version: 10, opset_import: ["": {}]> g (float[2, 3] x) => (float[] y)'
    return [
        onnx.parser.parse_model(f"{header.format(opset)} {{ {body} }}")
        for opset, body in _ONLY_IMPORTED
    ]


def dtype_of(op):
    """The element type that an op works on: that of its data, where its ports allow a choice."""
    ports = zip(op.operands, op.operand_ports(), strict=True)
    fixed = (DTypes.INDEX, DTypes.BOOL)
    free = [x for x, port in ports if not port.structural and port.dtypes not in fixed]
    dtypes = [ge.spec_of(x).dtype for x in free or data_operands(op) or op.results]
    return dtypes[-1 if op.regions or isinstance(op, ge.OnnxOneHot) else 0]


def typed_ops(module):
    """The names of the ops in it, each with its element type."""
    ops = (op for op in module.walk() if OPS.get(op.name.removeprefix("ge.")) is type(op))
    return {(op.name.removeprefix("ge."), dtype_of(op)) for op in ops}


@cache
def forms(name):
    """Its examples, the main one first."""
    texts = [text for key, text in EXAMPLES.items() if key.partition("_")[0] == name]
    texts.sort(key=lambda text: text != EXAMPLES[name])
    return [_parsed(name, text) for text in texts]


@cache
def cases(name):
    """By element type, the op's form that takes most types, of those native on the CPU if any is.

    The modules are shared, and must not be changed.
    """
    examples = forms(name)
    if name in _CONTROL_FLOW:
        examples = [_parsed(name, _AROUND.replace("BODY", _CONTROL_FLOW[name]))]
    elif len(examples[0].body.block.first_op.function_type.outputs) > 1:
        examples = [*examples, _first_result_only(examples[0])]
    choices = [
        {dtype: case for dtype in DTYPES if (case := retyped_case(example, name, dtype))}
        for example in examples
    ]
    choices.sort(key=len, reverse=True)
    native = (c for c in choices if not check_target([*c.values()][-1], "cpu").problems)
    return next(native, choices[0])


def retyped_case(example, name, dtype):
    """None if the verifier refuses it."""
    module = example.clone()
    op, function = next(op for op in module.walk() if type(op) is OPS[name]), entry_function(module)
    try:
        if dtype_of(op) is not dtype:
            _retype(function.body.block, dtype_of(op), dtype)
            function.update_function_type()
            ge_mlir.verify(module)
    except ge_mlir.GeError:
        return None
    return module if dtype_of(op) is dtype else None


def _parsed(name, text):
    module = ge_mlir.parse(text)
    module.attributes["onnx.opset"] = IntegerAttr(FIRST_OPSET.get(name, OPSET), 64)
    return module


def _first_result_only(example):
    function = entry_function(module := example.clone())
    function.get_return_op().operands = function.get_return_op().operands[:1]
    function.update_function_type()
    return module


def _retype(block, old, new):
    for argument in block.args:
        if (spec := ge.spec_of(argument)).dtype is old:
            set_type(argument, type_of_spec(Spec(new, spec.shape)))
    for op in list(block.ops)[:-1]:
        if isinstance(op, ge.Const):
            if op.spec.dtype is old and all(map(_is_data, op.y.uses)):
                values = abs(op.array()) if new.is_unsigned else op.array()
                values = values if new.is_float else np.nan_to_num(values).clip(-100, 100)
                converted = ge.Const(values.astype(new.numpy), new)
                op.properties["value"] = converted.value
                set_type(op.y, converted.y.type)
            continue
        if isinstance(op, ge.Random) and not data_operands(op):
            require(new.is_float, "a floating-point type", new)
            op.dtype = new.ge_code
        for region in op.regions:
            _retype(region.block, old, new)
        specs = op.infer_results([ge.spec_of(x) for x in op.operands])
        for result, spec in zip(op.results, specs, strict=False):
            set_type(result, type_of_spec(Spec(spec.dtype, ge.spec_of(result).shape)))


def _is_data(use):
    if not isinstance(use.operation, ge.GeOp) or isinstance(use.operation, ge.Range):
        return True
    port = list(use.operation.operand_ports())[use.index]
    return not port.structural and port.dtypes is not DTypes.INDEX


def side_by_side(modules):
    """One graph that computes all of `modules`, a dict. Each node is named by its module's key."""
    block, results = Block(), []
    for key, module in modules.items():
        body = entry_function(module).body.block
        copies = {x: block.insert_arg(x.type, len(block.args)) for x in body.args}
        for op in list(body.ops)[:-1]:
            block.add_op(copy := op.clone(copies))
            for inner in copy.walk():
                set_node_name(inner, str(key))
        results += [copies[value] for value in body.last_op.operands]
    block.add_op(ReturnOp(*results))
    types = block.arg_types, [value.type for value in results]
    return ModuleOp([FuncOp("main", types, Region(block))])


def seeded_inputs(module, seed):
    random, function = np.random.default_rng(seed), entry_function(module)
    arrays = {}
    for name, spec in zip(input_names(function), input_specs(function), strict=True):
        if spec.dtype.is_float:
            values = random.normal(0, 2, spec.shape)
        else:
            values = random.integers(
                -1 * spec.dtype.holds(-1), 5 if spec.dtype.holds(4) else 2, spec.shape
            )
        arrays[name] = np.asarray(values, spec.dtype.numpy)
    return arrays
