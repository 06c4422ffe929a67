"""Sums with a traced number of terms, which have derivatives of any order in both modes.

JAX cannot reverse a loop of unknown length, and a `custom_vjp` would rule out forward mode. But the
derivative, the transpose and the batch of a sum are each a sum again, so one primitive serves all.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from parzax._utils.derivatives import restrict_to_leaves
from parzax._utils.solve import safe_log
from parzax._utils.types import AnyArray, Array, PyTree

Term = Callable[[Array, PyTree], Array]
_Terms = Callable[..., list[Array]]  # (i, *operands) -> one term of each sum


def sum_series(term: Term, count: AnyArray, args: PyTree) -> Array:
    """`Σ term(i, args)` over `i < count`. `term` must not close over traced values."""
    leaves, structure = jax.tree.flatten(args)

    def terms(i: Array, *leaves: Array) -> list[Array]:
        return [term(i, jax.tree.unflatten(structure, leaves))]

    return _bind_series(terms, jnp.asarray(count, jnp.int32), *leaves)[0]


def log_sum_series(term: Term, count: AnyArray, args: PyTree) -> Array:
    """`log Σ exp(term(i, args))` over `i < count`."""
    frozen = jax.lax.stop_gradient(args)
    shape = jax.eval_shape(term, 0, args)
    lowest = jnp.full(shape.shape, jnp.finfo(shape.dtype).min, shape.dtype)
    peak = jax.lax.fori_loop(0, count, lambda i, peak: jnp.maximum(peak, term(i, frozen)), lowest)
    total = sum_series(lambda i, both: jnp.exp(term(i, both[0]) - both[1]), count, (args, peak))
    return peak + safe_log(total)


def call_with_custom_rule(function: Callable[..., Array], *args: PyTree) -> Array:
    """Call a `custom_jvp` function from its own rule, so that higher orders use the rule too.

    To reverse a caller's `scan`, JAX 0.11 inlines the function and drops the rule, which makes the
    second derivative 0. It cannot inline a series of one term.
    """
    if jax.__version_info__ >= (0, 12, 2):
        return function(*args)
    return sum_series(lambda _, args: function(*args), 1, args)


def _bind_series(terms: _Terms, count: Array, *operands: Array) -> list[Array]:
    # Type inference, lowering and each derivative call `terms` again. `jit` traces it only once.
    return _series.bind(count, *operands, terms=jax.jit(terms))


def _infer_types(*operands: Any, terms: _Terms) -> list:
    return jax.make_jaxpr(terms)(*operands).out_avals


def _sum_terms(count: Array, *operands: Array, terms: _Terms) -> list[Array]:
    def add_terms(i: Array, totals: list[Array]) -> list[Array]:
        return jax.tree.map(jnp.add, totals, terms(i, *operands))

    zeros = [jnp.zeros(t.shape, t.dtype) for t in _infer_types(count, *operands, terms=terms)]
    return jax.lax.fori_loop(jnp.int32(0), count, add_terms, zeros)


def _compute_jvp(primals: tuple, tangents: tuple, terms: _Terms) -> tuple[list[Array], list[Array]]:
    count, *operands = primals
    nonzero_tangents = {
        n: dot for n, dot in enumerate(tangents[1:]) if not isinstance(dot, ad.Zero)
    }
    indices = list(nonzero_tangents)
    size = len(operands)

    def compute_tangent_terms(i: Array, *both: Array) -> list[Array]:
        restricted, leaves = restrict_to_leaves(partial(terms, i), both[:size], indices)
        dots = dict(zip(indices, both[size:], strict=True))
        return jax.jvp(restricted, (leaves,), (dots,))[1]

    sums = _series.bind(*primals, terms=terms)
    return sums, _bind_series(compute_tangent_terms, count, *operands, *nonzero_tangents.values())


def _compute_transpose(
    cotangents: list, count: Array, *operands: Any, terms: _Terms
) -> list[Array | None]:
    linear = {n: x.aval for n, x in enumerate(operands) if ad.is_undefined_primal(x)}
    constants = {n: x for n, x in enumerate(operands) if n not in linear}
    indices = list(constants)
    size = len(operands)

    def compute_cotangent_terms(i: Array, *both: Array) -> list[Array]:
        fixed = dict(zip(indices, both, strict=False))
        zeros = {n: jnp.zeros(aval.shape, aval.dtype) for n, aval in linear.items()}
        _, pull_back = jax.vjp(lambda free: terms(i, *map((fixed | free).get, range(size))), zeros)
        return list(pull_back(list(both[len(indices) :]))[0].values())

    cotangents = [ad.instantiate_zeros(cotangent) for cotangent in cotangents]
    sums = _bind_series(compute_cotangent_terms, count, *constants.values(), *cotangents)
    return [None, *map(dict(zip(linear, sums, strict=True)).get, range(size))]


def _compute_batch(operands: tuple, axes: tuple, terms: _Terms) -> tuple[list[Array], list[int]]:
    def compute_masked_terms(i: Array, count: Array, *operands: Array) -> list[Array]:
        return [jnp.where(i < count, term, 0) for term in terms(i, *operands)]

    sums = _bind_series(
        jax.vmap(compute_masked_terms, (None, *axes)), jnp.max(operands[0]), *operands
    )
    return sums, [0] * len(sums)


_series = Primitive("series")
_series.multiple_results = True
_series.def_impl(_sum_terms)
_series.def_abstract_eval(_infer_types)
mlir.register_lowering(_series, mlir.lower_fun(_sum_terms))
ad.primitive_jvps[_series] = _compute_jvp
ad.primitive_transposes[_series] = _compute_transpose
batching.primitive_batchers[_series] = _compute_batch
