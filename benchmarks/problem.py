"""What a contender is given and what it hands back, and how both cross between processes."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

Matrix = np.ndarray | sparse.csr_matrix
Model = Literal[
    "elastic_net", "group_lasso", "multi_task",
    "ridge", "banded_ridge", "ridge_classifier",
    "logistic", "poisson", "general",
]  # fmt: skip
Task = Literal[
    "cv", "leave_one_out", "path", "fit", "predict", "score", "startup",
    "stability", "bootstrap", "forward", "gradient",
]  # fmt: skip

N_FOLDS = 5
SEED = 0


@dataclass(frozen=True, eq=False)
class Problem:
    """Data and grid. Alphas go with the mean loss, except that ridge's go with the sum."""

    model: Model
    task: Task
    X: Matrix  # (rows, features)
    y: np.ndarray  # (rows, [targets])
    alphas: np.ndarray  # (l1_ratios, alphas), strongest penalty first
    l1_ratios: list[float]
    n_shapes: int = 1  # how many problems a "startup" process fits
    n_resamples: int = 0
    group_sizes: list[int] = field(default_factory=list)  # of consecutive columns
    loss: list[Any] = field(default_factory=list)  # of a "general" model: a name and its numbers
    penalty: list[Any] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)  # jaxreg's parameters, by their names

    @property
    def Cs(self) -> np.ndarray:
        return 1 / (len(self.y) * self.alphas[0])

    @property
    def eps(self) -> float:
        return float(self.alphas[0, -1] / self.alphas[0, 0])

    @property
    def is_multinomial(self) -> bool:
        return self.model == "logistic" and bool(self.y.max() > 1)

    @property
    def feature_groups(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.group_sizes)), self.group_sizes)

    @property
    def group_starts(self) -> np.ndarray:
        return np.cumsum([0, *self.group_sizes[:-1]])

    def resamples(self) -> list[np.ndarray]:
        """Return the rows of each resample, as jaxreg draws them from `SEED`."""
        rng, n_rows = np.random.default_rng(SEED), len(self.y)
        if self.task == "bootstrap":
            return [rng.integers(n_rows, size=n_rows) for _ in range(self.n_resamples)]
        return [rng.permutation(n_rows)[: n_rows // 2] for _ in range(self.n_resamples)]

    def folds(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return (train, test) rows. The test blocks are contiguous, as in `KFold`."""
        rows = np.arange(len(self.y))
        return [(np.delete(rows, test), test) for test in np.array_split(rows, N_FOLDS)]

    def save(self, folder: Path) -> None:
        # Not a pickle, because some peers run on another major version of NumPy.
        fields = dict(vars(self))
        arrays = {name: fields.pop(name) for name in ("X", "y", "alphas")}
        if sparse.issparse(self.X):
            sparse.save_npz(folder / "sparse.npz", arrays.pop("X"), compressed=False)
        for name, values in arrays.items():
            np.save(folder / f"{name}.npy", values)
        (folder / "problem.json").write_text(json.dumps(fields))

    @classmethod
    def load(cls, folder: Path) -> Self:
        fields: dict[str, Any] = json.loads((folder / "problem.json").read_text())
        fields |= {path.stem: np.load(path) for path in folder.glob("*.npy")}
        if "X" not in fields:
            fields["X"] = sparse.load_npz(folder / "sparse.npz")
        return cls(**fields)


class Fit(NamedTuple):
    """Fitted models, one for each target, class or point of a path.

    The "stability" task puts its selection frequencies in `coef`.
    """

    coef: ArrayLike  # ([models], features)
    intercept: ArrayLike  # ([models],)
    alpha: ArrayLike  # ([models],), or ([targets], groups) for banded ridge
    l1_ratio: ArrayLike  # ([models],)
    output: ArrayLike = ()  # the prediction, score, loss or gradient that the task asks for

    def save(self, folder: Path) -> None:
        # Bare float64 files, which R can write too.
        for name, values in zip(self._fields, self, strict=True):
            np.asarray(values, dtype=np.float64).tofile(folder / f"{name}.fit")

    @classmethod
    def load(cls, folder: Path, n_features: int) -> Self:
        coef, *rest = (np.fromfile(folder / f"{name}.fit") for name in cls._fields)
        return cls(coef.reshape(-1, n_features), *rest)


Settings = dict[str, Callable[[], Fit]]
