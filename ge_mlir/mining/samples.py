"""GraphNet's sample folders, read as text. Nothing in them is executed."""

from __future__ import annotations

import ast
import builtins
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ge_mlir.driver.batch.model_lists import MODEL_FILE
from ge_mlir.mining.trace import MatchLevel, OpTrace, OpTraceBuilder
from ge_mlir.support.errors import GeError, Location
from ge_mlir.support.files import read_text

META_FILES = ("weight_meta.py", "input_meta.py")

_WEIGHT_NAME = re.compile("_(parameters|buffers)_")
"""How Dynamo names the arguments that it makes of a module's state."""
_GLOBALS = {*vars(builtins), "self", "device", "inf", "infj", "nan", "nanj", "NoneType"}
_GLOBALS |= {"math", "operator", "_operator", "pytree", "fx_pytree"}
"""What the code of torch.fx may name without importing it, besides torch's own packages."""
_MODULE_PREFIX = re.compile("^(_operator|math)_(?=.)")
"""torch.fx calls `operator.abs` as `_operator_abs`."""
_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.MatMult: "matmul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and_",
    ast.BitOr: "or_",
    ast.BitXor: "xor",
    ast.Invert: "invert",
    ast.Not: "not_",
    ast.UAdd: "pos",
    ast.USub: "neg",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Is: "is_",
    ast.IsNot: "is_not",
    ast.In: "contains",
    ast.NotIn: "not_contains",
}


def read_op_names(path: Path) -> OpTrace:
    names = (line.strip() for line in read_text(path).split("\n"))
    trace = OpTrace.of_names(name for name in names if name and not name.startswith("#"))
    if not trace.steps:
        raise GeError("expected one op name a line, found none", Location.of_file(path))
    return trace


def read_sample(folder: Path, match: MatchLevel) -> OpTrace:
    path = folder / MODEL_FILE
    shapes: dict[str, str] = {}
    for name in META_FILES if match is MatchLevel.SHAPES else ():
        if (folder / name).is_file():
            shapes |= _declared_shapes(_parse(folder / name))
    try:
        module = _parse(path)
        reader = _ForwardReader(str(path), match, shapes, _defined_names(module.body))
        return reader.read(_forward(module, path))
    except RecursionError:
        raise GeError("an expression is nested too deeply", Location.of_file(path)) from None


def _parse(path: Path) -> ast.Module:
    text = read_text(path)
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except SyntaxError as error:
        where = Location(str(path), error.lineno or 0, error.offset or 0)
        raise GeError(f"expected Python: {error.msg}", where) from None
    except (ValueError, RecursionError, MemoryError) as error:
        reason = error if isinstance(error, ValueError) else "it is nested too deeply"
        raise GeError(f"expected Python: {reason}", Location.of_file(path)) from None


def _forward(module: ast.Module, path: Path) -> ast.FunctionDef:
    """Find `forward` in the class GraphModule, or at the top level of a bare `GraphModule.code`."""
    named = [n for n in module.body if isinstance(n, ast.ClassDef) and n.name == "GraphModule"]
    scopes: list[ast.Module | ast.ClassDef] = [*named] or [module]
    found = [
        node
        for scope in scopes
        for node in scope.body
        if isinstance(node, ast.FunctionDef) and node.name == "forward"
    ]
    if len(found) != 1:
        message = f"expected one 'forward' of a class GraphModule, found {len(found)}"
        raise GeError(message, Location.of_file(path))
    return found[0]


def _defined_names(statements: Iterable[ast.stmt]) -> Iterator[str]:
    for statement in statements:
        match statement:
            case ast.Import(names=names) | ast.ImportFrom(names=names):
                yield from (each.asname or each.name.partition(".")[0] for each in names)
            case ast.ClassDef(name=name) | ast.FunctionDef(name=name):
                yield name
            case ast.Assign(targets=targets):
                yield from (target.id for target in targets if isinstance(target, ast.Name))


def _declared_shapes(module: ast.Module) -> dict[str, str]:
    """The shape and dtype of each argument, as the text that its class declares."""
    shapes = {}
    for declaration in (node for node in module.body if isinstance(node, ast.ClassDef)):
        fields = {
            ast.unparse(node.targets[0]): node.value
            for node in declaration.body
            if isinstance(node, ast.Assign)
        }
        if isinstance(name := fields.get("name"), ast.Constant):
            parts = (ast.unparse(fields[key]) for key in ("shape", "dtype") if key in fields)
            shapes[str(name.value)] = " ".join(parts)
    return shapes


