"""Matplotlib figures. They need the `plot` extra.

Each function draws on `ax`, or on new axes, and returns them. Names are drawn as they are spelled,
never as TeX.
"""

from parzax.plots._contours import contours
from parzax.plots._corner import corner
from parzax.plots._density import density
from parzax.plots._measures import boundary, measure_densities, posterior
from parzax.plots._result import curves, learning_curve, report, sizes

__all__ = [
    "boundary",
    "contours",
    "corner",
    "curves",
    "density",
    "learning_curve",
    "measure_densities",
    "posterior",
    "report",
    "sizes",
]
