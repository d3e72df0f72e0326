"""Names for the kinds of array that the package passes around.

An alias is evaluated only when it is asked for, so a fit never imports jaxtyping.
"""

lazy from jaxtyping import Bool, Float, Int, Shaped

from jaxreg._runtime.arrays import Array

type Scalar = Shaped[Array, ""]
# The layout of every batch. A problem is one target at one penalty. `#` marks what may broadcast.
type Coef = Float[Array, "*problems outputs features"]
type PerFeature = Shaped[Array, "*#problems #outputs #features"]
type PerProblem = Shaped[Array, "*problems"]
type Mask = Bool[Array, "*problems"]
type PerPath = Float[Array, "folds paths alphas"]
type Columns = Shaped[Array, "folds features"]
# Positions of features, or None for all of them.
type WorkingSet = Int[Array, "folds size"] | None
type Predictor = Float[Array, "*problems outputs rows"]
type Shares = Float[Array, "folds rows"]
type PerRow = Shaped[Array, " rows"]
