"""One temporary file for each process, which keeps the newest of what has been decoded."""

import collections
import math
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Hashable, Iterable
from contextlib import suppress
from contextvars import ContextVar
from typing import IO, ClassVar, NamedTuple

import numpy as np

# The least room, as judgements. The larger holds a usual scene from one pass to the next, and a
# system keeps that much in spare memory without waiting for the disk.
_LAST_PASS_BYTES, _BETWEEN_PASSES_BYTES = 64 * 2**20, 512 * 2**20

# Whether no other pass over the scene will follow. Writing over old bytes is then the quicker way.
is_last_pass = ContextVar("is_last_pass", default=False)


class _Span(NamedTuple):
    start: int
    stop: int


class Scratch:
    """Bytes under keys. Once it is full, the oldest are overwritten. Threads may share it.

    It grows to what its users `reserve`, and goes when the last of them does. It takes no more than
    half of the free disk. With less room than that it keeps less, which only costs time.
    """

    _by_process: ClassVar = weakref.WeakValueDictionary[int, "Scratch"]()

    def __init__(self) -> None:
        self._file: IO[bytes]
        self._most_bytes = 0
        with suppress(OSError):
            self._file = tempfile.TemporaryFile(prefix="fanyan-")  # noqa: SIM115
            weakref.finalize(self, _close, self._file)
            self._most_bytes = shutil.disk_usage(tempfile.gettempdir()).free // 2
        self._reserved = weakref.WeakKeyDictionary[object, int]()
        self._spans = collections.OrderedDict[Hashable, _Span]()  # oldest first
        self._end = self._size = 0  # of the newest span, and of the file
        self._lock = threading.Lock()

    @classmethod
    def shared(cls) -> "Scratch":
        """This process's own: one that was forked must not write in its parent's file."""
        return cls._by_process.get(os.getpid()) or cls._by_process.setdefault(os.getpid(), cls())

    def reserve(self, user: object, size: int) -> None:
        """Allow for `size` more bytes while `user` lives."""
        with self._lock:
            self._reserved[user] = size

    def write(self, key: Hashable, parts: Iterable[np.ndarray], size: int) -> None:
        """Keep arrays of `size` bytes in all, one after another."""
        least = _LAST_PASS_BYTES if is_last_pass.get() else _BETWEEN_PASSES_BYTES
        contents = [np.ascontiguousarray(part).data for part in parts]  # before others must wait
        with self._lock:
            self._spans.pop(key, None)
            room = min(max(sum(self._reserved.values()), least, self._size), self._most_bytes)
            if size > room:
                return
            if self._end + size > room:
                self._forget(self._end, math.inf)
                self._end = 0
            span = _Span(self._end, self._end + size)
            self._forget(*span)
            try:
                self._file.seek(span.start)
                self._file.writelines(contents)
                self._file.flush()
            except OSError:  # something else has filled the disk
                self._most_bytes = self._size
                return
            self._spans[key], self._end, self._size = span, span.stop, max(self._size, span.stop)

    def read(self, key: Hashable, parts: Iterable[tuple[int, np.ndarray]]) -> bool:
        """Fill each array from its offset in what the key holds. False if that is not kept."""
        with self._lock, suppress(KeyError, OSError):
            start = self._spans[key].start
            for offset, part in parts:
                self._file.seek(start + offset)
                self._file.readinto(part.data)  # type: ignore[attr-defined]
            return True
        return False

    def _forget(self, start: int, stop: float) -> None:
        """Drop what starts between two places. That is always the oldest."""
        while self._spans and start <= next(iter(self._spans.values())).start < stop:
            self._spans.popitem(last=False)


def _close(file: IO[bytes]) -> None:
    with suppress(OSError):  # a write that failed is tried once more
        file.close()
