"""The sizes that programs are compiled for, and corrections padded to them.

Problems and features that are all zeros are solved already, and stay so.
"""

from jaxreg._runtime.arrays import pad_to
from jaxreg._runtime.resident import accelerator
from jaxreg.penalties._blocks import Blocks
from jaxreg.penalties._weighted import Correction

# Beyond this many features, a step of the elastic net on a CPU is mostly its product, which BLAS
# takes as fast as XLA does. The proximal map of a group takes too many passes for that.
_LARGEST_COMPILED = 384


def runs_in_numpy(size: int, separable: bool) -> bool:
    """Tell whether the host's solvers need neither a program nor padding."""
    return separable and size > _LARGEST_COMPILED and accelerator.value is None


def bucket(size: int) -> int:
    """Round a number of features up to one that programs are compiled for."""
    return 32 if size <= 32 else -(-size // 64) * 64


def padded(problem: Correction) -> Correction:
    """Pad the features to their bucket, and the problems to a batch that suits products."""
    n_folds, n_problems, n_outputs, size = problem.coef.shape
    # XLA's product with a single vector is ten times slower than with four.
    grain = 2 if n_outputs > 1 else 4 if n_problems <= 4 else 16
    batch, room = (n_folds, n_problems + -n_problems % grain), bucket(size)
    return problem.map(
        lambda array: pad_to(array, (*batch, array.shape[2], room)),
        lambda shared: shared.padded(room) if isinstance(shared, Blocks) else shared,
    )