@dataclass(eq=False)
class _Value:
    is_tensor: bool = True
    """False for a weight or a symbolic size, which never count as crossing a cut."""
    shape: str = ""
    successor: _Value | None = None
    """What an op that works in place has made of it."""

    def current(self) -> _Value:
        latest = self
        while latest.successor is not None:
            latest = latest.successor
        if latest is not self:
            self.successor = latest
        return latest


@dataclass
class _Term:
    """An argument: its text with `_` for each value, and those values."""

    text: str
    values: list[_Value]
    places: tuple[str, ...] = ()
    """Where each value stands, by the positions and keywords that lead to it."""
    keyword: str | None = None

    @staticmethod
    def of(value: _Value) -> _Term:
        return _Term("_", [value], ("",))

    @staticmethod
    def joined(terms: list[_Term], prefix: str = "") -> _Term:
        text = f"{prefix}({','.join(term.text for term in terms)})"
        places = (f".{t.keyword or n}{place}" for n, t in enumerate(terms) for place in t.places)
        return _Term(text, [value for term in terms for value in term.values], tuple(places))

    @property
    def tensor_places(self) -> str:
        """The positions of the tensors among the arguments, which tell `1 - x` from `x - 1`."""
        pairs = zip(self.places, self.values, strict=True)
        return " ".join(place for place, value in pairs if value.is_tensor)


