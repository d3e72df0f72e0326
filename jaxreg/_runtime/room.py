"""How much of the host's memory is free."""

import os
from collections.abc import Iterator
from pathlib import Path

# Smaller problems are not worth the fraction of a millisecond that it takes to ask.
WORTH_ASKING = 2**26


def is_affordable(needed: int) -> bool:
    """Tell whether a copy that only saves time would leave half of the host's free memory."""
    return needed < WORTH_ASKING or all(2 * needed <= free for free, _ in host_room())


def host_room() -> Iterator[tuple[int, str]]:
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
