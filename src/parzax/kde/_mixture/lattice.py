"""Equal Gaussians on a lattice, of which only the weights are fitted.

One step of expectation maximization from equal weights gives the plain kernel estimate. Each
further step multiplies it by a smoothed ratio of the samples to itself, which removes bias.

References:
    Jones, Linton and Nielsen, A simple bias reduction method for density estimation, 1995.
"""

import numpy as np

from parzax.kde._mixture import em

_STEP_COUNT = 4  # 2 and 10 were slightly less accurate
_SPACING = 1.2  # in standard deviations of a component, which leaves a ripple of 1e-6
_MAX_NODE_COUNT = 100  # only long tails need more, and equal components do not suit them


def fit_lattice(bins: em.Bins, width: float) -> tuple[em.FoldMixtures, np.ndarray] | None:
    """Return what `em.fit_mixtures` does for one axis, or None if that needs too many nodes."""
    t = bins.statistics[1, 0]
    node_count = int(np.ptp(t) / (_SPACING * width)) + 2
    if node_count > _MAX_NODE_COUNT:
        return None
    mixtures = em.FoldMixtures(
        weights=np.ones((1, node_count)),
        means=np.linspace(t.min(), t.max(), node_count)[None, :, None],
        covariances=np.full((1, node_count, 1, 1), width**2),
        level_probabilities=np.empty((1, node_count, 0)),
    )
    coefficients = em.compute_coefficients(mixtures, 1 / mixtures.covariances)[0]
    densities = np.exp(np.maximum(np.tensordot(coefficients, bins.statistics, 1), -200)).sum(1)
    training_weights = bins.training_weights
    weights = mixtures.weights
    for _ in range(_STEP_COUNT):
        weights = weights * ((training_weights / (weights @ densities)) @ densities.T) + 1e-9
    weights /= weights.sum(1, keepdims=True)
    return mixtures._replace(weights=weights), bins.select_held_out(np.log(weights @ densities))
