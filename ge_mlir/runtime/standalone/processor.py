"""Native code that asks what the processor has, and how many of its cores may be used."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ge_mlir.runtime.standalone.assembler import Assembler, Word

# LLVM has no intrinsic for these two, and assembles inline text only for its own machine.
_CPUID = bytes.fromhex(
    "53 89f8 89f1 4989d0"  # push rbx; mov eax, edi; mov ecx, esi; mov r8, rdx
    "0fa2"  # cpuid
    "498900 49895808 49894810 5b c3"  # mov [r8], rax; [r8+8], rbx; [r8+16], rcx; pop rbx; ret
)
_XGETBV = bytes.fromhex("31c9 0f01d0 c3")  # xor ecx, ecx; xgetbv; ret

_EAX, _EBX, _ECX = range(3)
_FLAGS = {
    (1, 0, _ECX): {"fma": 12, "sse4.2": 20, "movbe": 22, "popcnt": 23, "avx": 28, "f16c": 29},
    (7, 0, _EBX): {
        **{"bmi": 3, "avx2": 5, "bmi2": 8, "avx512f": 16},
        **{"avx512dq": 17, "avx512cd": 28, "avx512bw": 30, "avx512vl": 31},
    },
    (7, 0, _ECX): {"avx512vnni": 11},
    (7, 1, _EAX): {"avxvnni": 4},
    (0x8000_0001, 0, _ECX): {"lzcnt": 5},
}
"""By leaf, subleaf and register, the bit of each feature."""
_HAS_XGETBV = 27
_SAVED_REGISTERS = {"avx": 0x06, "avx512f": 0xE6}
"""The system must save these registers too, when it changes threads."""
_MASK_WORDS = 16


def lacks(code: Assembler, features: Sequence[str]) -> Iterator[tuple[str, Word]]:
    """Each of these features of x86-64, with whether the processor lacks it."""

    def cpuid(leaf: int, subleaf: int, register: int) -> Word:
        code.call(code.data(_CPUID, is_code=True), leaf, subleaf, found := code.local(0, 0, 0))
        return found[register]

    places = {name: (*place, bit) for place, bits in _FLAGS.items() for name, bit in bits.items()}
    for name in features:
        leaf, subleaf, register, bit = places[name]
        is_beyond = cpuid(leaf & 0x8000_0000, 0, _EAX) < leaf
        yield name, is_beyond | (cpuid(leaf, subleaf, register) >> bit & 1).eq(0)
        if mask := _SAVED_REGISTERS.get(name):
            yield name, (cpuid(1, 0, _ECX) >> _HAS_XGETBV & 1).eq(0)
            yield name, (code.call(code.data(_XGETBV, is_code=True)) & mask).ne(mask)


def usable_cores(code: Assembler) -> Word:
    """Those that the process may run on, within its container's quota."""
    mask, cores = code.local(*[0] * _MASK_WORDS), code.local(0)
    code.call("sched_getaffinity", 0, 8 * _MASK_WORDS, mask)
    for bit in code.loop(64 * _MASK_WORDS):
        cores[0] += mask[bit >> 6] >> (bit & 63) & 1
    with code.when(file := code.call("fopen", "/sys/fs/cgroup/cpu.max", "re")):
        quota = code.local(0, 1)
        with code.when(code.call("fscanf", file, "%ld %ld", quota, quota.at(1)).eq(2)):
            cores[0] = cores[0].at_most((quota[0] + quota[1] // 2) // quota[1].at_least(1))
        code.call("fclose", file)
    return cores[0].at_least(1)
