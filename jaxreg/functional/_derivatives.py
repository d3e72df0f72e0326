"""Telling JAX to differentiate a fit's result, and never its iterations."""

from collections.abc import Callable
from typing import Any, NoReturn

import jax
from jax.custom_derivatives import SymbolicZero

from jaxreg._runtime.arrays import is_traced

Arguments = dict[str, Any]


def differentiable[Result](
    plain: Callable[[Arguments], Result],
    finished: Callable[[Arguments], Callable[[Arguments], Result]],
    arguments: Arguments,
) -> Result:
    """Return `plain(arguments)`, or under differentiation `finished(constants)(arguments)`.

    `finished` sees the arguments without their derivatives. Outside `jit` they are then known, and
    the fit takes the estimators' route.
    """
    if not is_traced(arguments):
        return plain(arguments)
    leaves, tree = jax.tree.flatten(arguments)
    traced = {place: leaf for place, leaf in enumerate(leaves) if is_traced(leaf)}
    known = [None if place in traced else leaf for place, leaf in enumerate(leaves)]

    def filled(values: dict[int, Any]) -> Arguments:
        return jax.tree.unflatten(
            tree, [values.get(place, leaf) for place, leaf in enumerate(known)]
        )

    def rule(primals: tuple[Any], tangents: tuple[Any]) -> tuple[Result, Result]:
        (values,), (changes,) = primals, tangents
        smooth = finished(filled(jax.lax.stop_gradient(values)))
        changes = {at: one for at, one in changes.items() if not isinstance(one, SymbolicZero)}
        moving = {at: values[at] for at in changes}
        return jax.jvp(lambda moving: smooth(filled(values | moving)), (moving,), (changes,))

    call = jax.custom_jvp(lambda values: plain(filled(values)))
    call.defjvp(rule, symbolic_zeros=True)
    return call(traced)


def without_derivative(value: Any, message: str) -> Any:
    """Return a value as it is, but refuse to be differentiated in it."""

    def refuse(*_: Any) -> NoReturn:
        raise NotImplementedError(message)

    guard = jax.custom_jvp(lambda value: value)
    guard.defjvp(refuse)
    return guard(value) if is_traced(value) else value
