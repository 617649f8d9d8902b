"""xDSL's lexer, made safe for strings that never end, and plainer words for its errors."""

from __future__ import annotations

import re
import unicodedata

from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Span
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRToken

_NAME_START = re.compile(r"[%@#!^]?(?=[^\0-\x7f])|[%#!^](?![\w$.-])")


class Lexer(MLIRLexer):
    # xDSL's pattern backtracks exponentially in a string that has no end.
    _unescaped_characters_regex = re.compile(r'"(?:[^"\\\n\v\f]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"')

    def _lex_string_literal(self, start_pos: int) -> MLIRToken:
        try:
            return super()._lex_string_literal(start_pos)
        except ParseError:
            message = r"expected a string that ends on its line, with each backslash written as \\"
            raise ParseError(Span(start_pos, self.pos, self.input), message) from None


def reworded(message: str, text: str, position: int) -> tuple[str, int]:
    """The message and position of a syntax error, given what the text holds there."""
    if start := _NAME_START.match(text, position):
        position, found = start.end(), text[start.end() : start.end() + 1]
        if found.isascii():
            message = f"expected a name after '{start[0]}'"
        elif found.isalnum():
            message = f"""expected ASCII, found '{found}'; quote it, as in ge.name = "{found}\""""
        else:
            message = f"expected ASCII, found U+{ord(found):04X} {unicodedata.name(found, '')}"
    message = " ".join(message.split()).rstrip("!.") or "cannot read a value of this type"
    if message[:1].isupper() and message[1:2].islower():
        message = message[0].lower() + message[1:]
    if position >= (end := len(text.rstrip())) > 0:
        return f"{message}; the file ends here", end
    return message, position
