"""Joining ELF objects and the weights into one object, as `ld -r` would, for any processor."""

from __future__ import annotations

import struct
from collections.abc import Collection, Iterable, Sequence
from typing import Any, BinaryIO

from ge_mlir.runtime import elf
from ge_mlir.runtime.abi import ALIGNMENT

_SHT_PROGBITS, _SHT_STRTAB, _SHT_NOBITS = 1, 3, 8
_SHF_EXECUTE, _SHF_INFO_LINK = 4, 0x40
_GLOBAL, _SECTION = 0x10, 3
_HEADER_BYTES = 64
_CONTENTS = {".text": elf.SHF_ALLOC | _SHF_EXECUTE, ".rodata": elf.SHF_ALLOC}
_CONTENTS |= {".data": elf.SHF_ALLOC | elf.SHF_WRITE}
_WEIGHTS = len(_CONTENTS) + 1
"""Sections count from 1: those of `_CONTENTS`, the weights, the symbols, and so on."""

_Symbol = tuple[bytes, int, int, int, int]
"""The name, the type, the section, the offset and the size."""


class Merger:
    def __init__(self, objects: Sequence[bytes], weights_symbol: str) -> None:
        self._header = objects[0][:_HEADER_BYTES]
        self._contents = [bytearray() for _ in _CONTENTS]
        self._relocations: list[list[tuple[int, int, object, int]]] = [[] for _ in _CONTENTS]
        name = weights_symbol.encode()
        self._symbols: dict[object, _Symbol] = {name: (name, 0, _WEIGHTS, 0, 0)}
        """A global one by its name, and a local one by its object and its number."""
        for number, data in enumerate(objects):
            self._add(number, data)

    def _add(self, number: int, data: bytes) -> None:
        sections, places = elf.sections_of(data), {}
        for index, section in enumerate(sections):
            is_kept = section.type in (_SHT_PROGBITS, _SHT_NOBITS) and section.flags & elf.SHF_ALLOC
            if is_kept and (title := elf.name_of(data, section)) != ".eh_frame":  # nothing unwinds
                kind = 0 if title.startswith(".text") else 1 + (section.flags & elf.SHF_WRITE)
                own = self._contents[kind]
                own += bytes(-len(own) % max(section.alignment, ALIGNMENT))
                places[index] = kind, len(own)
                own += bytes(section.size) if section.type == _SHT_NOBITS else section.read(data)
        keys = []
        for index, (name, info, home, value, size) in enumerate(elf.symbols_of(data, sections)):
            keys.append(key := name if info >> 4 else (number, index))
            if home in places:
                kind, start = places[home]
                type = 0 if info & 15 == _SECTION else info & 15
                self._symbols[key] = name, type, kind + 1, start + value, size
            elif info >> 4:
                self._symbols.setdefault(key, (name, 0, 0, 0, 0))
        for section in sections:
            if section.type == elf.SHT_RELA and section.info in places:
                kind, start = places[section.info]
                self._relocations[kind] += [
                    (start + offset, type, keys[symbol], addend)
                    for offset, type, symbol, addend in elf.RELOCATION.iter_unpack(
                        section.read(data)
                    )
                ]

    def write(self, file: BinaryIO, exported: Collection[str], weights: Iterable[Any]) -> None:
        """Write the object. Only `exported`, and what it needs from outside, are global in it."""

        def is_global(key: object) -> bool:
            name, _, home, *_ = self._symbols[key]
            return not home or (key == name and name.decode() in exported)

        order = {key: n for n, key in enumerate(sorted(self._symbols, key=is_global), 1)}
        names, symbols, headers = (
            bytearray(1),
            bytearray(elf.SYMBOL.size),
            [bytes(elf.SECTION.size)],
        )

        def named(name: bytes) -> int:
            names.extend(name + b"\0")
            return len(names) - len(name) - 1

        def add(name: str, type: int, flags: int, chunks: Iterable[Any], *more: int) -> None:
            """`more` is the section's link, its information, and the size of an entry."""
            at, (link, info, entry) = named(name.encode()), more or (0, 0, 0)
            start = file.tell() + file.write(bytes(-file.tell() % ALIGNMENT))
            size = sum(map(file.write, chunks))
            fields = at, type, flags, 0, start, size, link, info, 8 if entry else ALIGNMENT, entry
            headers.append(elf.SECTION.pack(*fields))

        file.write(self._header)
        for (name, flags), content in zip(_CONTENTS.items(), self._contents, strict=True):
            add(name, _SHT_PROGBITS, flags, [content])
        add(".rodata.weights", _SHT_PROGBITS, elf.SHF_ALLOC, weights)
        for key in order:
            text, type, home, value, size = self._symbols[key]
            symbols += elf.SYMBOL.pack(
                named(text), type | _GLOBAL * is_global(key), 0, home, value, size
            )
        last, first_global = (
            _WEIGHTS + len(_CONTENTS) + 3,
            1 + sum(not is_global(key) for key in order),
        )
        add(".symtab", elf.SHT_SYMTAB, 0, [symbols], last, first_global, elf.SYMBOL.size)
        for number, (name, own) in enumerate(zip(_CONTENTS, self._relocations, strict=True), 1):
            entries = (elf.RELOCATION.pack(at, type, order[key], n) for at, type, key, n in own)
            add(
                f".rela{name}",
                elf.SHT_RELA,
                _SHF_INFO_LINK,
                entries,
                _WEIGHTS + 1,
                number,
                elf.RELOCATION.size,
            )
        add(".note.GNU-stack", _SHT_PROGBITS, 0, [])  # the stack need not be executable
        add(".strtab", _SHT_STRTAB, 0, [names])
        start = file.tell() + file.write(bytes(-file.tell() % 8))
        file.writelines(headers)
        header = bytearray(self._header)
        struct.pack_into("<Q", header, 40, start)
        struct.pack_into("<HH", header, 60, len(headers), last)
        file.seek(0)
        file.write(header)
