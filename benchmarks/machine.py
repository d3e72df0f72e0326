"""Describe the hardware and software of a run."""

import os
import platform
import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

_PRINT_DEVICES = (
    "import jax; d = jax.devices(); print(d[0].platform, len(d), 'x', d[0].device_kind)"
)


@cache
def describe() -> dict[str, Any]:
    # In another process, or this one would hold the accelerator that the workers need.
    command = [sys.executable, "-c", _PRINT_DEVICES]
    devices = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=60)
    kind, device = devices.stdout.strip().split(maxsplit=1)
    return {
        "cpu": _cpu(),
        "cores": os.cpu_count(),
        "memory_bytes": memory_bytes(),
        "device": device,
        "has_accelerator": kind != "cpu",
        "system": f"{platform.system()} {platform.machine()}",
        "versions": {"python": platform.python_version()}
        | {package: version(package) for package in ("jax", "jaxlib", "numpy", "scipy")},
    }


def memory_bytes() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def _cpu() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor()
