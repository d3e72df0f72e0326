"""One grid on all rows, with or without derivatives."""

from collections.abc import Callable

import numpy as np

from jaxreg._derivatives.implicit import Conditioning, with_derivatives
from jaxreg._problems.problem import fit_all_rows
from jaxreg._problems.result import Path
from jaxreg._runtime.sharding import on_automatic_axes
from jaxreg.functional._derivatives import Arguments, differentiable
from jaxreg.functional._job import Job, Preset, prepared
from jaxreg.functional._solution import Solution


@on_automatic_axes
def fit_grid(preset: Preset, arguments: Arguments) -> Solution:
    """Fit a whole grid on all rows. What is one model, or is differentiated, is finished."""

    def fit(job: Job) -> Path:
        finish = job.strengths.ndim == 0
        return fit_all_rows(
            preset.kind, job.data, job.options, lambda _: job.grid, job.start, finish
        )[0]

    def plain(arguments: Arguments) -> Solution:
        with prepared(preset, arguments) as job:
            return job.deliver(job.solution(fit(job), job.strengths.shape))

    def finished(constants: Arguments) -> Callable[[Arguments], Solution]:
        with prepared(preset, constants) as job:
            train, shift = np.ones((1, len(job.data.weight)), np.uint8), job.data.design.shift
            path = fit(job if job.strengths.ndim == 0 else job.finishing()).take(None)
            path = path._replace(converged=path.converged | (path.gap <= job.options.tol))
            columns = Conditioning.of(job.data, train, 0 * train)

        def smooth(arguments: Arguments) -> Solution:
            with prepared(preset, arguments) as job:
                job = job.shifted(shift)
                moving = with_derivatives(path, columns, job.data, train, job.grid, job.options)
                return job.deliver(job.solution(moving.take(0), job.strengths.shape))

        return smooth

    return differentiable(plain, finished, arguments)
