"""What a contender is given and what it hands back, and how both cross between processes."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

Matrix = np.ndarray | sparse.csr_matrix
Model = Literal["elastic_net", "ridge", "logistic", "poisson"]
Task = Literal["cv", "leave_one_out", "path", "fit", "predict", "startup"]

N_FOLDS = 5


@dataclass(frozen=True)
class Problem:
    """Data and grid. Alphas go with the mean loss, except that ridge's go with the sum."""

    model: Model
    task: Task
    X: Matrix  # (rows, features)
    y: np.ndarray  # (rows, [targets])
    alphas: np.ndarray  # (l1_ratios, alphas), strongest penalty first
    l1_ratios: list[float]
    n_shapes: int = 1  # how many problems a "startup" process fits

    @property
    def Cs(self) -> np.ndarray:
        return 1 / (len(self.y) * self.alphas[0])

    @property
    def eps(self) -> float:
        return float(self.alphas[0, -1] / self.alphas[0, 0])

    @property
    def is_multinomial(self) -> bool:
        return self.model == "logistic" and bool(self.y.max() > 1)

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
        np.savez(folder / "arrays.npz", **arrays)
        (folder / "problem.json").write_text(json.dumps(fields))

    @classmethod
    def load(cls, folder: Path) -> Self:
        fields: dict[str, Any] = json.loads((folder / "problem.json").read_text())
        with np.load(folder / "arrays.npz") as arrays:
            fields.update(arrays)
        if "X" not in fields:
            fields["X"] = sparse.load_npz(folder / "sparse.npz")
        return cls(**fields)


class Fit(NamedTuple):
    """Fitted models, one for each target, class or point of a path."""

    coef: ArrayLike  # ([models], features)
    intercept: ArrayLike  # ([models],)
    alpha: ArrayLike  # ([models],)
    l1_ratio: ArrayLike  # ([models],)
    prediction: ArrayLike = ()  # (rows,), for the "predict" task

    def save(self, folder: Path) -> None:
        # Bare float64 files, which R can write too.
        for name, values in zip(self._fields, self, strict=True):
            np.asarray(values, dtype=np.float64).tofile(folder / f"{name}.fit")

    @classmethod
    def load(cls, folder: Path, n_features: int) -> Self:
        coef, *rest = (np.fromfile(folder / f"{name}.fit") for name in cls._fields)
        return cls(coef.reshape(-1, n_features), *rest)


Settings = dict[str, Callable[[], Fit]]
