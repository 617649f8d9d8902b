"""x86's instructions on bytes, spelt out in LLVM IR, so that any processor runs kernels with them.

A kernel for a `StandInTarget` is the real target's, but for the bodies of these calls.
"""

import re
from dataclasses import dataclass, field

from ge_mlir.backends.cpu import backend
from ge_mlir.backends.cpu.target import Target

_emit_llvm = backend.emit_llvm


@dataclass(frozen=True)
class StandInTarget(Target):
    model: Target = field(kw_only=True)
    """The target that it stands for."""

    has_avx2 = property(lambda self: self.model.has_avx2)
    has_vnni = property(lambda self: self.model.has_vnni)


def _sums(count, source, extensions, group):
    """Lines that leave in %sum the sums of each `group` products of %a and %b, in i32."""
    wide, narrow = f"<{count} x i32>", f"<{count // group} x i32>"
    for name, extension in zip("ab", extensions, strict=True):
        yield f"%w{name} = {extension} <{count} x {source}> %{name} to {wide}"
    yield f"%p = mul {wide} %wa, %wb"
    total = "zeroinitializer"
    for k in range(group):
        mask = ", ".join(f"i32 {lane}" for lane in range(k, count, group))
        yield f"%p{k} = shufflevector {wide} %p, {wide} poison, {narrow} <{mask}>"
        name = "%sum" if k == group - 1 else f"%s{k}"
        yield f"{name} = add {narrow} {total}, %p{k}"
        total = name


def _definition(match):
    result, name, types = match.groups()
    *_, last = types = types.split(", ")
    count, source = re.fullmatch(r"<(\d+) x (\w+)>", last).groups()
    count, names = int(count), ["%total", "%a", "%b"][-len(types) :]
    if "vpdpbusd" in name:
        lines = [*_sums(count, source, ("zext", "sext"), 4), f"%r = add {result} %total, %sum"]
    elif source == "i16":
        lines = [*_sums(count, source, ("sext", "sext"), 2), f"%r = freeze {result} %sum"]
    else:
        wide, lines = f"<{count // 2} x i32>", [*_sums(count, source, ("zext", "sext"), 2)]
        for new, old, relation, end in (
            ("low", "sum", "slt", -32768),
            ("both", "low", "sgt", 32767),
        ):
            lines.append(f"%is_{new} = icmp {relation} {wide} %{old}, splat (i32 {end})")
            choices = f"{wide} splat (i32 {end}), {wide} %{old}"
            lines.append(f"%{new} = select <{count // 2} x i1> %is_{new}, {choices}")
        lines.append(f"%r = trunc {wide} %both to {result}")
    parameters = ", ".join(map(" ".join, zip(types, names, strict=True)))
    body = "\n".join([*lines, f"ret {result} %r"])
    return f"define internal {result} @spelt.{name}({parameters}) {{\n{body}\n}}"


def _generate(self, kernel, listings=None):
    if not isinstance(self.target, StandInTarget):
        return _real_generate(self, kernel, listings)
    declaration = r"declare (<[^>]*>) @llvm\.x86\.([\w.]+)\((.*)\)"
    source = re.sub(declaration, _definition, _emit_llvm(kernel)).replace("@llvm.x86.", "@spelt.")
    if "@spelt." not in source:
        return _real_generate(self, kernel, listings)
    return self.generator.object_code(source)


_real_generate, backend.CpuBackend.generate = backend.CpuBackend.generate, _generate
