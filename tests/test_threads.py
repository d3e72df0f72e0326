"""A fit borrows the threads of BLAS, and must give them back."""

import subprocess
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import threadpoolctl

from jaxreg._runtime import blas, parallel

# In a process of its own, since the tests hold a limit on BLAS throughout.
OVERLAPPING_FITS = """
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import scipy.linalg
from threadpoolctl import threadpool_info, threadpool_limits

from jaxreg import RidgeCV

X = np.random.default_rng(0).normal(size=(20, 3))
first_in, second_in, first_out = Event(), Event(), Event()

def fit(entered, leave):
    def score(*_):
        entered.set()
        return float(leave.wait(60))
    RidgeCV([1.0], cv=2, scoring=score).fit(X, X[:, 0])

def threads():
    return [library["num_threads"] for library in threadpool_info()]

before = threads()
with ThreadPoolExecutor(2) as pool:
    first = pool.submit(fit, first_in, second_in)
    first_in.wait(60)
    second = pool.submit(fit, second_in, first_out)
    first.result()
    first_out.set()
    second.result()
assert threads() == before
with threadpool_limits(2):
    assert set(threads()) == {2}
"""


def test_overlapping_fits_leave_blas_as_it_was():
    subprocess.run([sys.executable, "-c", OVERLAPPING_FITS], check=True)


class PerThread(threadpoolctl.MKLController):
    """A library of three threads whose limit each thread sets for itself, as MKL's."""

    def __init__(self):
        self.filepath = self.prefix = "fake"
        self.own = threading.local()

    def get_num_threads(self):
        return getattr(self.own, "count", 3)

    def set_num_threads(self, count):
        self.own.count = count


@pytest.fixture(params=["mkl", "openmp", "accelerate"])
def threads_of_blas(request, monkeypatch):
    """Put a fake in the place of BLAS, and return a reader of this thread's limit."""
    library = PerThread()
    if request.param == "openmp":
        library.internal_api, library.threading_layer = "openblas", "openmp"
    if request.param == "accelerate":
        framework = SimpleNamespace(
            BLASGetThreading=lambda: int(library.num_threads == 1),
            BLASSetThreading=lambda single: library.set_num_threads(1 if single else 3),
        )
        monkeypatch.setattr(blas, "sys", SimpleNamespace(platform="darwin", maxsize=sys.maxsize))
        monkeypatch.setattr(blas, "ctypes", SimpleNamespace(CDLL=lambda _: framework))
        monkeypatch.setattr(blas, "os", SimpleNamespace(environ={}, process_cpu_count=lambda: 3))

    def load(self):
        self.lib_controllers = [library] * (request.param != "accelerate")

    monkeypatch.setattr(threadpoolctl.ThreadpoolController, "_load_libraries", load)
    monkeypatch.setattr(parallel, "_BLAS", blas.Blas())
    monkeypatch.setattr(parallel, "_pool", parallel._pool.__wrapped__)
    return library.get_num_threads


def test_each_core_is_used_once(threads_of_blas):
    together = threading.Barrier(3, timeout=20)

    def task(_):
        together.wait()
        return threads_of_blas()

    with parallel.host_threads():
        assert threads_of_blas() == 1
        assert list(parallel.parallel_map(task, range(6), np.inf)) == [1] * 6
        with parallel.blas_threads(np.inf):
            assert threads_of_blas() == 3
        assert threads_of_blas() == 1
    assert threads_of_blas() == 3


def test_a_second_fit_limits_its_own_thread(threads_of_blas):
    seen = []

    def fit():
        with parallel.host_threads():
            seen.append(threads_of_blas())
        seen.append(threads_of_blas())

    with parallel.host_threads():
        (second := threading.Thread(target=fit)).start()
        second.join()
    assert seen == [1, 3]
