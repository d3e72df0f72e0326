"""Factorisations, from SciPy's LAPACK on the host and from JAX elsewhere.

None of them raises on a matrix that is not positive definite: the result is NaN.
"""

from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec
lazy import scipy.linalg

from jaxreg._runtime.arrays import Array, chunks, concatenate, namespace
from jaxreg._runtime.parallel import blas_threads, for_each, parallel_map
from jaxreg._runtime.sharding import is_sharded, mesh_of

# Up to this size LAPACK is quicker than halving a matrix again.
_SMALL_FACTORISATION = 64


def _lapack(name: str, matrix: np.ndarray) -> Any:
    return scipy.linalg.get_lapack_funcs(name, (matrix,))


@jax.jit
def _inverse_roots(matrices: Array) -> Array:
    identity = jnp.broadcast_to(jnp.eye(matrices.shape[-1], dtype=matrices.dtype), matrices.shape)
    return jax.scipy.linalg.solve_triangular(jnp.linalg.cholesky(matrices).mT, identity)


def _by_shard(function: Callable[..., Any], matrix: Array, *others: Array) -> Any:
    """Apply a function to each device's rows of a matrix, which is padded to share out evenly."""
    mesh = mesh_of(matrix)
    rows = PartitionSpec(mesh.axis_names)
    shared = jax.shard_map(function, mesh=mesh, in_specs=rows, out_specs=rows, check_vma=False)
    return shared(jnp.pad(matrix, ((0, -len(matrix) % mesh.size), (0, 0))), *others)


def _whole(mesh: Any, tree: Any) -> Any:
    return jax.lax.with_sharding_constraint(tree, NamedSharding(mesh, PartitionSpec()))


def _has_tall_shards(matrix: Array) -> bool:
    return is_sharded(matrix) and len(matrix) > mesh_of(matrix).size * matrix.shape[1]


@jax.jit
def _svd_by_shards(matrix: Array) -> tuple[Array, Array, Array]:
    """Decompose a tall matrix from the QR factors of each device's rows. U stays sharded."""
    bases, triangles = _by_shard(lambda rows: tuple(jnp.linalg.qr(rows)), matrix)
    turns, singular, right = _whole(
        mesh_of(matrix), tuple(jnp.linalg.svd(triangles, full_matrices=False))
    )
    return _by_shard(jnp.matmul, bases, turns)[: len(matrix)], singular, right


def _flops(matrices: np.ndarray, factor: float) -> float:
    return factor * matrices.size * min(matrices.shape[-2:])


def _fill_inverse_root(matrix: np.ndarray, root: np.ndarray) -> None:
    """Write the upper triangle of `inverse_root`, by halves.

    SciPy's LAPACK holds the GIL and NumPy's products do not, so threads can share out a stack.
    """
    if len(matrix) <= _SMALL_FACTORISATION:
        lower, failed = _lapack("potrf", matrix)(matrix.T, lower=True)
        invert = _lapack("trtri", matrix)
        root[:] = np.nan if failed else invert(lower, lower=True, overwrite_c=True)[0].T
        return
    top, rest = slice(len(matrix) // 2), slice(len(matrix) // 2, None)
    _fill_inverse_root(matrix[top, top], root[top, top])
    below = matrix[rest, top] @ root[top, top]
    _fill_inverse_root(matrix[rest, rest] - below @ below.T, root[rest, rest])
    np.matmul(root[top, top] @ -below.T, root[rest, rest], out=root[top, rest])


def inverse_root(matrices: Array) -> Array:
    """Return R with `inverse(matrix) == R @ R.T`, for a stack of positive definite matrices."""
    if namespace(matrices) is jnp:
        return _inverse_roots(matrices)
    roots = np.zeros_like(matrices)
    pairs = list(zip(matrices, roots, strict=True))
    for_each(lambda pair: _fill_inverse_root(*pair), pairs, _flops(matrices, 2))
    return roots


def inverse(matrices: Array) -> Array:
    """Invert a stack of positive definite matrices. Host matrices are overwritten."""
    if namespace(matrices) is jnp:
        root = inverse_root(matrices)
        return root @ root.mT

    def invert(matrix: np.ndarray) -> None:
        root = inverse_root(matrix[None])[0]
        np.matmul(root, root.T, out=matrix)

    for_each(invert, list(matrices), _flops(matrices, 4))
    return matrices


def solve_positive(matrix: Array, *rights: Array) -> list[Array]:
    """Solve `solution @ matrix == right` for each, by Cholesky. A host matrix is overwritten."""
    if namespace(matrix, *rights) is jnp:
        # Kept apart, so that `vmap` over one of them does not batch the others.
        lower = jnp.linalg.cholesky(matrix)
        return [jax.scipy.linalg.cho_solve((lower, True), right.T).T for right in rights]
    right = np.concatenate(rights)
    with blas_threads(_flops(matrix, 1)):
        _, solution, failed = _lapack("posv", matrix)(
            matrix.T, right.T, lower=True, overwrite_a=True
        )
    solution = np.full_like(right, np.nan) if failed else solution.T
    return np.split(solution, np.cumsum([len(right) for right in rights[:-1]], dtype=int))


def solve(matrices: Array, right: Array) -> Array:
    """Solve a stack of systems, one vector each, that rounding may have left indefinite."""
    if namespace(matrices, right) is jnp:
        return jnp.linalg.solve(matrices, right[..., None])[..., 0]
    flops = _flops(matrices, 2)
    parts = chunks(len(right), int(len(right) * 2e7 / flops))
    solved = parallel_map(
        lambda at: np.linalg.solve(matrices[at], right[at, :, None]), parts, flops
    )
    return np.concatenate(list(solved))[..., 0]


def eigh(matrix: Array) -> tuple[Array, Array]:
    """Return the ascending eigenvalues and the eigenvectors of a symmetric matrix."""
    if namespace(matrix) is jnp:
        return jnp.linalg.eigh(matrix)
    with blas_threads(_flops(matrix, 10)):
        return np.linalg.eigh(matrix)


def triangle(blocks: Iterable[Array]) -> Array:
    """Return R, no taller than wide, with the Gram matrix of all these blocks of rows."""
    found: list[Array] = []
    for block in blocks:
        found = [_upper_factor([*found, block])]
        del block  # so that it is freed before the next is made
    return found[0]


def _upper_factor(parts: list[Array]) -> Array:
    n_rows, n_columns = sum(map(len, parts)), parts[0].shape[1]
    if n_rows <= n_columns:
        return concatenate(parts)
    if namespace(*parts) is np:
        # In this order LAPACK needs no copy.
        rows = np.concatenate(parts, out=np.empty((n_rows, n_columns), parts[0].dtype, order="F"))
        return scipy.linalg.qr(rows, overwrite_a=True, mode="raw", check_finite=False)[1]
    if _has_tall_shards(rows := concatenate(parts)):
        rows = _whole(mesh_of(rows), _by_shard(lambda shard: jnp.linalg.qr(shard, "r"), rows))
    return jnp.linalg.qr(rows, "r")


def svd(matrix: Array, *, graded: bool = False) -> tuple[Array, ...]:
    """Return the thin SVD. `graded` is slower, but keeps the digits of tiny singular values."""
    if namespace(matrix) is jnp:
        if _has_tall_shards(matrix):
            return _svd_by_shards(matrix)
        return tuple(jnp.linalg.svd(matrix, full_matrices=False))
    driver = "gesvd" if graded else "gesdd"
    with blas_threads(_flops(matrix, 10)):
        return scipy.linalg.svd(
            matrix, full_matrices=False, check_finite=False, lapack_driver=driver
        )
