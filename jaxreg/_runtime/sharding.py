"""Arrays that lie on a mesh of devices.

A fit runs on automatic axes, where XLA partitions the same code that runs on one device. An array
on explicit axes is relabelled on the way in, which moves no data.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, NamedSharding, PartitionSpec

from jaxreg._runtime.arrays import Array, is_traced


def mesh_of(*arrays: Any) -> Any:
    """Return the mesh of the first array that has one, or None. A tracer's mesh is abstract."""
    for array in arrays:
        if isinstance(array, jax.Array):
            sharding = (jax.typeof(array) if is_traced(array) else array).sharding
            if isinstance(sharding, NamedSharding) and not sharding.mesh.empty:
                return sharding.mesh
    return None


def is_sharded(*arrays: Any) -> bool:
    """Tell whether any of the arrays lies on several devices."""
    meshes = (mesh_of(array) for array in arrays)
    return any(mesh is not None and mesh.size > 1 and not mesh.manual_axes for mesh in meshes)


def automatic(mesh: Any) -> Any:
    """Return the same devices with every axis left to XLA."""
    return mesh.update(axis_types=(AxisType.Auto,) * len(mesh.axis_names))


def relabelled(array: Array) -> Array:
    """Return an array as it lies, on automatic axes."""
    if is_traced(array) or (mesh := mesh_of(array)) is None:
        return array
    return jax.device_put(array, array.sharding.update(mesh=automatic(mesh)))


def replicated(array: Array, mesh: Any) -> Array:
    """Give every device of a mesh the whole array."""
    whole = NamedSharding(mesh, PartitionSpec())
    with jax.set_mesh(None):
        if whole.is_fully_addressable or _spans_processes(array):
            return jax.device_put(array, whole)
        # `device_put` would compare the processes' copies, and take NaN for a difference.
        return jax.make_array_from_callback(np.shape(array), whole, lambda _: np.asarray(array))


def _spans_processes(array: Array) -> bool:
    return isinstance(array, jax.Array) and not is_traced(array) and not array.is_fully_addressable


def readable(array: Array) -> Array:
    """Return an array that NumPy can read. If it spans processes, all of them must call this."""
    return replicated(array, mesh_of(array)) if _spans_processes(array) else array


def to_host(array: Array) -> np.ndarray:
    """Do as `np.asarray`, also for an array that spans processes."""
    return np.asarray(readable(array))


def rows_for_columns(array: Array, rows: int, columns: int) -> Array:
    """Shard a traced array along the axis `columns` in place of `rows`, if it is sharded.

    Where every row must meet every other, XLA would otherwise gather it on each device.
    """
    for axis in (rows, columns) if is_sharded(array) else ():
        mesh = mesh_of(array)
        spec = PartitionSpec(*[None] * axis, mesh.axis_names)
        array = jax.lax.with_sharding_constraint(array, NamedSharding(mesh, spec))
    return array


def on_automatic_axes[Function: Callable[..., Any]](function: Function) -> Function:
    """Let a function take tracers on explicit axes. Every device gets the whole result."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        leaves, tree = jax.tree.flatten((args, kwargs))
        arrays = {at: leaf for at, leaf in enumerate(leaves) if isinstance(leaf, jax.Array)}
        mesh = mesh_of(*arrays.values())
        if mesh is None or not mesh.explicit_axes or not is_traced(arrays):
            return function(*args, **kwargs)

        def with_arrays(arrays: dict[int, Array]) -> Any:
            args, kwargs = jax.tree.unflatten(tree, (dict(enumerate(leaves)) | arrays).values())
            return function(*args, **kwargs)

        with jax.sharding.use_abstract_mesh(mesh.abstract_mesh):
            return jax.sharding.auto_axes(with_arrays, out_sharding=PartitionSpec())(arrays)

    return call  # type: ignore[return-value]
