"""A loader for the x86-64 ELF objects that kernels compile to.

LLVM's own would add 70 MB to a process that only runs a program, which is more than most models.
"""

from __future__ import annotations

import ctypes
import mmap
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ge_mlir.runtime.abi import ALIGNMENT
from ge_mlir.support.errors import GeError
from ge_mlir.tensors.shapes import round_up

_IDENTITY = b"\x7fELF\x02\x01"  # 64 bits, little-endian
_X86_64 = 62
SECTION = struct.Struct("<IIQQQQIIQQ")
SYMBOL = struct.Struct("<IBBHQQ")
RELOCATION = struct.Struct("<QIIq")
SHT_SYMTAB, SHT_RELA = 2, 4
SHF_WRITE, SHF_ALLOC = 1, 2
_R_X86_64_PC32, _R_X86_64_PLT32 = 2, 4
_JUMP_TO_NEXT_WORD = b"\xff\x25\0\0\0\0"  # jmp *0(%rip)


class UnsupportedObjectError(Exception):
    """An object file that needs a full linker, and not this loader."""


class Section(NamedTuple):
    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int

    def read(self, data: bytes) -> bytes:
        return data[self.offset : self.offset + self.size]


def sections_of(data: bytes) -> list[Section]:
    table, count = struct.unpack_from("<Q12xH", data, 40)
    return [Section(*SECTION.unpack_from(data, table + n * SECTION.size)) for n in range(count)]


def name_of(data: bytes, section: Section) -> str:
    names = sections_of(data)[struct.unpack_from("<H", data, 62)[0]].read(data)
    return names[section.name : names.index(0, section.name)].decode()


def symbols_of(data: bytes, sections: list[Section]) -> Iterator[tuple[bytes, int, int, int, int]]:
    """Each symbol's name, its binding and type, its section, its offset and its size."""
    symbols = next(section for section in sections if section.type == SHT_SYMTAB)
    names = sections[symbols.link].read(data)
    for at, info, _, home, value, size in SYMBOL.iter_unpack(symbols.read(data)):
        yield names[at : names.index(0, at)], info, home, value, size


class LoadedObjects:
    """Code and constants in one mapping, which is never writable and executable at once."""

    def __init__(self, objects: Iterable[bytes]) -> None:
        self._image = bytearray()
        self._offsets: dict[str, int] = {}
        self._stubs: dict[str, int] = {}
        self._process = ctypes.CDLL(None, use_errno=True)
        for data in objects:
            self._add(data)
        self._memory = mmap.mmap(-1, len(self._image), mmap.MAP_PRIVATE)
        self._memory.write(self._image)
        self._start = ctypes.addressof(ctypes.c_char.from_buffer(self._memory))
        range_ = ctypes.c_void_p(self._start), ctypes.c_size_t(len(self._image))
        if self._process.mprotect(*range_, mmap.PROT_READ | mmap.PROT_EXEC):
            raise GeError(f"this system does not let code be loaded (errno {ctypes.get_errno()})")

    def __getitem__(self, symbol: str) -> int:
        return self._start + self._offsets[symbol]

    def _append(self, data: bytes, alignment: int) -> int:
        self._image += bytes(round_up(len(self._image), alignment) - len(self._image)) + data
        return len(self._image) - len(data)

    def _add(self, data: bytes) -> None:
        if not data.startswith(_IDENTITY) or struct.unpack_from("<H", data, 18) != (_X86_64,):
            raise UnsupportedObjectError
        sections = sections_of(data)
        if any(section.flags & SHF_WRITE for section in sections):
            raise UnsupportedObjectError
        starts = {
            number: self._append(section.read(data), max(section.alignment, ALIGNMENT))
            for number, section in enumerate(sections)
            if section.flags & SHF_ALLOC
        }
        places = []
        for text, info, home, value, _ in symbols_of(data, sections):
            name = text.decode()
            places.append(starts.get(home, 0) + value if home or not name else self._stub(name))
            if home and info >> 4:  # a global symbol
                self._offsets[name] = places[-1]
        for section in (section for section in sections if section.type == SHT_RELA):
            for offset, kind, symbol, addend in RELOCATION.iter_unpack(section.read(data)):
                if kind not in (_R_X86_64_PC32, _R_X86_64_PLT32):
                    raise UnsupportedObjectError
                place = starts[section.info] + offset
                struct.pack_into("<i", self._image, place, places[symbol] + addend - place)

    def _stub(self, name: str) -> int:
        """A jump stub for a C library function, which may lie too far off for a plain call."""
        if name not in self._stubs:
            if not hasattr(self._process, name):
                raise UnsupportedObjectError
            address = ctypes.cast(self._process[name], ctypes.c_void_p).value
            self._stubs[name] = self._append(_JUMP_TO_NEXT_WORD + struct.pack("<Q", address), 16)
        return self._stubs[name]
