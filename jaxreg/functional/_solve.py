"""One grid on all rows, with or without derivatives."""

from collections.abc import Callable

import numpy as np

from jaxreg._derivatives.implicit import Columns, with_derivatives
from jaxreg._design.scales import check_unpenalised
from jaxreg._path.problem import on_all_rows
from jaxreg._path.result import Solution
from jaxreg._runtime.sharding import on_automatic_axes
from jaxreg.functional._derivatives import Arguments, differentiable
from jaxreg.functional._job import Model, prepared


@on_automatic_axes
def solve(model: Model, arguments: Arguments) -> Solution:
    """Fit a whole grid on all rows. What is one model, or is differentiated, is finished."""

    def plain(arguments: Arguments) -> Solution:
        with prepared(model, arguments) as job:
            check_unpenalised(job.data, job.grid.alphas, job.options.penalty_factor)
            problem = on_all_rows(model.kind, job.data, job.options)
            path = problem.fit(job.grid, finish=job.strengths.ndim == 0)
            return job.deliver(job.solution(path, job.strengths.shape))

    def finished(constants: Arguments) -> Callable[[Arguments], Solution]:
        with prepared(model, constants) as job:
            train, shift = np.ones((1, len(job.data.weight)), np.uint8), job.data.design.shift
            alone = job.strengths.ndim == 0
            problem = on_all_rows(
                model.kind, job.data, (job if alone else job.finishing(model)).options
            )
            path = problem.fit(job.grid, finish=alone).take(None)
            path = path._replace(converged=path.converged | (path.gap <= job.options.tol))
            columns = Columns.of(model.loss, job.data, train, 0 * train)

        def smooth(arguments: Arguments) -> Solution:
            with prepared(model, arguments) as job:
                job = job.shifted(shift)
                problem = job.data, train, job.grid, job.options
                moving = with_derivatives(path, columns, model.loss, job.joint, problem)
                return job.deliver(job.solution(moving.take(0), job.strengths.shape))

        return smooth

    return differentiable(plain, finished, arguments)
