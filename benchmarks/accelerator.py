"""Count what a fit asks of a GPU, on a CPU: `python -m benchmarks.accelerator`.

With `--h100`, which needs `jax[cuda13]` but no GPU, each stage is also compiled for that card.
A wait is a stage or a round of a solver that the GPU runs. Nothing here is a time on a GPU.
"""

import argparse
import re
from collections.abc import Callable
from typing import Any
from unittest import mock

import jax
import numpy as np
from jax.experimental import topologies

import jaxreg
from jaxreg._runtime import resident
from jaxreg._runtime.arrays import on_host
from jaxreg._solvers import launch
from jaxreg.testing import as_device

_ALPHAS = np.geomspace(1e2, 1, 50)
FITS = {
    "lasso-tall": (jaxreg.LassoCV(), (100_000, 200)),
    "lasso-one-fit": (jaxreg.Lasso(0.1), (100_000, 200)),
    "lasso-wide": (jaxreg.LassoCV(eps=0.01), (500, 10_000)),
    "enet-square": (jaxreg.ElasticNetCV(), (5000, 1000)),
    "lasso-500-targets": (jaxreg.LassoCV(alphas=20), (2000, 200, 500)),
    "ridge-tall": (jaxreg.RidgeCV(np.geomspace(1e-2, 1e5, 100), cv=5), (100_000, 200)),
    "logistic-tall": (jaxreg.LogisticRegressionCV(alphas=_ALPHAS), (200_000, 200)),
    "logistic-wide": (jaxreg.LogisticRegressionCV(alphas=_ALPHAS, l1_ratios=[1]), (500, 10_000)),
}
# NVIDIA's figures for the H100 SXM, in the fields that XLA reads.
_H100 = {
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "registers_per_block_limit": 2**16,
    "registers_per_core_limit": 2**16,
    "shared_memory_per_block": 48 * 2**10,
    "shared_memory_per_block_optin": 227 * 2**10,
    "shared_memory_per_core": 228 * 2**10,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "l2_cache_size": 50 * 2**20,
    "device_memory_size": 79 * 2**30,
    "memory_bandwidth": 3350 * 10**9,
    "cuda_compute_capability": "{ major: 9 }",
}


def _h100() -> jax.sharding.Sharding:
    fields = " ".join(f"{name}: {value}" for name, value in _H100.items())
    target = f'platform_name: "CUDA" dnn_version_info {{ major: 9 }} gpu_device_info {{ {fields} }}'
    topology = topologies.get_topology_desc("", "cuda", target_config=target, topology="1x1x1")
    return jax.sharding.make_single_device_sharding(topology.devices[0])


def count(name: str, card: jax.sharding.Sharding | None) -> str:
    """Fit a float32 X from empty caches, and return a row of the table."""
    model, (*shape, n_targets) = FITS[name][0], (*FITS[name][1], 1)[:3]
    rng = np.random.default_rng(0)
    X = rng.standard_normal(shape, np.float32)
    y = X[:, :20] @ rng.normal(size=(20, n_targets)) + 2 * rng.normal(size=(len(X), n_targets))
    y = y.squeeze()
    stage, calls, compiled, programs = resident._stage, [], {}, []

    call, rounds, held = launch._call, [], []

    def recorded(function: Callable[..., Any], *arguments: Any) -> Any:
        shapes = jax.eval_shape(lambda: arguments)
        calls.append(key := (function, str(shapes)))
        if card is not None and key not in compiled:
            shapes = jax.tree.map(lambda leaf: leaf.update(sharding=card), shapes)
            compiled[key] = stage.lower(function, *shapes).compile()
            sizes = compiled[key].memory_analysis()
            given = {id(leaf): np.asarray(leaf).nbytes for leaf in jax.tree.leaves(arguments)}
            held.append(sum(given.values()) + sizes.output_size_in_bytes + sizes.temp_size_in_bytes)
        return stage(function, *arguments)

    def launched(solver: Any, operands: Any, *arguments: Any) -> Any:
        progress = call(solver, operands, *arguments)
        rounds.append(0 if on_host(operands) else 1 + progress.rounds.max())
        return progress

    def listen(event: str, *_: Any, **__: Any) -> None:
        programs.append(event.endswith("backend_compile_duration"))

    jax.clear_caches()
    jax.monitoring.register_event_duration_secs_listener(listen)
    with (
        as_device("gpu"),
        mock.patch.object(resident, "_stage", recorded),
        mock.patch.object(launch, "_call", launched),
    ):
        model.fit(X, y > 0 if name.startswith("logistic") else y)
    jax.monitoring.unregister_event_duration_listener(listen)
    cells = [
        name,
        "×".join(map(str, shape)),
        sum(programs) - len(compiled),
        len(calls) + sum(rounds),
    ]
    if compiled:
        text = "".join(program.as_text() for program in compiled.values())
        libraries = sorted(set(re.findall(r'custom_call_target="(.*?)"', text)))
        cells += [f"{max(held) / X.nbytes:.2f}", " ".join(libraries)]
    return "| " + " | ".join(map(str, cells)) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", nargs="+", choices=list(FITS), default=list(FITS))
    parser.add_argument("--h100", action="store_true", help="compile the stages for an H100")
    options = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    columns = ["fit", "X", "programs", "waits"]
    columns += ["largest stage's memory / X", "library calls"] * options.h100
    print("| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")
    for name in options.fits:
        print(count(name, _h100() if options.h100 else None), flush=True)


if __name__ == "__main__":
    main()
