"""Start a worker, talk to it, and hold it to its limits. Memory is read from Linux's /proc."""

import json
import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any, Self

# The first two pin BLAS to a kernel that may slow the peers; the third would hide compilation.
UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "JAX_COMPILATION_CACHE_DIR")
# Shorter catches a runaway allocation sooner, but takes time from the fit that is being timed.
POLL_SECONDS = 0.1
ROOT = Path(__file__).parent.parent


class OverTime(Exception):
    """The worker did not answer in time."""


class OverMemory(Exception):
    """The worker passed its memory limit."""


class Crashed(Exception):
    """The worker ended without answering."""


class Process:
    """A running worker. Leaving the `with` block ends it and everything that it started."""

    def __init__(self, command: list[str], memory_limit: float, deadline: float) -> None:
        self._memory_limit, self._deadline = memory_limit, deadline
        self._replies: SimpleQueue[dict[str, Any] | str] = SimpleQueue()
        self._child = subprocess.Popen(
            command,
            cwd=ROOT,
            env={name: value for name, value in os.environ.items() if name not in UNSET},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            process_group=0,
        )
        self._proc = Path("/proc", str(self._child.pid))
        Thread(target=self._listen, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # SIGTERM lets joblib's tracker outlive its pool and remove the pool's shared memory.
        with suppress(ProcessLookupError):
            os.killpg(self._child.pid, signal.SIGTERM)
        self._child.wait()
        with suppress(BrokenPipeError):
            self._child.stdin.close()

    def ask(self, request: str | int, time_limit: float) -> dict[str, Any]:
        with suppress(BrokenPipeError):  # `receive` says why the worker has gone
            print(request, file=self._child.stdin, flush=True)
        return self.receive(time_limit)

    def receive(self, time_limit: float) -> dict[str, Any]:
        end = min(time.monotonic() + time_limit, self._deadline)
        while time.monotonic() < end:
            with suppress(Empty):
                reply = self._replies.get(timeout=POLL_SECONDS)
                if isinstance(reply, str):
                    raise Crashed(reply)
                return reply
            if self._memory_with_children() > self._memory_limit:
                raise OverMemory
        raise OverTime

    def reset_peak_memory(self) -> None:
        with suppress(OSError):
            (self._proc / "clear_refs").write_text("5")

    def peak_memory(self) -> int:
        """Return the most bytes resident since the last reset, or 0 where that is unknown."""
        return _bytes(self._proc, "VmHWM")

    def _memory_with_children(self) -> int:
        pids = [self._proc.name]
        with suppress(OSError):
            pids += (self._proc / "task" / self._proc.name / "children").read_text().split()
        return sum(_bytes(Path("/proc", pid), "VmRSS") for pid in pids)

    def _listen(self) -> None:
        """Queue the replies, and at the end whatever else was printed."""
        other = []
        with self._child.stdout as lines:
            for line in lines:
                _, is_reply, fields = line.partition("reply {")
                if is_reply:
                    self._replies.put(json.loads("{" + fields))
                else:
                    other.append(line)
        self._replies.put("".join(other[-40:]).strip() or "ended without a message")


def _bytes(proc: Path, field: str) -> int:
    with suppress(OSError):
        for line in (proc / "status").read_text().splitlines():
            if line.startswith(field):
                return 1024 * int(line.split()[1])
    return 0
