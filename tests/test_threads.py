"""A fit borrows the threads of BLAS, and must give them back."""

import subprocess
import sys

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
