"""Refusing, before anything is allocated, a problem that cannot fit in memory."""

import os
from collections.abc import Iterator
from pathlib import Path

from jaxreg._design.data import Data
from jaxreg._runtime.arrays import is_traced, on_host
from jaxreg._runtime.devices import device_of

# Smaller problems are not worth the fraction of a millisecond that it takes to ask.
_WORTH_ASKING = 2**26

ADVICE = "Use fewer features, rows or targets, or pass X as a sparse matrix if it is mostly zeros."


def require_memory(needed: int, data: Data, advice: str) -> None:
    """Raise unless `needed` more bytes are free on each device that holds the data."""
    if needed < _WORTH_ASKING or is_traced(data.y, data.weight, data.design.X):
        return
    room = _host_room() if on_host(data.weight) else _device_room(data)
    _require(needed, room, data.design.shape, advice)


def require_host_memory(needed: int, shape: tuple[int, int]) -> None:
    if needed >= _WORTH_ASKING:
        _require(needed, _host_room(), shape, ADVICE)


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


def is_affordable(needed: int) -> bool:
    """Tell whether a copy that only saves time would leave half of the host's free memory."""
    return needed < _WORTH_ASKING or all(2 * needed <= free for free, _ in _host_room())


def _device_room(data: Data) -> Iterator[tuple[int, str]]:
    device = device_of(data.weight)
    if device.platform == "cpu":
        # CPU devices all draw on the host's memory.
        count = len(data.design.X.sharding.addressable_devices)
        yield from ((free // count, limit) for free, limit in _host_room())
    elif "bytes_limit" in (stats := device.memory_stats() or {}):
        yield stats["bytes_limit"] - stats.get("bytes_in_use", 0), f"on {device}"


def _host_room() -> Iterator[tuple[int, str]]:
    """Yield the bytes left under each limit that this system tells of."""
    if os.name != "posix":
        return
    import resource

    machine = _numbers(Path("/proc/meminfo"))
    swap = 1024 * machine.get("SwapFree:", 0)
    if "MemAvailable:" in machine:
        yield 1024 * machine["MemAvailable:"] + swap, "on this machine"
    else:
        yield os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), "on this machine"
    if (cap := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        used = 1024 * _numbers(Path("/proc/self/status")).get("VmSize:", 0)
        yield cap - used, "under the limit on address space (ulimit -v)"
    for free in _cgroup_room():
        yield free + swap, "under the container's memory limit"


def _cgroup_room(
    root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")
) -> Iterator[int]:
    """Yield what this process's control group, and each one above it, has left."""
    for line in _read(membership).splitlines():
        _, controllers, name = line.split(":", 2)
        if controllers not in ("", "memory"):
            continue
        group = Path(name.lstrip("/"))
        for folder in (root / controllers / part for part in (group, *group.parents)):
            cap = _read(folder / "memory.max") or _read(folder / "memory.limit_in_bytes")
            if cap.isdigit():
                # Cached files also count towards the limit, but are given up on demand.
                used = _numbers(folder / "memory.stat")
                yield int(cap) - used.get("anon", used.get("total_rss", 0))


def _read(file: Path) -> str:
    try:
        return file.read_text(errors="replace").strip()
    except OSError:
        return ""


def _numbers(file: Path) -> dict[str, int]:
    """Read the lines that give a name and then a number."""
    lines = (line.split() for line in _read(file).splitlines())
    return {words[0]: int(words[1]) for words in lines if words[1:] and words[1].isdigit()}
