"""Trying a program on a CPU before it runs on an accelerator."""

import contextlib
from collections.abc import Iterator
from typing import Literal

import jax

from jaxreg._runtime.devices import imitated_platform

__all__ = ["as_device"]


@contextlib.contextmanager
def as_device(platform: Literal["gpu", "tpu"]) -> Iterator[None]:
    """Fit on CPU devices, by the route and with the settings of an accelerator.

    Inside ``with as_device("gpu"):`` every dense fit compiles the programs, keeps the precision and
    makes the refusals that it would on that hardware. Its speed and its free memory are still the
    CPU's. The scope belongs to the thread that enters it, and holds for `jit` too.

    Parameters
    ----------
    platform : {"gpu", "tpu"}

    Returns
    -------
    context manager

    Examples
    --------
    >>> import numpy as np
    >>> from jaxreg import Ridge
    >>> from jaxreg.testing import as_device
    >>> with as_device("tpu"):
    ...     Ridge().fit(np.eye(3), np.arange(3))
    Traceback (most recent call last):
    ValueError: X is float64, which a TPU does not have. ...
    """
    if platform not in ("gpu", "tpu"):
        raise ValueError(f"platform must be 'gpu' or 'tpu'; got {platform!r}.")
    with imitated_platform(platform), jax.default_device("cpu"):
        yield
