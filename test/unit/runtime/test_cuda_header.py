"""The ctypes bindings say what NVIDIA's cuda.h says, as the C compiler reads it."""

import ctypes
import re

import pytest

from ge_mlir.runtime.cuda.driver import SIGNATURES, CopyNode, DriverConstant, KernelNode

from helpers import stand_in

pytestmark = pytest.mark.skipif(not stand_in.IS_AVAILABLE, reason="needs cuda.h and a C compiler")
HEADER = "#include <stddef.h>\n#include <cuda.h>\n"


def holds(conditions):
    source = HEADER + "".join(f'_Static_assert({each}, "{each}");\n' for each in conditions)
    return stand_in.compile_c("-fsyntax-only", "-xc", "-", source=source) == ""


def is_like(value, type):
    """Conditions under which a C expression is passed as that ctypes type is."""
    yield f"sizeof({value}) == {ctypes.sizeof(type)}"
    if issubclass(type, ctypes.Structure):
        yield f"__builtin_types_compatible_p(__typeof__({value}), {type.c_name})"
        return
    is_pointer = type in (ctypes.c_void_p, ctypes.c_char_p) or hasattr(type, "contents")
    model = "(void *)0" if is_pointer else "0.f" if type is ctypes.c_float else "0"
    yield f"__builtin_classify_type({value}) == __builtin_classify_type({model})"
    if hasattr(type, "contents"):
        yield from is_like(f"*{value}", type._type_)


def test_constants():
    assert holds(f"{constant.name} == {constant.value}" for constant in DriverConstant)


@pytest.mark.parametrize("structure", [KernelNode, CopyNode])
def test_structures(structure):
    name = structure.c_name
    conditions = [f"sizeof({name}) == {ctypes.sizeof(structure)}"]
    for field, type in structure._fields_:
        conditions.append(f"offsetof({name}, {field}) == {getattr(structure, field).offset}")
        conditions += is_like(f"(({name} *)0)->{field}", type)
    assert holds(conditions)


def test_signatures():
    text = stand_in.compile_c("-E", "-P", "-xc", "-", source=HEADER)
    declared = dict(re.findall(r"CUresult (cu\w+)\(([^)]*)\);", text))
    conditions = []
    for name, types in SIGNATURES.items():
        parameters = [re.sub(r"\w+$", "", each.strip()) for each in declared[name].split(",")]
        for parameter, type in zip(parameters, types, strict=True):
            conditions += is_like(f"({parameter})0", type)
    assert holds(conditions)


def test_a_wrong_type_would_be_noticed():
    for type in (ctypes.c_int, ctypes.c_size_t, ctypes.POINTER(ctypes.c_int)):
        with pytest.raises(AssertionError, match="static"):
            holds(is_like("(CUstream *)0", type))
