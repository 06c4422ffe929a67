"""Roots with derivatives of any order."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp

from parzax._utils.series import call_with_custom_rule
from parzax._utils.solve import bisect
from parzax._utils.types import Array, PyTree


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def find_root(function: Callable[[Array, PyTree], Array], bracket: Array, args: PyTree) -> Array:
    """`bisect` within `(2, n)` ends, with derivatives by the implicit function theorem."""
    return bisect(lambda x: function(x, args), *bracket)


@find_root.defjvp
def _find_root_jvp(function: Callable, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    root = call_with_custom_rule(partial(find_root, function), *primals)
    args = primals[1]
    derivative = jax.jvp(lambda x: function(x, args), (root,), (jnp.ones_like(root),))[1]
    return root, -jax.jvp(partial(function, root), (args,), tangents[1:])[1] / derivative
