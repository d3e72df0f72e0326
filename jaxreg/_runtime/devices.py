"""What differs between kinds of device, and the scope in which a fit runs."""

import contextlib
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg._runtime.arrays import Array, is_csr, is_traced
from jaxreg._runtime.parallel import host_threads
from jaxreg._runtime.resident import accelerator
from jaxreg._runtime.sharding import automatic, is_sharded, mesh_of, readable, replicated
from jaxreg._runtime.streamed import exceeds_device
from jaxreg._runtime.triplets import Triplets


class Settings(NamedTuple):
    """The tuning of one kind of device."""

    # Whether a fit's own arrays are the host's, so that working sets can follow the data.
    host_arrays: bool
    # Alphas solved together. Wider blocks make better products and worse warm starts.
    block_width: int
    # The dtype of the inner iterations, which only compute corrections to a precise point.
    working_dtype: type
    # The dtype of Gram matrices, gradients and certificates.
    precise_dtype: type
    # Bytes that one chunk of folds or targets may take.
    chunk_bytes: int
    # The entries of X from which the eager driver leaves its products to the device, or None if
    # the device cannot serve that driver, which trusts them to float64.
    least_resident: int | None = None


SETTINGS = {
    "cpu": Settings(True, 16, np.float32, np.float64, 2**30),
    "gpu": Settings(False, 16, np.float32, np.float64, 2**33, 2**22),
    "tpu": Settings(False, 50, np.float32, np.float32, 2**32),
}

# From this much work on, a direct fit runs wholly on the device. That saves transfers, and costs a
# program for each operation.
_LEAST_DIRECT_FLOPS = 2**35

# The platform whose route a CPU takes in place of its own. `jit` keeps a program for each value.
imitated_platform = jax.make_user_context(default_value=None)


def device_of(array: Any = None) -> Any:
    """Return this process's first device that holds a JAX array, or else JAX's default device."""
    array = array.data if isinstance(array, Triplets) else array
    if isinstance(array, jax.Array) and not is_traced(array):
        return min(array.sharding.addressable_devices, key=operator.attrgetter("id"))
    default = jax.config.jax_default_device
    return default if isinstance(default, jax.Device) else jax.local_devices(backend=default)[0]


def platform_of(array: Any = None) -> str:
    """Return the kind of device whose route and settings a fit of this array takes."""
    return imitated_platform.value or device_of(array).platform


def _stays_on_host(X: Any) -> bool:
    """Tell whether X is multiplied by SciPy or in blocks, wherever the compiled solvers run."""
    return is_csr(X) or exceeds_device(X)


def _leader(X: Any, y: Any) -> Any:
    """Return the array that decides where a fit runs: X, unless only y is sharded."""
    stays = is_sharded(X) or _stays_on_host(X) or isinstance(X, Triplets)
    return y if is_sharded(y) and not stays else X


def settings_for(X: Any = None, y: Any = None) -> Settings:
    """Return the settings of the devices that will fit these arrays."""
    if _stays_on_host(X):
        return SETTINGS["cpu"]
    settings = SETTINGS[platform_of(_leader(X, y))]
    return settings._replace(host_arrays=False) if is_sharded(X, y) else settings


def _is_driven_by_host(X: Any, y: Any, iterative: bool, settings: Settings) -> bool:
    """Tell whether an accelerator takes only the large stages of a fit, and not all of it."""
    if y is None or settings.least_resident is None or is_sharded(X, y) or isinstance(X, Triplets):
        return False
    side = min(X.shape)
    flops = X.size * (side + y.size // len(y)) + 50 * side**3  # five eigendecompositions
    return iterative or flops < _LEAST_DIRECT_FLOPS


@contextlib.contextmanager
def fitting(X: Any, y: Any = None, iterative: bool = False) -> Iterator[Settings]:
    """Enter the scope of a fit outside any trace. JAX's global settings are left alone."""
    settings, leader = settings_for(X, y), _leader(X, y)
    device, large_stages = device_of(leader), None
    if _is_driven_by_host(X, y, iterative, settings):
        settings, large_stages = settings._replace(host_arrays=True), device
    if settings.host_arrays and device.platform != "cpu":
        with contextlib.suppress(RuntimeError):  # JAX_PLATFORMS may leave the CPU out.
            device = jax.local_devices(backend="cpu")[0]
    mesh = None if settings.host_arrays else mesh_of(leader)

    @contextlib.contextmanager
    def scope() -> Iterator[None]:
        with (
            jax.core.eval_context(),
            jax.enable_x64(settings.precise_dtype is np.float64),
            jax.default_device(device),
            accelerator(large_stages),
            jax.set_mesh(None if mesh is None else automatic(mesh)),
            jax.default_matmul_precision("highest"),
        ):
            yield

    with host_threads(scope) if settings.host_arrays else contextlib.nullcontext(), scope():
        yield settings


def beside(X: Any, tree: Any) -> Any:
    """Put arrays on the device of X, or whole on each of its devices."""
    if (mesh := mesh_of(X)) is not None:
        return jax.tree.map(lambda array: replicated(array, mesh), tree)
    return jax.device_put(jax.tree.map(readable, tree), device_of(X))


def like(X: Any, array: Array, dtype: Any = None) -> Array:
    """Return a result as the kind of array that X is, on its device, and by default its dtype."""
    dtype = dtype or X.dtype
    if not isinstance(X, jax.Array):
        return np.array(readable(array), dtype)
    with jax.enable_x64(True):
        return beside(X, array.astype(dtype))
