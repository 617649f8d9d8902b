"""Writing LLVM IR with Python's operators. Every value is a 64-bit word, addresses included."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partialmethod
from itertools import count
from typing import TypeAlias

Operand: TypeAlias = "Word | int | str | bytes"
"""Text and bytes stand for the address of a constant that holds them."""

_GIVE_WORDS = ("fopen", "ge_lead", "ge_calculate")
"""The outside functions that return 64 bits. The others return an `int`, or nothing of use."""
_FIXED_ARGUMENTS = {"snprintf": 3, "fscanf": 2}


@dataclass(frozen=True, eq=False)
class Word:
    """A value. As an address, `word[n]` is the nth word from there. A comparison gives 0 or 1."""

    code: Assembler
    text: str

    def _apply(self, instruction: str, other: Operand) -> Word:
        return self.code.value(f"{instruction} i64 {self.text}, {self.code.text(other)}")

    def _compare(self, relation: str, other: Operand) -> Word:
        return self.code.value(f"zext i1 {self._apply(f'icmp {relation}', other).text} to i64")

    __add__, __sub__ = partialmethod(_apply, "add"), partialmethod(_apply, "sub")
    __mul__, __floordiv__ = partialmethod(_apply, "mul"), partialmethod(_apply, "sdiv")
    __and__, __or__ = partialmethod(_apply, "and"), partialmethod(_apply, "or")
    __rshift__ = partialmethod(_apply, "lshr")
    __lt__, __le__ = partialmethod(_compare, "slt"), partialmethod(_compare, "sle")
    __gt__, __ge__ = partialmethod(_compare, "sgt"), partialmethod(_compare, "sge")
    eq, ne = partialmethod(_compare, "eq"), partialmethod(_compare, "ne")

    def at(self, index: Word | int) -> Word:
        """The address of `self[index]`."""
        return self + index * 8

    @property
    def pointer(self) -> str:
        return self.code.value(f"inttoptr i64 {self.text} to ptr").text

    def __getitem__(self, index: Word | int) -> Word:
        return self.code.value(f"load i64, ptr {self.at(index).pointer}, align 8")

    def __setitem__(self, index: Word | int, value: Operand) -> None:
        self.code.line(f"store i64 {self.code.text(value)}, ptr {self.at(index).pointer}, align 8")

    def publish(self, index: int, value: Operand) -> None:
        """Store a word that other threads are reading."""
        place = self.at(index).pointer
        self.code.line(f"store atomic i64 {self.code.text(value)}, ptr {place} seq_cst, align 8")

    @property
    def as_int(self) -> Word:
        """The value of a C `int`, whose upper bits are arbitrary."""
        return self.code.value(
            f"sext i32 {self.code.value(f'trunc i64 {self.text} to i32').text} to i64"
        )

    def choose(self, then: Operand, otherwise: Operand) -> Word:
        code, holds = self.code, self._apply("icmp ne", 0).text
        return code.value(f"select i1 {holds}, i64 {code.text(then)}, i64 {code.text(otherwise)}")

    def at_most(self, other: Operand) -> Word:
        return (self < other).choose(self, other)

    def at_least(self, other: Operand) -> Word:
        return (self > other).choose(self, other)


class Assembler:
    """One LLVM module."""

    def __init__(self) -> None:
        self._items: list[str] = []
        self._body: list[str] = []
        self._numbers = count()
        self._constants: dict[bytes, Word] = {}
        self._outside: dict[str, str] = {}
        self._own: set[str] = set()

    def __str__(self) -> str:
        return "\n".join([*self._outside.values(), *self._items])

    def text(self, operand: Operand) -> str:
        if isinstance(operand, str | bytes):
            operand = self.data(
                operand if isinstance(operand, bytes) else operand.encode(errors="replace")
            )
        return operand.text if isinstance(operand, Word) else str(int(operand))

    def line(self, text: str) -> None:
        self._body.append(text)

    def value(self, instruction: str) -> Word:
        self.line(f"{(name := f'%v{next(self._numbers)}')} = {instruction}")
        return Word(self, name)

    # Data

    def address(self, symbol: str, offset: int = 0) -> Word:
        """That of a function or of data, which may be in another object of the library."""
        if symbol not in self._own:
            self._outside.setdefault(symbol, f'@"{symbol}" = external hidden constant i8')
        place = f'getelementptr (i8, ptr @"{symbol}", i64 {offset})'
        return Word(self, f"ptrtoint (ptr {place} to i64)")

    def _define(self, definition: str) -> Word:
        self._own.add(name := f"data{next(self._numbers)}")
        self._items.append(f"@{name} = private {definition}")
        return self.address(name)

    def data(self, content: bytes, *, is_code: bool = False) -> Word:
        """Constant bytes, and a 0 after them."""
        if content not in self._constants:
            escaped = "".join(f"\\{byte:02x}" for byte in content)
            section = ', section ".text"' * is_code
            definition = f'constant [{len(content) + 1} x i8] c"{escaped}\\00"{section}, align 8'
            self._constants[content] = self._define(definition)
        return self._constants[content]

    def table(self, words: Iterable[Operand], *, is_writable: bool = False) -> Word:
        texts = [f"i64 {self.text(word)}" for word in words]
        kind = "global" if is_writable else "constant"
        return self._define(f"{kind} [{len(texts)} x i64] [{', '.join(texts)}], align 8")

    def local(self, *initial: Operand) -> Word:
        """The address of new words on the stack, which now have these values."""
        name = f"%v{next(self._numbers)}"
        self._body.insert(0, f"{name} = alloca i64, i64 {len(initial)}")
        address = self.value(f"ptrtoint ptr {name} to i64")
        for index, value in enumerate(initial):
            address[index] = value
        return address

    # Functions

    def function(
        self,
        name: str,
        build: Callable[..., Operand | None],
        arity: int,
        *,
        is_exported: bool = False,
    ) -> None:
        """Define a function by what `build` does with its arguments, and gives."""
        self._own.add(name)
        outer, self._body = self._body, []
        arguments = [Word(self, f"%a{number}") for number in range(arity)]
        result = build(*arguments)
        self.line(f"ret i64 {self.text(0 if result is None else result)}")
        listed = ", ".join(f"i64 {argument.text}" for argument in arguments)
        linkage = "" if is_exported else "internal"
        self._items += [f'define {linkage} i64 @"{name}"({listed}) nounwind {{', *self._body, "}"]
        self._body = outer

    def call(self, callee: str | Word, *arguments: Operand) -> Word:
        listed = ", ".join(f"i64 {self.text(argument)}" for argument in arguments)
        if isinstance(callee, Word):
            return self.value(f"call i64 {callee.pointer}({listed})")
        fixed = _FIXED_ARGUMENTS.get(callee)
        types = ", ".join(["i64"] * (fixed or len(arguments)) + ["..."] * bool(fixed))
        if callee not in self._own:
            self._outside[callee] = f"declare i64 @{callee}({types})"
        result = self.value(f'call i64 ({types}) @"{callee}"({listed})')
        return result if callee in self._own or callee in _GIVE_WORDS else result.as_int

    # Control

    def _label(self) -> str:
        return f"b{next(self._numbers)}"

    @contextmanager
    def when(self, condition: Word) -> Iterator[None]:
        then, after = self._label(), self._label()
        holds = self.value(f"icmp ne i64 {condition.text}, 0").text
        self.line(f"br i1 {holds}, label %{then}, label %{after}\n{then}:")
        yield
        self.line(f"br label %{after}\n{after}:")

    def leave(self, result: Operand = 0) -> None:
        self.line(f"ret i64 {self.text(result)}\n{self._label()}:")

    def leave_if(self, condition: Word, result: Operand | None = None) -> None:
        """Return `result`, or by default the condition, unless that is 0."""
        with self.when(condition):
            self.leave(condition if result is None else result)

    @contextmanager
    def repeating(self, goes_on: Callable[[], Word]) -> Iterator[None]:
        top = self._label()
        self.line(f"br label %{top}\n{top}:")
        with self.when(goes_on()):
            yield
            self.line(f"br label %{top}\n{self._label()}:")

    def loop(self, stop: Word | int, start: int = 0) -> Iterator[Word]:
        """`for n in code.loop(stop)` builds a loop."""
        counter = self.local(start)
        with self.repeating(lambda: counter[0] < stop):
            yield counter[0]
            counter[0] += 1
