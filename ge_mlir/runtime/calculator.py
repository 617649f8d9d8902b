"""Routines for the launcher's calculator, which binds, checks and sizes a call with no Python.

A routine is a list of instructions on an array of 64-bit words. An instruction is four numbers: an
operation, the word to write, and the two words to read. `.gem` files depend on the operations.
"""

from __future__ import annotations

import ctypes
import operator
from collections.abc import Callable, Iterable, Mapping
from enum import IntEnum
from functools import reduce
from typing import Any

from ge_mlir.support.errors import GeError
from ge_mlir.tensors.symbolic import Dim, Symbol, terms_of

SYMBOL = "ge_calculate"
ARGUMENT = 0
"""The word that holds the address which a routine was called with."""
OVERFLOW = -1
"""What a routine returns for a number that 64 bits cannot hold."""

Calculate = Callable[[int, int, Any], int]
"""Takes the addresses of the words and of a routine, and an object. Returns 0 or a check's code."""
NATIVE = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p, ctypes.py_object)


class Operation(IntEnum):
    ADD = 0
    MULTIPLY = 1
    DIVIDE = 2
    """Rounds down. 0 divides as 1 does."""
    MINIMUM = 3
    MAXIMUM = 4
    EQUAL = 5
    AND = 6
    LOAD = 7
    """Reads the 64 bits at the sum of the two words."""
    CHECK = 8
    """Writes nothing. Unless the two words are equal, returns the number in place of the target."""


_FUNCTIONS = {"//": Operation.DIVIDE, "min": Operation.MINIMUM, "max": Operation.MAXIMUM}


class Words:
    """The words that routines work on, with the values that they start from."""

    def __init__(self) -> None:
        self.initial = [0]
        self.code: list[int] = []
        self._constants: dict[int, int] = {}

    def reserve(self, values: Iterable[int]) -> int:
        """The first of some new words in a row."""
        start = len(self.initial)
        self.initial += values
        return start

    def constant(self, number: int) -> int:
        if number not in self._constants:
            if not -(2**63) <= number < 2**63:
                raise GeError(f"expected sizes that fit in 64 bits, found {number}")
            self._constants[number] = self.reserve([number])
        return self._constants[number]


class Routine:
    """A routine being written. Its methods take and give the numbers of words."""

    def __init__(self, words: Words) -> None:
        self._words = words
        self._code: list[int] = []
        self._known: dict[tuple[int, int, int], int] = {}
        self.constant = words.constant

    def apply(self, operation: Operation, a: int, b: int) -> int:
        if (operation, a, b) not in self._known:
            self._known[operation, a, b] = target = self._words.reserve([0])
            self._code += operation, target, a, b
        return self._known[operation, a, b]

    def store(self, target: int, a: int, b: int | None = None) -> None:
        """Write the sum of two words. Nothing may have been computed from the target before."""
        self._code += Operation.ADD, target, a, self.constant(0) if b is None else b

    def load(self, address: int, offset: int) -> int:
        return self.apply(Operation.LOAD, address, self.constant(offset))

    def check(self, a: int, b: int, code: int) -> None:
        self._code += Operation.CHECK, code, a, b

    def value(self, dim: Dim, variables: Mapping[str, int]) -> int:
        """Compute a formula, given the word of each of its variables."""
        if isinstance(dim, int):
            return self.constant(dim)
        terms = [
            self.fold(
                Operation.MULTIPLY,
                [self._symbol(symbol, variables) for symbol in monomial]
                + [self.constant(factor)] * (factor != 1 or not monomial),
            )
            for monomial, factor in terms_of(dim).items()
        ]
        return self.fold(Operation.ADD, terms)

    def fold(self, operation: Operation, words: Iterable[int]) -> int:
        return reduce(lambda a, b: self.apply(operation, a, b), words)

    def _symbol(self, symbol: Symbol, variables: Mapping[str, int]) -> int:
        if not symbol.function:
            if symbol.name not in variables:
                raise GeError(f"the program uses the size '{symbol.name}', which nothing defines")
            return variables[symbol.name]
        arguments = [self.value(argument, variables) for argument in symbol.arguments]
        if symbol.function != "broadcast":
            return self.fold(_FUNCTIONS[symbol.function], arguments)
        smallest = self.fold(Operation.MINIMUM, [*arguments, self.constant(1)])
        return self.apply(Operation.MULTIPLY, self.fold(Operation.MAXIMUM, arguments), smallest)

    def finish(self) -> int:
        """End the routine, and give its offset in bytes from the start of all the code."""
        self.check(self.constant(0), self.constant(1), 0)
        start = 8 * len(self._words.code)
        self._words.code += self._code
        return start


_IN_PYTHON: dict[int, Callable[[int, int], int]] = {
    Operation.ADD: operator.add,
    Operation.MULTIPLY: operator.mul,
    Operation.DIVIDE: lambda a, b: a // (b or 1),
    Operation.MINIMUM: min,
    Operation.MAXIMUM: max,
    Operation.EQUAL: operator.eq,
    Operation.AND: operator.and_,
    Operation.LOAD: lambda a, b: ctypes.c_int64.from_address(a + b).value,
}


def calculate_in_python(words_address: int, routine: int, argument: object) -> int:
    """The calculator, for `.gem` files of version 1, whose launcher has none."""
    words, code = (
        ctypes.cast(at, ctypes.POINTER(ctypes.c_int64)) for at in (words_address, routine)
    )
    words[ARGUMENT], at = id(argument), 0
    while True:
        (operation, target, a, b), at = code[at : at + 4], at + 4
        if operation != Operation.CHECK:
            if not -(2**63) <= (value := _IN_PYTHON[operation](words[a], words[b])) < 2**63:
                return OVERFLOW
            words[target] = value
        elif words[a] != words[b]:
            return target
