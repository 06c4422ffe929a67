"""Bandwidth selection.

A selector takes `(data, *, weights, kernel, bounds, period)`, as `kde.logpdf` does, and returns
`h` for that kernel: a scalar for `(N,)` data, else `(d,)`. Weights are never counts: the sample
size is `(Σw)² / Σw²`. If the rows are a Markov chain, its repeats are merged and it is thinned.
Every selector is pure, and works under `jit` and derivatives.
"""

# The names imported as themselves are for the layers above.
from parzax.bandwidth._adaptive import abramson
from parzax.bandwidth._adaptive import apply_square_root_law as apply_square_root_law
from parzax.bandwidth._least_squares import least_squares_cv
from parzax.bandwidth._likelihood import likelihood_cv
from parzax.bandwidth._likelihood import select_axis_width as select_axis_width
from parzax.bandwidth._matrix import plug_in_matrix
from parzax.bandwidth._names import resolve_bandwidth as resolve_bandwidth
from parzax.bandwidth._names import resolve_kernel as resolve_kernel
from parzax.bandwidth._plug_in import sheather_jones
from parzax.bandwidth._rules import full_matrix, scott, silverman
from parzax.bandwidth._sample import make_sorted_axis as make_sorted_axis

__all__ = [
    "abramson",
    "full_matrix",
    "least_squares_cv",
    "likelihood_cv",
    "plug_in_matrix",
    "scott",
    "sheather_jones",
    "silverman",
]
