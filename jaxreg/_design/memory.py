"""Refusing, before anything is allocated, a problem that cannot fit in memory."""

from collections.abc import Iterator

import jax

from jaxreg._design.data import Data
from jaxreg._runtime.arrays import is_traced, on_host
from jaxreg._runtime.devices import device_of
from jaxreg._runtime.room import WORTH_ASKING, host_room

ADVICE = "Use fewer features, rows or targets, or pass X as a sparse matrix if it is mostly zeros."


def require_memory(needed: int, data: Data, advice: str) -> None:
    """Raise unless `needed` more bytes are free on each device that holds the data."""
    if needed < WORTH_ASKING or is_traced(data.y, data.weight, data.design.X):
        return
    room = host_room() if on_host(data.weight) else _device_room(data)
    _require(needed, room, data.design.shape, advice)


def require_host_memory(needed: int, shape: tuple[int, int], advice: str = ADVICE) -> None:
    if needed >= WORTH_ASKING:
        _require(needed, host_room(), shape, advice)


def _require(
    needed: int, room: Iterator[tuple[int, str]], shape: tuple[int, int], advice: str
) -> None:
    free, limit = min(room, default=(needed, ""))
    if needed > free:
        raise MemoryError(
            f"Fitting {shape[0]} rows by {shape[1]} features needs at least "
            f"{needed / 2**30:,.2f} GiB more memory, but {max(free, 0) / 2**30:,.2f} GiB is free "
            f"{limit}. {advice}"
        )


def _device_room(data: Data) -> Iterator[tuple[int, str]]:
    device = device_of(data.weight)
    if device.platform == "cpu":
        # CPU devices all draw on the host's memory.
        count = len(jax.tree.leaves(data.design.X)[0].sharding.addressable_devices)
        yield from ((free // count, limit) for free, limit in host_room())
    elif "bytes_limit" in (stats := device.memory_stats() or {}):
        yield stats["bytes_limit"] - stats.get("bytes_in_use", 0), f"on {device}"
