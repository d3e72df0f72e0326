"""Several devices and several processes. The fits are in `several_devices`."""

import json
import os
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.several_devices import COLUMNS, ROWS
from tests.support import only_thorough


def run(dump, n_devices, *cluster):
    """Return a process's report and its log."""
    flags = f"--xla_dump_to={dump} --xla_dump_hlo_as_text --xla_backend_optimization_level=0"
    settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": n_devices, "JAX_ENABLE_X64": "1"}
    # gRPC would send even a call to the loopback address through a proxy.
    direct = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    done = subprocess.run(
        [sys.executable, "-m", "tests.several_devices", dump, *cluster],
        cwd=Path(__file__).parents[1],
        env=direct | settings | {"XLA_FLAGS": flags},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1]), done.stderr


def assert_fitted_in_shards(report):
    for name, case in report.items():
        assert case["outcome"] < 1e-6, name
        assert case["rows"] <= ROWS // 4, name
    assert max(case["rows"] for case in report.values()) == ROWS // 4


def test_four_devices(tmp_path):
    report, log = run(tmp_path, "4")
    assert report.pop("gathering")["rows"] == ROWS
    assert report.pop("targets")["outcome"] < 1e-10
    assert report.pop("tpu")["outcome"] < 1e-3

    second = report.pop("second device")["outcome"]
    assert second["error"] < 1e-10
    assert second["devices"] == [1, 1, 0]
    assert second["largest read"] <= COLUMNS
    transfers = re.findall(r"-to-device transfer: .*?\[([\d,]*)\].*?CpuDevice\(id=(\d)", log)
    assert [
        shape for shape, _ in transfers if re.search(f"{ROWS},{COLUMNS}|{COLUMNS},{ROWS}", shape)
    ] == [f"{ROWS},{COLUMNS}"]
    assert {device for _, device in transfers} == {"1"}

    assert_fitted_in_shards(report)


@only_thorough
def test_two_processes(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    with ThreadPoolExecutor(2) as pool:
        for report, _ in pool.map(lambda rank: run(tmp_path / rank, "2", port, rank), "01"):
            refusal = report.pop("refusal")
            assert "X, column 7, row 250, contains infinity" in refusal["outcome"]
            assert refusal["rows"] <= ROWS // 4
            assert_fitted_in_shards(report)
