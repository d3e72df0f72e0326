"""Threads for work on host arrays.

BLAS threads wait by spinning. That starves XLA's threads between products, and on a busy machine
it makes many small products dozens of times slower. So during a fit BLAS runs on one thread, and
the same number of Python threads share out whole folds and blocks, elementwise work included. Work
is cut the same way for any number of threads, so results do not depend on it.
"""

import contextlib
import contextvars
import functools
import operator
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from jaxreg._runtime.arrays import Array, chunks, namespace
from jaxreg._runtime.blas import Blas

type Scope = Callable[[], contextlib.AbstractContextManager[Any]]

# Flops below which handing work to another thread costs more than it saves.
_WORTH_THREADS, _WORTH_BLAS_THREADS = 3e7, 3e10
# What a pass over one array entry costs, in flops of a matrix product.
PASS = 40
# Entries of an array that stays in a core's cache over several passes.
CACHED_ENTRIES = 2**16
# The rows or columns in one thread's piece of a product.
_PIECE = 1024


# Up to this many rows are multiplied one by one, since a matrix product first copies its factors.
_FEW_ROWS = 3

_BLAS = Blas()
# `n_threads` is unset in the pool's threads and under a trace, where work is never shared out.
_this_thread = threading.local()


@contextlib.contextmanager
def host_threads(scope: Scope = contextlib.nullcontext) -> Iterator[None]:
    """Take over the threads that BLAS was allowed.

    Each task in the pool runs in `scope()`, as threads do not inherit JAX's settings.
    """
    outer = {"n_threads": 1, "ended": None} | vars(_this_thread)
    ended = threading.Event()
    with _BLAS.on_one_thread() as n_threads:
        try:
            vars(_this_thread).update(n_threads=n_threads, ended=ended, scope=scope)
            yield
        finally:
            vars(_this_thread).update(outer)
            ended.set()


def stop_if_abandoned() -> None:
    """End a pool thread's task if its fit has ended. Ctrl-C reaches only the main thread."""
    if (ended := getattr(_this_thread, "ended", None)) is not None and ended.is_set():
        raise CancelledError


def blas_threads(flops: float) -> contextlib.AbstractContextManager[Any]:
    """Hand the threads back to BLAS for one large factorisation, if no other fit is running."""
    n_threads = getattr(_this_thread, "n_threads", 1)
    if flops < _WORTH_BLAS_THREADS or n_threads < 2 or _BLAS.holders > 1:
        return contextlib.nullcontext()
    return _BLAS.on_threads(n_threads)


@functools.cache
def _pool(n_threads: int, process: int) -> ThreadPoolExecutor:
    """Return a pool. Threads do not survive a fork, so each process has its own."""
    return ThreadPoolExecutor(
        n_threads, thread_name_prefix="jaxreg", initializer=_BLAS.start_worker
    )


def parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], flops: float
) -> Iterator[Result]:
    """Map in order, on several threads if the work, `flops` in all, is worth it."""
    stop_if_abandoned()
    n_threads = getattr(_this_thread, "n_threads", 1)
    if flops < _WORTH_THREADS or len(items) < 2 or n_threads < 2:
        return map(function, items)
    ended, scope, context = _this_thread.ended, _this_thread.scope, contextvars.copy_context()

    def task(item: Item) -> Result:
        _this_thread.ended = ended
        stop_if_abandoned()
        with scope():
            return context.copy().run(function, item)

    return _pool(n_threads, os.getpid()).map(task, items)


def for_each[Item](function: Callable[[Item], Any], items: Sequence[Item], flops: float) -> None:
    """Run `parallel_map` for its effects."""
    for _ in parallel_map(function, items, flops):
        pass


def stack_of(function: Callable[[int], Array], count: int, flops: float) -> Array:
    """Stack `function(0)`, `function(1)` and so on."""
    parts = list(parallel_map(function, range(count), flops))
    return namespace(*parts).stack(parts)


def sum_of[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], flops: float
) -> Result:
    """Sum `parallel_map`, whose results are new arrays or tuples of them, in place."""
    return functools.reduce(add_into, parallel_map(function, items, flops))


def add_into[Result](total: Result, more: Result) -> Result:
    return jax.tree.map(operator.iadd, total, more)


def _by_rows(left: np.ndarray, right: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    return np.vecmat(left, right[..., None, :, :], out=out)


def matmul(left: Array, right: Array) -> Array:
    """Multiply two matrices, or two equal stacks of them, on several threads."""
    stop_if_abandoned()
    if not type(left) is type(right) is np.ndarray:
        return left @ right
    flops = 2 * left.size * right.shape[-1] + PASS // 4 * right.size  # Few rows still read it all.
    product = _by_rows if left.ndim > 1 and 1 < left.shape[-2] <= _FEW_ROWS else np.matmul
    if flops < _WORTH_THREADS:
        return product(left, right)
    result = np.empty((*left.shape[:-1], right.shape[-1]), np.result_type(left, right))
    *stack, n_rows, n_columns = result.shape
    whole, longer = slice(None), max(n_rows, n_columns)
    # A stack is cut only between its matrices, which keeps symmetric products symmetric.
    uncut = result.size > n_rows * n_columns or (stack and n_rows == n_columns)
    pieces = [whole] if uncut else chunks(longer, min(_PIECE, -(-longer // 2)))

    def multiply(task: tuple[tuple[int, ...], slice]) -> None:
        at, piece = task
        rows, columns = (piece, whole) if n_rows > n_columns else (whole, piece)
        product(left[at][rows], right[at][:, columns], out=result[at][rows, columns])

    for_each(multiply, [(at, piece) for at in np.ndindex(*stack) for piece in pieces], flops)
    return result
