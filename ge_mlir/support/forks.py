"""Making a fork safe while other threads compile: the child must not wait for their locks."""

from __future__ import annotations

import _imp
import logging  # noqa: F401  (it has hooks too, which must not be added halfway through a fork)
import os
import sys
import threading
import time
from contextlib import ExitStack
from types import FrameType
from weakref import WeakSet

_MOST_SECONDS = 30
_LOCKING_MODULES = ("importlib._bootstrap", "_frozen_importlib")
_LOCKING_FUNCTIONS = ("cached_property.__get__", "Popen.__init__")
"""The child would inherit a lock of these that nobody releases, or a pipe that must be closed."""


class Lock:
    """A lock that is free in a forked child. What it guards must be sound at every step."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        _locks.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


_locks: WeakSet[Lock] = WeakSet()


def _free_locks() -> None:
    for lock in _locks:
        if lock._lock.acquire(blocking=False):  # it is free, or the forking thread's own
            lock._lock.release()
        else:
            lock._lock = threading.RLock()


def _holds_foreign_lock(frame: FrameType | None) -> bool:
    """Whether our code has called into a library's lock, which we have no means to free."""
    is_locked = False
    while frame is not None:
        module = frame.f_globals.get("__name__") or ""
        if is_locked and module.startswith("ge_mlir"):
            return True
        is_locked |= module.startswith(_LOCKING_MODULES)
        is_locked |= frame.f_code.co_qualname in _LOCKING_FUNCTIONS
        frame = frame.f_back
    return False


_held = ExitStack()
"""The locks that the forking thread holds across the fork."""


def _await_other_threads() -> None:
    """Before a fork, wait until other threads leave LLVM and the locking calls above."""
    deadline = time.monotonic() + _MOST_SECONDS
    while time.monotonic() < deadline:
        with ExitStack() as locks:
            _imp.acquire_lock()  # so that no import begins
            locks.callback(_imp.release_lock)
            if _lock_llvm(locks) and not any(map(_holds_foreign_lock, _other_threads())):
                _held.push(locks.pop_all())
                return
        time.sleep(0.001)


def _lock_llvm(locks: ExitStack) -> bool:
    """Try to take the lock that llvmlite holds around every call, and say if that worked."""
    if (library := getattr(sys.modules.get("llvmlite.binding.ffi"), "lib", None)) is None:
        return True
    if is_taken := library._lock._lock.acquire(timeout=0.1):
        locks.callback(library._lock._lock.release)
    return is_taken


def _other_threads() -> list[FrameType]:
    own = threading.get_ident()
    return [frame for thread, frame in sys._current_frames().items() if thread != own]


def _resume() -> None:
    _held.pop_all().close()


os.register_at_fork(before=_await_other_threads, after_in_parent=_resume, after_in_child=_resume)
os.register_at_fork(after_in_child=_free_locks)
