"""Decide which X is read in blocks instead of being copied."""

from typing import Any

import jax
import numpy as np

from jaxreg._inputs.convert import is_single
from jaxreg._runtime.arrays import Array
from jaxreg._runtime.devices import device_of, settings_for
from jaxreg._runtime.streamed import Streamed, is_mapped

# Up to this many entries, 64 MiB in float64, a copy is small and saves a conversion in each pass.
_SMALL_ENTRIES = 2**23
# A fit on an accelerator holds up to about this many arrays the size of X in float64.
_COPIES = 4


def as_streamed(values: Array, as_single: bool) -> Streamed | None:
    """Wrap a large host matrix that is a file, needs converting, or exceeds the accelerator."""
    if not isinstance(values, np.ndarray) or values.size <= _SMALL_ENTRIES:
        return None
    single = is_single(values.dtype)
    if not single and values.dtype.kind not in "biuf":
        return None
    device = _device_for_blocks(values)
    dtype = np.float32 if single or (as_single and device is None) else np.float64
    if device is None and values.dtype == dtype and not is_mapped(values):
        return None
    return Streamed(values, dtype, device)


def _device_for_blocks(values: np.ndarray) -> Any:
    """Return the device that multiplies the blocks, if the accelerator cannot hold them all."""
    settings, device = settings_for(), device_of()
    if settings.host_arrays:
        return None
    memory = (device.memory_stats() or {}).get("bytes_limit", _COPIES * settings.chunk_bytes)
    if _COPIES * values.size * np.dtype(settings.precise_dtype).itemsize <= memory:
        return None
    # A fit on host arrays trusts its products to float64.
    return device if settings.precise_dtype == np.float64 else jax.local_devices(backend="cpu")[0]
