"""The modes of a mixture, by local search from random draws."""

import numpy as np

from parzax.kde._mixture.mixture import DensityMixture, compute_log_density, find_levels
from parzax.kde._mixture.sampling import draw_samples_on_host

_START_COUNT = 256  # a mode that holds 2% of the mass is missed once in 200 runs
_STEPS_PER_AXIS = (40, 150)  # for all starts, and then for those that represent a mode
_PATH_FRACTIONS = np.linspace(0, 1, 49)[1:-1]  # where to look for a dip between two points
_NEIGHBOR_COUNT = 3


def find_modes(mixture: DensityMixture, prominence: float) -> np.ndarray:
    """Return the modes, `(d, modes)`: those at more point masses first, and then the highest.

    The density dips by the fraction `prominence` on the way from a mode to any higher one.
    """
    rng = np.random.default_rng(0)
    x = draw_samples_on_host(mixture, rng, _START_COUNT)
    # Differences between draws have the density's scales and correlations.
    directions = _subtract_points(mixture, x, np.roll(x, 1, 1))
    for step_count in _STEPS_PER_AXIS:
        x, log_density = _run_random_search(mixture, x, directions, step_count * len(x), rng)
        order = np.lexsort([-log_density, -find_levels(mixture, x).sum(0)])
        x = _select_prominent(mixture, x[:, order], log_density[order], prominence)
    return x


def _run_random_search(
    mixture: DensityMixture,
    x: np.ndarray,
    directions: np.ndarray,
    step_count: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Ascend with adaptive step sizes. It needs no gradient, so it finds modes on a boundary."""
    point_count = x.shape[1]
    is_free = ~find_levels(mixture, x)
    log_density = compute_log_density(mixture, x)
    step_sizes = np.full(point_count, 0.02)
    for _ in range(step_count):
        steps = directions[:, rng.integers(directions.shape[1], size=point_count)] * step_sizes
        proposals = x + is_free * steps * rng.choice([-1, 1], point_count)
        proposals = mixture.domain.wrap(proposals).clip(mixture.low, mixture.high)
        proposed_log_density = compute_log_density(mixture, proposals)
        is_accepted = proposed_log_density > log_density
        x = np.where(is_accepted, proposals, x)
        log_density = np.maximum(proposed_log_density, log_density)
        step_sizes = np.minimum(step_sizes * np.where(is_accepted, 1.5, 0.9), 0.1)
    return x, log_density


def _select_prominent(
    mixture: DensityMixture, x: np.ndarray, log_density: np.ndarray, prominence: float
) -> np.ndarray:
    """Keep the points from which the density dips on the line to each nearby earlier point."""
    levels = np.where(find_levels(mixture, x), x, np.inf)
    spread = np.maximum(np.median(abs(x - x[:, :1]), axis=1, keepdims=True), 1e-300)
    kept: list[int] = []
    for i in range(x.shape[1]):
        # No path joins points at different point masses.
        candidates = np.flatnonzero((levels[:, :i] == levels[:, i, None]).all(0))
        offsets = _subtract_points(mixture, x, x[:, i, None])
        with np.errstate(over="ignore"):
            nearest = candidates[np.argsort(abs(offsets[:, candidates] / spread).sum(0))]
        earlier_modes = np.intersect1d(candidates, kept)
        targets = np.union1d(nearest[:_NEIGHBOR_COUNT], earlier_modes).astype(int)
        paths = x[:, i, None, None] + offsets[:, targets, None] * _PATH_FRACTIONS
        on_paths = compute_log_density(mixture, paths.reshape(len(x), -1)).reshape(paths.shape[1:])
        if (on_paths.min(1) < log_density[i] + np.log1p(-prominence) - 1e-9).all():
            kept.append(i)
    return x[:, kept]


def _subtract_points(mixture: DensityMixture, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return `a - b`, the shorter way around a periodic axis."""
    domain = mixture.domain
    return np.where(domain.periodic, domain.wrap(a - b + domain.span / 2) - domain.span / 2, a - b)
