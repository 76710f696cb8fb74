"""The lifetimes of the library's objects, kept safe from threads, signals, fork and exit."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from ctypes import c_void_p

from hpcload._errors import Error
from hpcload._native import Options, lib

# Another thread holds a handle for longer only if the device is stuck.
_CLOSE_WAIT_SECONDS = 3


_this_thread = threading.local()


@contextmanager
def library_thread() -> Iterator[None]:
    """Marks Python code that the library has called, in which garbage may be collected too.

    Ctrl-C or a handler's exit cannot pass through the library, so it waits for the end of `use`.
    """
    _this_thread.is_lent = True
    try:
        yield
    except (KeyboardInterrupt, SystemExit) as interruption:
        _this_thread.interruption = interruption
    finally:
        _this_thread.is_lent = False


def _raise_interruption() -> None:
    if interruption := vars(_this_thread).pop("interruption", None):
        raise interruption from None


class Handle:
    """An open `struct hpcload`, closed on request, when it is collected, or at exit."""

    def __init__(self, options: Options) -> None:
        self._lock = threading.RLock()  # guards the pointer, and every call on it
        self._pid = os.getpid()
        self._pointer = c_void_p()
        self._closed = self._in_use = False
        lib.hpcload_open(options, self._pointer)
        # The library borrows the arrays that the fields point to.
        self._free = weakref.finalize(self, _close, self._pointer, self._lock, self._pid, options)

    def close(self) -> None:
        """A signal handler may call this in the midst of `use`, whose end then does the rest."""
        self._closed = True
        with _closing(self._lock, self._pid) as possible:
            if possible and not self._in_use:
                self._free()

    @contextmanager
    def use(self) -> Iterator[c_void_p]:
        if os.getpid() != self._pid:
            raise Error("a loader does not survive fork: create it in the process that uses it")
        with self._lock:
            nested = self._in_use
            try:
                self._in_use = True
                if self._closed or not self._free.alive:
                    raise ValueError("the loader is closed")
                yield self._pointer
            finally:
                self._in_use = nested
                if self._closed:
                    self.close()
                _raise_interruption()

    @contextmanager
    def use_even_forked(self) -> Iterator[c_void_p]:
        """For the calls that work in a child, which never frees the loader and so needs no lock."""
        if os.getpid() == self._pid:
            with self.use() as pointer:
                yield pointer
        elif self._closed:
            raise ValueError("the loader is closed")
        else:
            try:
                yield self._pointer
            finally:
                _raise_interruption()


@contextmanager
def _closing(lock: threading.RLock, pid: int) -> Iterator[bool]:
    """Holds the lock, unless this is a forked child or a call in progress does not end."""
    held = os.getpid() == pid and lock.acquire(timeout=_CLOSE_WAIT_SECONDS)
    try:
        yield held
    finally:
        if held:
            lock.release()


def _close(pointer: c_void_p, lock: threading.RLock, pid: int, options: Options) -> None:
    if getattr(_this_thread, "is_lent", False):
        # Closing waits for the workers, and this may be one of them.
        threading.Thread(
            target=_close, args=(pointer, lock, pid, options), name="hpcload-close"
        ).start()
        return
    with _closing(lock, pid) as possible:
        if possible:
            lib.hpcload_close(pointer)


def open_handle(options: Options) -> Handle:
    """Listing a large data set can take minutes, so another thread does it and Ctrl-C works."""
    opened: Future[Handle] = Future()

    def work() -> None:
        try:
            opened.set_result(Handle(options))
        except Exception as error:
            opened.set_exception(error)

    thread = threading.Thread(target=work, name="hpcload-open", daemon=True)
    thread.start()
    thread.join()
    return opened.result()


class Memory:
    """The host memory of one batch, which goes back to the loader after its last array."""

    def __init__(self) -> None:
        self.pointer = c_void_p()
        # Bound now, because modules may be gone by the time this is collected.
        self._free, self._getpid, self._pid = lib.hpcload_memory_free, os.getpid, os.getpid()

    # Not weakref.finalize, which would run at exit while arrays are still in use.
    def __del__(self) -> None:
        if self.pointer and self._getpid() == self._pid:
            self._free(self.pointer)
