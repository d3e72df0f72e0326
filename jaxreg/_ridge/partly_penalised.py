"""Ridge on one fold where some columns have no penalty."""

from jaxreg._design.dense import ALL, Rows
from jaxreg._ridge.shared import SharedProducts
from jaxreg._ridge.spectral import LeaveOneOut, Spectrum
from jaxreg._ridge.training_set import TrainingSet
from jaxreg._ridge.unpenalised import FreeColumns, with_lone_rows
from jaxreg._runtime.arrays import Array, divide, namespace


def training_set(shared: SharedProducts, fold: int) -> TrainingSet:
    return (PartlyPenalisedSet if len(shared.free) else TrainingSet)(shared, fold)


class PartlyPenalisedSet(TrainingSet):
    """Z and y are rid of their fit by the unpenalised columns, which are zero in Z."""

    def __init__(self, shared: SharedProducts, fold: int) -> None:
        super().__init__(shared, fold)
        self.free = FreeColumns.of(self.data, shared.free, self.weight, self.rows)
        self.x_fit = self.combine_rows(self.free.basis.T)  # (rank, features) before stretching
        self.z_fit, self.y_fit = self.stretched(self.x_fit), super().y() @ self.free.basis

    def y(self) -> Array:
        return self.free.residual(super().y())

    def null_basis(self) -> Array:
        return namespace(self.root).hstack([super().null_basis(), self.free.basis])

    def cancelled(self) -> Array:
        return super().cancelled() + (self.z_fit**2).sum()

    def cancelled_diagonal(self) -> Array:
        squares = (self.z_fit**2).sum(axis=0)
        return squares.sum() / len(self.root) if self.shared.sums is None else squares

    def normal_equations(self) -> tuple[Array, Array]:
        gram, xy = super().normal_equations()
        return gram - self.z_fit.T @ self.z_fit, xy - self.y_fit @ self.z_fit

    def own_kernel(self) -> Array:
        return self.free.residual(self.free.residual(super().own_kernel()).T)

    def block(self, mean: Array, part: slice = ALL, features: slice = ALL) -> Array:
        return super().block(mean, part, features) - self.free.basis[part] @ self.z_fit[:, features]

    def size(self) -> Array:
        # A column also carries the rounding of the unpenalised ones that were taken from it.
        taken = self.free.size[:, None] * self.free.coef @ self.z_fit
        return (super().size() ** 2 + (taken**2).sum(axis=0)) ** 0.5

    def _rotated_fit(self, spectrum: Spectrum) -> Array:
        if spectrum.right is None:
            fit = self.free.basis.T @ super().own_kernel()
            return divide(fit @ spectrum.left, spectrum.eigenvalues**0.5)
        return self.z_fit @ spectrum.right

    def rotated(self, spectrum: Spectrum, rows: Rows) -> Array:
        fit = self.free.values[rows] @ self._rotated_fit(spectrum)
        return super().rotated(spectrum, rows) - fit

    def baseline(self, rows: Rows, targets: slice) -> Array:
        return super().baseline(rows, targets) + self.y_fit[targets] @ self.free.values[rows].T

    def completed(self, coef: Array) -> Array:
        return self.free.completed(coef, self.y_fit - coef @ self.x_fit.T)

    def leverage(self, part: slice) -> Array:
        return super().leverage(part) + (self.free.basis[part] ** 2).sum(axis=1)

    def mended(
        self, parts: LeaveOneOut, spectrum: Spectrum, part: slice, unit: Array
    ) -> LeaveOneOut:
        components = divide(self._rotated_fit(spectrum), spectrum.eigenvalues**0.5)
        fits = namespace(unit).vstack([self.y_fit / unit, components.T])
        basis, root = self.free.basis[part], self.root[part]
        return with_lone_rows(parts, self.free.coef, basis, fits, root, self.leverage(part))
