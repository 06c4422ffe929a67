"""Kernel density estimation.

`fit` chooses everything itself, on the host, as do `confidence_band`, `entropy`,
`mutual_information` and `regression_bandwidth`. Its result, and every other function, works under
`jit`, `vmap` and derivatives.
"""

# The names imported as themselves are for the layers above.
from parzax.kde._approximate import approximate_pdf
from parzax.kde._bands import Band, confidence_band
from parzax.kde._counting import histogram, knn
from parzax.kde._density import conditional, leave_one_out, logpdf, marginal, pdf
from parzax.kde._distribution import cdf, levels, quantile, sample
from parzax.kde._fit import MAX_AXES as MAX_AXES
from parzax.kde._fit import DensityObservations as DensityObservations
from parzax.kde._fit import fit
from parzax.kde._fit import fit_observations as fit_observations
from parzax.kde._fit import read_observations as read_observations
from parzax.kde._fitted import Density
from parzax.kde._grid import grid
from parzax.kde._information import entropy, mutual_information
from parzax.kde._regression import regression, regression_bandwidth

__all__ = [
    "Band",
    "Density",
    "approximate_pdf",
    "cdf",
    "conditional",
    "confidence_band",
    "entropy",
    "fit",
    "grid",
    "histogram",
    "knn",
    "leave_one_out",
    "levels",
    "logpdf",
    "marginal",
    "mutual_information",
    "pdf",
    "quantile",
    "regression",
    "regression_bandwidth",
    "sample",
]
