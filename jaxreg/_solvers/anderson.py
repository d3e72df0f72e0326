"""Anderson acceleration, which makes up for a Hessian that is shared or out of date."""

import numpy as np

# Past steps that are combined. Each corrects one more direction in which the Hessian is wrong.
_DEPTH = 10
_RIDGE = 1e-8


class Anderson:
    """Extrapolates a fixed-point iteration for a batch of problems, (folds, problems, ...)."""

    def __init__(self) -> None:
        self.last: np.ndarray | None = None
        self.differences: list[np.ndarray] = []

    def extrapolate(self, image: np.ndarray, step: np.ndarray) -> np.ndarray:
        """Given the latest iterate and the step that led to it, combine them with earlier ones."""
        now = np.stack([image, step]).reshape(2, len(image) * image.shape[1], -1)
        if self.last is not None:
            self.differences = [now - self.last, *self.differences[: _DEPTH - 1]]
        self.last = now
        if not self.differences:
            return image
        images, steps = np.stack(self.differences, axis=2)
        normal = steps @ steps.mT
        diagonal = np.arange(normal.shape[1])
        normal[:, diagonal, diagonal] *= 1 + _RIDGE
        normal[:, diagonal, diagonal] += np.finfo(normal.dtype).tiny ** 0.5
        mix = np.linalg.solve(normal, steps @ now[1][:, :, None])
        return image - (mix.mT @ images).reshape(image.shape)

    def forget(self, problems: np.ndarray) -> None:
        """Drop the history of problems that it has misled."""
        for difference in self.differences:
            difference[:, problems.ravel()] = 0
