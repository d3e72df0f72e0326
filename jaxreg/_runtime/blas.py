"""Holding BLAS to one thread, whether its limit is that of the process or of each thread."""

import contextlib
import ctypes
import functools
import os
import sys
import threading
from collections.abc import Iterator
from typing import Any

_ACCELERATE = "/System/Library/Frameworks/Accelerate.framework/Accelerate"


class _Unlisted:
    """A BLAS that threadpoolctl does not know. From macOS 15, a thread can switch Accelerate's."""

    def __init__(self) -> None:
        library = ctypes.CDLL(_ACCELERATE) if sys.platform == "darwin" else None
        self.is_single = getattr(library, "BLASGetThreading", lambda: False)
        self.set_single = getattr(library, "BLASSetThreading", lambda _: None)

    @property
    def num_threads(self) -> int:
        # joblib sets these in its workers, which must not each take all cores.
        given = (os.environ.get(name, "") for name in ("VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS"))
        limits = [int(limit) for limit in given if limit.isdigit() and int(limit)]
        return 1 if self.is_single() else min([os.process_cpu_count() or 1, *limits])

    def set_num_threads(self, count: int) -> None:
        self.set_single(int(count == 1))


def _is_per_thread(library: Any) -> bool:
    if library.internal_api == "openblas" and library.threading_layer != "openmp":
        return False  # The usual case is spared threadpoolctl's experiment.
    return library.info(debugging_info=True)["thread_limit_scope"] == "current_thread"


@contextlib.contextmanager
def _limited(libraries: list[Any], count: int) -> Iterator[list[int]]:
    """Set the limits of this thread, and yield what they were."""
    counts = [library.num_threads for library in libraries]
    try:
        for library in libraries:
            library.set_num_threads(count)
        yield counts
    finally:
        for library, before in zip(libraries, counts, strict=True):
            library.set_num_threads(before)


class Blas:
    """The loaded libraries. A limit on the process is held for as long as any thread is fitting."""

    def __init__(self) -> None:
        self.lock, self.holders = threading.Lock(), 0

    @functools.cached_property
    def libraries(self) -> tuple[Any, list[Any]]:
        """A controller of those whose limit is the process's, and a list of the others."""
        import scipy.linalg  # noqa: F401  It brings a second BLAS, which must be found too.
        from threadpoolctl import ThreadpoolController

        found = ThreadpoolController().select(user_api="blas")
        own = [library for library in found.lib_controllers if _is_per_thread(library)]
        shared = [library.filepath for library in found.lib_controllers if library not in own]
        return found.select(filepath=shared), own if found.lib_controllers else [_Unlisted()]

    @contextlib.contextmanager
    def on_one_thread(self) -> Iterator[int]:
        """Yield the number of threads that BLAS was allowed."""
        with self.lock:
            shared, own = self.libraries
            if not self.holders:
                counts = [library.num_threads for library in shared.lib_controllers]
                self.n_threads = min(counts, default=sys.maxsize)
                self.limit = shared.limit(limits=1)
                self._let_go()
            self.holders += 1
        try:
            with _limited(own, 1) as counts:
                yield min([self.n_threads, *counts])
        finally:
            with self.lock:
                self.holders -= 1
                if not self.holders:
                    self.limit.restore_original_limits()
                    self._let_go()

    def _let_go(self) -> None:
        """Let other threads set limits. threadpoolctl ignores them until a `with` block ends."""
        with self.libraries[0].limit(limits=None):
            pass

    @contextlib.contextmanager
    def on_threads(self, count: int) -> Iterator[None]:
        shared, own = self.libraries
        with shared.limit(limits=count), _limited(own, count):
            yield

    def start_worker(self) -> None:
        """Limit a new thread for good. It does not inherit the limits of the one that made it."""
        for library in self.libraries[1]:
            library.set_num_threads(1)