class _ForwardReader:
    """Follows the straight-line code that torch.fx prints. Ops are named as GraphNet names them."""

    def __init__(
        self, file: str, match: MatchLevel, shapes: Mapping[str, str], defined: Iterable[str]
    ) -> None:
        self._file, self._match, self._shapes = file, match, shapes
        self._builder = OpTraceBuilder()
        self._globals = {*_GLOBALS, *defined}
        self._bound: dict[str, _Term] = {}
        self._released: set[str] = set()

    def read(self, forward: ast.FunctionDef) -> OpTrace:
        arguments = forward.args
        starred = filter(None, (arguments.vararg, arguments.kwarg))
        for argument in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs, *starred):
            name, type = argument.arg, argument.annotation
            is_size = type is not None and "Sym" in ast.unparse(type)
            if name != "self":
                is_tensor = not is_size and not _WEIGHT_NAME.search(name)
                self._bound[name] = _Term.of(_Value(is_tensor, self._shapes.get(name, "")))
        for statement in forward.body:
            if isinstance(statement, ast.Return):
                values = self._term(statement.value).values if statement.value else []
                return self._builder.finish(_tensors(values))
            self._follow(statement)
        return self._builder.finish(())

    def _follow(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign(targets=targets, value=value):
                term = self._term(value, is_statement=True)
                for target in targets:
                    self._assign(target, term)
            case ast.AnnAssign(target=target, value=value) if value is not None:
                self._assign(target, self._term(value, is_statement=True))
            case ast.AugAssign(target=target, op=operator, value=value):
                name = f"i{_OPERATORS[type(operator)].rstrip('_')}"
                self._assign(target, self._op(name, [*map(self._term, (target, value))], True))
            case ast.Expr(value=value):
                self._term(value, is_statement=True)
            case ast.Delete(targets=targets):
                for name in (target.id for target in targets if isinstance(target, ast.Name)):
                    self._released.add(name)
            case ast.Import() | ast.ImportFrom():
                self._globals.update(_defined_names([statement]))
            case ast.Pass():
                pass
            case _:
                raise self._refusal(statement)

    def _assign(self, target: ast.expr, term: _Term) -> None:
        match target:
            case ast.Name(id=name) if term.text == "None" and name in self._bound:
                self._released.add(name)
            case ast.Name(id=name):
                self._bound[name] = term
                self._released.discard(name)
            case ast.Subscript(value=tensor, slice=index):
                self._op("setitem", [self._term(tensor), self._term(index), term], True)
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                for number, part in enumerate(parts):
                    self._assign(part, self._op("getitem", [term, _Term(str(number), [])]))
            case _:
                raise self._refusal(target)

    def _term(self, node: ast.expr, is_statement: bool = False) -> _Term:
        """Read an expression. A call on no value, like `device("cpu")`, is an op only alone."""
        match node:
            case ast.Name():
                return self._named(node)
            case ast.Constant(value=constant):
                return _Term(repr(constant), [])
            case ast.Call():
                return self._call(node, is_statement)
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                return _Term.joined([*map(self._term, parts)])
            case ast.Attribute(value=ast.Name(id=root), attr=name) if (
                name.isupper() and len(name) > 1 and root not in self._bound and root != "self"
            ):
                return _Term(f"{root}.{name}", [])  # of an enum, which torch.fx does not import
            case ast.Attribute(value=owner, attr=name):
                if _root(node) == "self":
                    return _Term.of(_Value(is_tensor=False))
                term = self._term(owner)
                if term.values:
                    return self._op("getattr", [term, _Term(repr(name), [])])
                return _Term(f"{term.text}.{name}", [])
            case ast.Subscript(value=tensor, slice=index):
                return self._operator("getitem", tensor, index)
            case ast.BinOp(left=left, op=binary, right=right):
                return self._operator(_OPERATORS[type(binary)], left, right)
            case ast.UnaryOp(
                op=ast.USub(),
                operand=ast.BinOp(left=ast.Constant() | ast.Name(id="inf"), op=ast.Pow()) as power,
            ):
                # torch.fx nests no ops, and prints a negative base without its brackets.
                return self._operator("pow", ast.UnaryOp(ast.USub(), power.left), power.right)
            case ast.UnaryOp(op=unary, operand=operand):
                return self._operator(_OPERATORS[type(unary)], operand)
            case ast.Compare(left=left, ops=[comparison], comparators=[right]):
                return self._operator(_OPERATORS[type(comparison)], left, right)
            case ast.Slice(lower=lower, upper=upper, step=step):
                bounds = (bound or ast.Constant(None) for bound in (lower, upper, step))
                return _Term.joined([*map(self._term, bounds)], "slice")
            case ast.Dict(keys=keys, values=values):
                return _Term.joined([self._term(part) for part in (*keys, *values) if part], "dict")
            case ast.Starred(value=value):
                return self._term(value)
        raise self._refusal(node)

    def _named(self, node: ast.Name) -> _Term:
        """Look a name up. An unknown one is an error: as a literal, it would drop ops."""
        name = node.id
        if name in self._released:
            raise GeError(f"'{name}' is read after it was released", self._location(node))
        if name in self._bound:
            return self._bound[name]
        if name in self._globals or name.startswith("torch"):
            return _Term(name, [])
        raise GeError(f"'{name}' is not defined", self._location(node))

    def _operator(self, name: str, *operands: ast.expr) -> _Term:
        terms = [*map(self._term, operands)]
        return self._op(name, terms) if any(t.values for t in terms) else _Term.joined(terms, name)

    def _call(self, call: ast.Call, is_statement: bool) -> _Term:
        callee, terms = call.func, []
        if isinstance(callee, ast.Attribute) and _root(callee) != "self":
            name, owner = callee.attr, self._term(callee.value)
            if owner.values:
                name, terms = f"Tensor.{name}", [owner]
            elif owner.text.startswith("torch.ops.") and owner.text.count(".") == 3:
                name = owner.text.rpartition(".")[2]  # and not the name of its overload
        elif isinstance(callee, ast.Attribute):
            name = callee.attr
        else:
            name = _MODULE_PREFIX.sub("", ast.unparse(callee))
        terms += map(self._term, call.args)
        for keyword in sorted(call.keywords, key=lambda keyword: keyword.arg or ""):
            term = _Term.joined([self._term(keyword.value)], f"{keyword.arg}=")
            terms.append(replace(term, keyword=keyword.arg))
        if name == "slice" or not (is_statement or any(term.values for term in terms)):
            return _Term.joined(terms, name)
        is_in_place = name[-1:] == "_" and name[-2:] != "__" and name not in _OPERATORS.values()
        return self._op(name, terms, is_in_place or any(t.text == "inplace=(True)" for t in terms))

    def _op(self, name: str, terms: list[_Term], is_in_place: bool = False) -> _Term:
        arguments, result = _Term.joined(terms), _Value()
        detail = arguments.tensor_places if self._match is MatchLevel.OPS else arguments.text
        if self._match is MatchLevel.SHAPES:
            detail += ";".join(value.current().shape for value in arguments.values)
        self._builder.add(name, detail, _tensors(arguments.values), [result])
        if is_in_place and terms and len(terms[0].values) == 1:
            changed = terms[0].values[0].current()
            changed.successor = result if changed.is_tensor else None
        return _Term.of(result)

    def _refusal(self, node: ast.stmt | ast.expr) -> GeError:
        kind = type(node).__name__.lower()
        return GeError(
            f"expected straight-line code, as torch.fx prints it, found '{kind}'",
            self._location(node),
        )

    def _location(self, node: ast.stmt | ast.expr) -> Location:
        return Location(self._file, node.lineno, node.col_offset + 1)


def _tensors(values: list[_Value]) -> Iterator[_Value | None]:
    return (value.current() if value.is_tensor else None for value in values)


def _root(node: ast.expr) -> str:
    while isinstance(node, ast.Attribute):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""
