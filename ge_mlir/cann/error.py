"""`ge.error`: the exception of GE's drivers."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ge_mlir.cann.errors import GraphError, PassFailure
from ge_mlir.support import errors

__all__ = ["GeError"]


class GeError(GraphError):
    """A driver failed. `api_name` says which call, and `context` on what."""

    def __init__(
        self,
        message: str,
        error_message: str | None = None,
        api_name: str | None = None,
        context: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(message)
        self.args = (message,)
        self.error_message, self.api_name, self.context = error_message, api_name, context or {}


class _FailedPass(GeError, PassFailure):
    pass


@contextmanager
def driver_call(api_name: str, **context: Any) -> Iterator[None]:
    """Raise every failure in the block as GE's drivers do."""
    try:
        yield
    except errors.GeError as error:
        cls = _FailedPass if isinstance(error, PassFailure) else GeError
        failure = cls(error.message, str(error), api_name, context)
        failure.location = error.location
        raise failure from error.__cause__
