"""From a kernel in upstream dialects to LLVM IR, in one walk."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects import builtin
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerType,
    MemRefType,
    NoneAttr,
    VectorType,
)
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, SSAValue

from ge_mlir.backends.emit.interface import INDEX_BITS
from ge_mlir.dialects.ge.fields import INT
from ge_mlir.dialects.ge.location import error_at
from ge_mlir.dialects.upstream import PREDICATES
from ge_mlir.support.errors import GeError

_BINARY = {
    **{"addi": "add", "subi": "sub", "muli": "mul", "divsi": "sdiv", "divui": "udiv"},
    **{"remsi": "srem", "remui": "urem", "andi": "and", "ori": "or", "xori": "xor"},
    **{"shli": "shl", "shrsi": "ashr", "shrui": "lshr"},
    **{"addf": "fadd", "subf": "fsub", "mulf": "fmul", "divf": "fdiv", "remf": "frem"},
}
_CASTS = {
    **{"extsi": "sext", "extui": "zext", "trunci": "trunc", "extf": "fpext", "truncf": "fptrunc"},
    **{name: name for name in ("sitofp", "uitofp", "fptosi", "fptoui", "bitcast")},
}
_SAME_NAME = "sqrt exp exp2 log log2 log10 sin cos tan asin acos atan sinh cosh tanh floor ceil"
_INTRINSICS = {
    **{"arith.minsi": "smin", "arith.maxsi": "smax", "arith.minui": "umin", "arith.maxui": "umax"},
    **{"arith.minimumf": "minimum", "arith.maximumf": "maximum"},
    **{"arith.minnumf": "minnum", "arith.maxnumf": "maxnum"},
    **{"math.absf": "fabs", "math.absi": "abs", "math.powf": "pow"},
    **{f"math.{name}": name for name in f"{_SAME_NAME} trunc round roundeven copysign".split()},
}
_FLOATS: dict[Attribute, str] = {builtin.f16: "half", builtin.f32: "float", builtin.f64: "double"}
_FMAS = ("math.fma", "vector.fma")
_LIBM = ("erf", "expm1", "log1p", "asinh", "acosh", "atanh", "cbrt", "atan2")


def emit_llvm(function: FuncOp) -> str:
    """The module that defines a CPU kernel, with the signature of `runtime.abi`."""
    return Emitter(function).module()


class Emitter:
    """Translates a kernel to LLVM IR. Other targets override its ends, pointers and handlers."""

    fma = "fmuladd"
    """It rounds twice on a processor that has no such instruction; `fma` never does."""

    def __init__(self, function: FuncOp) -> None:
        self._function = function
        self._handlers = dict(_HANDLERS)
        is_narrow = INDEX_BITS in function.attributes
        if is_narrow and INT.decode(function.attributes[INDEX_BITS]) != 32:
            raise error_at(function, f"expected '{INDEX_BITS}' to be 32, or absent for 64")
        self._index = builtin.i32 if is_narrow else builtin.i64
        self._lines: list[str] = []
        self._allocas: list[str] = []
        self._declarations: dict[str, None] = {}
        self._names: dict[SSAValue, str] = {}
        self._types: dict[int, str] = {}
        self._count = 0
        self._label = "entry"

    def module(self) -> str:
        if len(self._function.body.blocks) != 1:
            raise error_at(self._function, "expected a kernel of one block")
        head = [f"define {self._signature()} {{", "entry:"]
        status = self._block(self._function.body.block)
        tail = [f"  ret i32 {status[0]}" if status else "  ret void", "}", *self._declarations, ""]
        return "\n".join([*head, *self._allocas, *self._lines, *tail])

    def _signature(self) -> str:
        """The function's LLVM signature. It also names the arguments."""
        *memrefs, scratch, begin, end = self._function.args
        self._names |= {scratch: "%scratch", begin: "%begin", end: "%end"}
        if self._index != builtin.i64:
            for bound in (begin, end):
                self._names[bound] = self._new(f"trunc i64 {self._names[bound]} to {self._index}")
        for position, memref in enumerate(memrefs):
            slot = self._new(f"getelementptr ptr, ptr %table, i64 {position}")
            self._names[memref] = self._new(f"load ptr, ptr {slot}")
        symbol = self._function.sym_name.data.encode()
        name = re.sub(rb"[^\w.]", lambda m: b"\\%02X" % m[0][0], symbol).decode()
        return f'i32 @"{name}"(ptr %table, i64 %begin, i64 %end, ptr %scratch) nounwind'

    def _block(self, block: Block) -> list[str]:
        """Emit the block's ops, and return the operands of its terminator."""
        *ops, terminator = block.ops
        for op in ops:
            handler = self._handlers.get(op.name)
            try:
                if handler is None:
                    raise GeError("cannot be part of a kernel")
                name = handler(self, op)
            except GeError as error:
                raise (error if error.location.file else error_at(op, error.message)) from None
            if name is not None:
                self._names[op.results[0]] = name
        return [self._names[operand] for operand in terminator.operands]

    # Text

    def _fresh(self, prefix: str = "%v") -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def _new(self, instruction: str) -> str:
        name = self._fresh()
        self._lines.append(f"  {name} = {instruction}")
        return name

    def _start(self, label: str) -> None:
        self._lines.append(f"{label}:")
        self._label = label

    def _type(self, type: Attribute) -> str:
        if (text := self._types.get(id(type))) is None:
            text = self._types[id(type)] = self._type_text(type)
        return text

    def _type_text(self, type: Attribute) -> str:
        if isinstance(type, VectorType) and type.get_num_dims() == 1:
            return f"<{type.element_count()} x {self._type_text(type.element_type)}>"
        if isinstance(type, IntegerType | IndexType):
            return f"i{self._scalar(type).width.data}"
        if isinstance(type, MemRefType):
            return "ptr"
        if type in _FLOATS:
            return _FLOATS[type]
        raise GeError(f"expected integers, f16, f32, f64 or flat vectors of them, found {type}")

    def _scalar(self, type: Attribute) -> Any:
        """The type of one lane, with an index as the integer that it is here."""
        lane = type.element_type if isinstance(type, VectorType) else type
        return self._index if isinstance(lane, IndexType) else lane

    def _typed(self, value: SSAValue) -> str:
        return f"{self._type(value.type)} {self._names[value]}"

    def _call(self, name: str, result: str, arguments: Sequence[str]) -> str:
        types = ", ".join(re.match(r"<[^>]*>|\S+", text)[0] for text in arguments)  # type: ignore[index]
        self._declarations[f"declare {result} @{name}({types})"] = None
        call = f"call {result} @{name}({', '.join(arguments)})"
        if result != "void":
            return self._new(call)
        self._lines.append(f"  {call}")
        return ""

    # Arithmetic

    def constant(self, op: Any) -> str:
        type, value = op.result.type, op.value
        if not isinstance(value, DenseIntOrFPElementsAttr):
            return _literal(value.value.data, type)
        element = self._type(type.element_type)
        lanes = (f"{element} {_literal(lane, type.element_type)}" for lane in value.get_values())
        return f"<{', '.join(lanes)}>"

    def binary(self, op: Operation) -> str:
        lhs, rhs = op.operands
        result = self._new(f"{_BINARY[op.name[6:]]} {self._typed(lhs)}, {self._names[rhs]}")
        if op.name == "arith.divui" and lhs.type == IndexType() and "%" in self._names[rhs]:
            # LLVM would trace addresses back to this division, and then not hoist them from loops.
            return self._new(f"freeze {self._type(lhs.type)} {result}")
        return result

    def negate(self, op: Operation) -> str:
        return self._new(f"fneg {self._typed(op.operands[0])}")

    def compare(self, op: Any) -> str:
        relation = PREDICATES[op.name][op.predicate.value.data]
        operands = f"{self._typed(op.lhs)}, {self._names[op.rhs]}"
        return self._new(f"{op.name[-1]}cmp {relation} {operands}")

    def select(self, op: Operation) -> str:
        return self._new(f"select {', '.join(map(self._typed, op.operands))}")

    def cast(self, op: Operation) -> str:
        (source,), target = op.operands, self._type(op.results[0].type)
        if op.name == "arith.index_cast":
            if self._type(source.type) == target:
                return self._names[source]
            widths = [self._scalar(value.type).width.data for value in (source, *op.results)]
            instruction = "sext" if widths[0] < widths[1] else "trunc"
        else:
            instruction = _CASTS[op.name.partition(".")[2]]
        result = self._new(f"{instruction} {self._typed(source)} to {target}")
        # Out of range, LLVM's result is poison, which no later bounds check could tame.
        return self._new(f"freeze {target} {result}") if instruction.startswith("fpto") else result

    def intrinsic(self, op: Operation) -> str:
        type = op.results[0].type
        arguments = list(map(self._typed, op.operands))
        lanes = f"v{type.element_count()}" if isinstance(type, VectorType) else ""
        name = self.fma if op.name in _FMAS else _INTRINSICS[op.name]
        arguments += ["i1 false"] * (name == "abs")
        return self._call(f"llvm.{name}.{lanes}{self._scalar(type)}", self._type(type), arguments)

    def named_intrinsic(self, op: Any) -> str:
        if not re.fullmatch(r"llvm\.[\w.]+", name := op.intrin.data, re.ASCII) or not op.results:
            raise GeError(f"expected an intrinsic of LLVM that has a result, found {name!r}")
        return self._call(name, self._type(op.results[0].type), list(map(self._typed, op.operands)))

    def libm(self, op: Operation) -> str:
        type = op.results[0].type
        scalar = self._type(type.element_type if isinstance(type, VectorType) else type)
        name = op.name[5:] + "f" * (scalar == "float")
        if not isinstance(type, VectorType):
            return self._call(name, scalar, list(map(self._typed, op.operands)))
        vector = "poison"
        for lane in range(type.element_count()):
            lanes = [self._new(f"extractelement {self._typed(v)}, i32 {lane}") for v in op.operands]
            value = self._call(name, scalar, [f"{scalar} {each}" for each in lanes])
            vector = self._new(
                f"insertelement {self._type(type)} {vector}, {scalar} {value}, i32 {lane}"
            )
        return vector

    # Vectors

    def broadcast(self, op: Any) -> str:
        source, type = self._typed(op.source), self._type(op.vector.type)
        if not self._names[op.source].startswith("%"):
            return f"splat ({source})"
        first = self._new(f"insertelement {type} poison, {source}, i32 0")
        mask = f"<{op.vector.type.element_count()} x i32> zeroinitializer"
        return self._new(f"shufflevector {type} {first}, {type} poison, {mask}")

    def _lane(self, op: Any) -> str:
        if op.dynamic_position:
            return self._typed(op.dynamic_position[0])
        return f"i32 {op.static_position.get_values()[0]}"

    def extract(self, op: Any) -> str:
        return self._new(f"extractelement {self._typed(op.vector)}, {self._lane(op)}")

    def insert(self, op: Any) -> str:
        return self._new(
            f"insertelement {self._typed(op.dest)}, {self._typed(op.source)}, {self._lane(op)}"
        )

    def shuffle(self, op: Any) -> str:
        lanes = op.mask.get_values()
        mask = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        return self._new(f"shufflevector {self._typed(op.v1)}, {self._typed(op.v2)}, {mask}")

    # Memory

    def _address(self, memref: Any, *indices: SSAValue) -> str:
        if len(indices) != 1 or not isinstance(memref.type.layout, NoneAttr):
            raise GeError(f"expected a memref of rank 1 without a layout, found {memref.type}")
        element = self._type(memref.type.element_type)
        place = self._new(
            f"getelementptr {element}, {self._typed(memref)}, {self._typed(indices[0])}"
        )
        return f"{self._type(memref.type)} {place}"

    def _alignment(self, value: SSAValue, memref: SSAValue) -> int:
        """An input may lie at any address, as a weight in a mapped file does."""
        return 1

    def load(self, op: Operation) -> str:
        (value,), place = op.results, self._address(*op.operands)
        alignment = self._alignment(value, op.operands[0])
        return self._new(f"load {self._type(value.type)}, {place}, align {alignment}")

    def store(self, op: Operation) -> None:
        value, memref, *indices = op.operands
        place, alignment = self._address(memref, *indices), self._alignment(value, memref)
        self._lines.append(f"  store {self._typed(value)}, {place}, align {alignment}")

    def prefetch(self, op: Any) -> None:
        hints = int(bool(op.isWrite.value.data)), op.localityHint.value.data, 1
        arguments = [self._address(*op.operands), *(f"i32 {n}" for n in hints)]
        self._call("llvm.prefetch.p0", "void", arguments)

    def view(self, op: Any) -> str:
        return self._new(
            f"getelementptr i8, {self._typed(op.source)}, {self._typed(op.byte_shift)}"
        )

    def alloca(self, op: Any) -> str:
        name, type = self._fresh(), op.memref.type
        if not type.has_static_shape():
            raise GeError(f"expected a static shape, found {type}")
        size = f"{self._type(type.element_type)}, i64 {type.element_count()}"
        self._allocas.append(f"  {name} = alloca {size}, align 16")
        return name

    # Control flow

    def loop(self, op: Any) -> None:
        """Emit a loop that tests at the bottom, with a guard unless it is known to run."""
        start, stop, step, *initial = (self._names[operand] for operand in op.operands)
        counter, *carried = op.body.block.args
        type, before = self._type(counter.type), self._label
        body, after = self._fresh("loop"), self._fresh("done")
        always_runs = "%" not in start + stop and int(start) < int(stop)
        if always_runs:
            self._lines.append(f"  br label %{body}")
        else:
            runs = self._new(f"icmp slt {type} {start}, {stop}")
            self._lines.append(f"  br i1 {runs}, label %{body}, label %{after}")
        self._start(body)
        top = len(self._lines)
        self._names |= {argument: self._fresh() for argument in (counter, *carried)}
        results = self._block(op.body.block)
        following = self._new(f"add nsw {self._typed(counter)}, {step}")
        again = self._new(f"icmp slt {type} {following}, {stop}")
        self._lines.append(f"  br i1 {again}, label %{body}, label %{after}")
        last = self._label
        self._lines[top:top] = [
            f"  {self._names[value]} = {self._phi(value, (first, before), (then, last))}"
            for value, first, then in zip(
                (counter, *carried), (start, *initial), (following, *results), strict=True
            )
        ]
        self._start(after)
        for value, first, then in zip(op.results, initial, results, strict=True):
            self._names[value] = (
                then if always_runs else self._new(self._phi(value, (first, before), (then, last)))
            )

    def branch(self, op: Any) -> None:
        labels, after = [self._fresh("then"), self._fresh("else")], self._fresh("joined")
        self._lines.append(f"  br {self._typed(op.cond)}, label %{labels[0]}, label %{labels[1]}")
        exits = []
        for label, region in zip(labels, op.regions, strict=True):
            self._start(label)
            exits.append((self._block(region.block) if region.blocks else [], self._label))
            self._lines.append(f"  br label %{after}")
        self._start(after)
        for index, value in enumerate(op.results):
            self._names[value] = self._new(
                self._phi(value, *((names[index], label) for names, label in exits))
            )

    def _phi(self, value: SSAValue, *sources: tuple[str, str]) -> str:
        return f"phi {self._type(value.type)} " + ", ".join(
            f"[{v}, %{label}]" for v, label in sources
        )


