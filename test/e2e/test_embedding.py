"""What a program that embeds ge-mlir relies on."""

import ast
import inspect
import pickle
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from xdsl.ir import Dialect

import ge_mlir
from ge_mlir.dialects.ge.foreign import MEANINGS

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/research_compiler"
PUBLIC = (
    "ge_mlir",
    "ge_mlir.passes",
    "ge_mlir.dialects.ge",
    "ge_mlir.cann",
    "ge_mlir.dynamo",
    "ge_mlir.onnx_backend",
    "ge_mlir.testing",
)
PROMISED = ROOT / "test/data/stored/public_api.txt"


def surface():
    """A line for each public name, each member of `ge_mlir`'s classes, and each parameter."""
    for home in PUBLIC:
        module = import_module(home)
        for name in module.__all__:
            yield from described(f"{home}.{name}", value := getattr(module, name))
            if home == "ge_mlir" and inspect.isclass(value):
                own = {*vars(value), *getattr(value, "__dataclass_fields__", ())}
                for member in sorted(each for each in own if not each.startswith("_")):
                    yield from described(f"{home}.{name}.{member}", vars(value).get(member))


def described(name, value):
    yield name
    value = value.__call__ if inspect.ismodule(value) and callable(value) else value
    parameters = inspect.signature(value).parameters.values() if inspect.isfunction(value) else ()
    for position, parameter in enumerate(parameters):
        place = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else position
        yield f"{name}({parameter.name}: {place}{'?' * (parameter.default is not parameter.empty)})"


def test_the_public_surface_is_the_promised_one():
    """To add a name, add its line. No line may be removed, unless a parameter gains a default."""
    assert sorted(surface()) == sorted(PROMISED.read_text().splitlines())


def test_the_example_uses_only_the_public_api():
    for path in EXAMPLE.glob("snake/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("ge_mlir"):
                for name in (alias.name for alias in node.names):
                    is_module = f"{node.module}.{name}" in PUBLIC
                    assert is_module or (
                        node.module in PUBLIC and name in import_module(node.module).__all__
                    )


@pytest.fixture
def snake(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    return import_module("snake.__main__")


def test_an_own_op_compiles_once_it_is_lowered(snake):
    module = ge_mlir.load(EXAMPLE / "test/run.mlir", dialects=[snake.SNAKE])
    x = np.float32([[0.3, 2]])
    product = x @ np.float32([[1, 1], [2, 3]])
    for options in ({}, {"target": "ptx", "emulate": True}):
        result = ge_mlir.compile(module, passes=snake.PIPELINE, **options)
        (y,) = result.require_program().run([x])
        np.testing.assert_allclose(y, product + np.sin(2 * product) ** 2 / 2, 1e-5)
        assert len(result.groups) == 1 and not result.fallbacks


@pytest.fixture
def without_rules(snake, monkeypatch):
    monkeypatch.delitem(MEANINGS, "snake.activate")


def test_an_own_op_that_is_left_over_is_refused(snake, without_rules):
    module = ge_mlir.load(EXAMPLE / "test/run.mlir", dialects=[snake.SNAKE])
    ge_mlir.optimize(module)
    with pytest.raises(ge_mlir.GeError, match=r"run\.mlir:\d+:3: .*snake\.activate"):
        ge_mlir.compile(module).require_program()


def test_a_dialect_is_known_only_where_it_is_given(snake, without_rules):
    text = (EXAMPLE / "test/run.mlir").read_text()
    ge_mlir.parse(text, dialects=[snake.SNAKE])
    with pytest.raises(ge_mlir.GeError, match=r"snake\.activate"):
        ge_mlir.parse(text)
    with pytest.raises(ge_mlir.GeError, match="expected a dialect of a new name, found 'ge'"):
        ge_mlir.parse(text, dialects=[Dialect("ge")])


WATCH_GLOBALS = """
import atexit, builtins, gc, importlib, logging, os, signal, sys, threading, warnings
import ge_mlir
assert not {"numpy", "xdsl"} & sys.modules.keys()
del sys.modules["ge_mlir"]
import numpy, xdsl.dialects.builtin, xdsl.dialects.func, xdsl.parser, xdsl.pattern_rewriter

def is_theirs(name, value):
    return callable(value) and name != "__dask_tokenize__"  # which the manual mentions

def state():
    theirs = [m for name, m in modules.items() if name.startswith("xdsl")]
    classes = [c for m in theirs for c in vars(m).values() if isinstance(c, type)]
    return dict(
        gc=(gc.get_threshold(), gc.isenabled(), gc.get_freeze_count()),
        interpreter=(sys.getrecursionlimit(), sys.excepthook, sys.gettrace(), sys.stdout),
        imports=(list(sys.path), list(sys.meta_path), "ge" in sys.modules),
        environment=(dict(os.environ), os.getcwd()),
        signals=[signal.getsignal(number) for number in signal.valid_signals()],
        threads=threading.active_count(),
        warnings=list(warnings.filters),
        logging=(logging.root.level, list(logging.root.handlers)),
        numpy=(numpy.geterr(), numpy.get_printoptions()),
        builtins=dict(vars(builtins)),
        xdsl=[{k: id(v) for k, v in vars(c).items() if is_theirs(k, v)} for c in classes],
    )

modules = dict(sys.modules)
before = state()
for home in sys.argv[1:]:
    module = importlib.import_module(home)
    for name in module.__all__:
        getattr(module, name)
after = state()
print(*(key for key in before if before[key] != after[key]))
print(*{"torch", "onnxruntime"} & sys.modules.keys())
"""


def test_importing_changes_no_global_state():
    done = subprocess.run(
        [sys.executable, "-c", WATCH_GLOBALS, *PUBLIC], capture_output=True, text=True
    )
    assert (done.stdout.strip(), done.stderr) == ("", "")


def test_a_module_with_an_own_dialect_can_be_pickled(snake):
    module = ge_mlir.load(EXAMPLE / "test/run.mlir", dialects=[snake.SNAKE])
    twin = pickle.loads(pickle.dumps(module))
    assert [type(op) for op in twin.walk()] == [type(op) for op in module.walk()]
