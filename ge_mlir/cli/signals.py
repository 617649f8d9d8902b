"""Stopping a command at a signal, wherever it is, and leaving nothing half written."""

from __future__ import annotations

import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ge_mlir.support.files import remove_partial_files

_SIGNALS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]
_DEFAULTS = (signal.SIG_DFL, signal.default_int_handler)
_GRACE_SECONDS = 2


class Interrupted(KeyboardInterrupt):
    """Raised at a signal that ends the command. Its argument is the exit status."""


def _interrupt(number: int, _: object) -> None:
    raise Interrupted(128 + number)


@contextmanager
def interruptible() -> Iterator[None]:
    """Raise `Interrupted` at a signal that would otherwise end the process.

    Python runs no handler while native code does, and a compiled loop may never end. So a thread
    hears of the signal too, and ends the process if the block has not ended soon after.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = {n: handler for n in _SIGNALS if (handler := signal.getsignal(n)) in _DEFAULTS}
    has_ended = threading.Event()
    heard, told = socket.socketpair()
    told.setblocking(False)

    def watch() -> None:
        with heard:
            while numbers := heard.recv(1):
                if numbers[0] in before and not has_ended.wait(_GRACE_SECONDS):
                    remove_partial_files()
                    os._exit(128 + numbers[0])

    threading.Thread(target=watch, daemon=True).start()
    listener = signal.set_wakeup_fd(told.fileno())
    for number in before:
        signal.signal(number, _interrupt)
    try:
        yield
    finally:
        has_ended.set()
        for number, handler in before.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(listener)
        told.close()