_HANDLERS: dict[str, Callable[[Emitter, Any], str | None]] = {
    "arith.constant": Emitter.constant,
    "arith.negf": Emitter.negate,
    "arith.select": Emitter.select,
    **dict.fromkeys(PREDICATES, Emitter.compare),
    **{f"arith.{name}": Emitter.binary for name in _BINARY},
    **{f"arith.{name}": Emitter.cast for name in (*_CASTS, "index_cast")},
    **dict.fromkeys((*_INTRINSICS, *_FMAS), Emitter.intrinsic),
    **{f"math.{name}": Emitter.libm for name in _LIBM},
    **dict.fromkeys(("memref.load", "vector.load"), Emitter.load),
    **dict.fromkeys(("memref.store", "vector.store"), Emitter.store),
    "llvm.call_intrinsic": Emitter.named_intrinsic,
    "memref.alloca": Emitter.alloca,
    "memref.prefetch": Emitter.prefetch,
    "memref.view": Emitter.view,
    "vector.bitcast": Emitter.cast,
    "vector.broadcast": Emitter.broadcast,
    "vector.extract": Emitter.extract,
    "vector.insert": Emitter.insert,
    "vector.shuffle": Emitter.shuffle,
    "scf.for": Emitter.loop,
    "scf.if": Emitter.branch,
}


def _literal(number: float, type: Attribute) -> str:
    if isinstance(type, IntegerType | IndexType):
        return str(bool(number)).lower() if type == builtin.i1 else str(number)
    return f"0x{struct.pack('>d', number).hex().upper()}"  # a float is written as its double
