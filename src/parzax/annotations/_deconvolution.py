"""Nonparametric maximum likelihood for the distribution of the items' posteriors."""

from parzax._utils.arrays import get_namespace
from parzax.annotations._backend import Array, iterate_steps, multiply_matrices

# EM stops early, so that the estimate stays near the prior where the votes do not constrain it.
_EM_STEPS = 50
_PROFILE_STEPS = 400
_MAX_MOMENTUM = 0.99
_MULTIPLIER_COUNT = 5
_BLOCK_ROWS = 64  # BLAS multiplies such small blocks without packing them, in half the time
_MIN_LIKELIHOOD = 1e-10
_MIN_WEIGHT = 1e-25  # keeps logarithms finite


def fit_mixture(likelihoods: Array, frequencies: Array, prior: Array) -> Array:
    """Return the weight of each grid point after EM, `(n_grid,)`.

    Args:
        likelihoods: Of each pattern of votes under each grid point, `(n_patterns, n_grid)`.
        frequencies: Of the patterns, summing to 1, `(n_patterns,)`.
        prior: The initial weights, `(n_grid,)`.
    """

    def update_weights(_: int, weights: Array) -> Array:
        return _normalize_weights(weights * _compute_gradient(likelihoods, frequencies, weights))

    return iterate_steps(_EM_STEPS, update_weights, prior)


def compute_profile_limits(
    likelihoods: Array,
    frequencies: Array,
    risks: Array,
    item_count: Array,
    z_scores: Array,
) -> Array:
    """Return the least and greatest mean risk that the likelihood allows, `(2, n_z_scores)`.

    With `L` the mean log likelihood, the mixture `w` may lose `z² / (2 n)` of the maximum. By
    Lagrangian duality, each multiplier `λ > 0` gives the upper limit

        (max_w [L(w) + λ risk(w)] - max_w L(w) + z² / (2 n)) / λ,

    and each negative one a lower limit. The objective is concave, so adding the Frank-Wolfe gap
    to it keeps a limit valid before convergence. The tightest limits are returned.
    """
    xp = get_namespace(likelihoods)
    # The best multiplier is about `z / (sqrt(n) sd)`, where `sd` is from 1/16 to 1. The ascent
    # converges slowly for small multipliers, so the largest is never small.
    smallest = 1.5 / xp.sqrt(item_count)
    magnitudes = xp.geomspace(smallest, xp.maximum(16 * smallest, 0.25), _MULTIPLIER_COUNT)
    multipliers = xp.concatenate([xp.zeros(1), -magnitudes, magnitudes])
    # A constant in the linear term changes no maximizer, and makes EM's factors positive.
    linear_terms = multipliers[:, None] * risks - xp.minimum(multipliers[:, None], 0)

    # The ascent is twice as fast in float32, if no product is subnormal. The limits hold anyway.
    rounded_likelihoods = (likelihoods * (likelihoods > _MIN_LIKELIHOOD)).astype(xp.float32)
    likelihood_blocks = _split_into_blocks(rounded_likelihoods)
    frequency_blocks = _split_into_blocks(frequencies.astype(xp.float32)[:, None]).mT

    def update_logits(step: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        logits, previous_logits = state
        momentum = xp.minimum(step / (step + 3), _MAX_MOMENTUM)  # Nesterov's schedule
        extrapolated = logits + momentum * (logits - previous_logits)
        weights = _normalize_weights(xp.exp(extrapolated - extrapolated.max(axis=1, keepdims=True)))
        rounded_weights = weights.astype(xp.float32)
        block_gradients = _compute_gradient(likelihood_blocks, frequency_blocks, rounded_weights)
        gradient = block_gradients.sum(axis=0)
        return xp.log(_normalize_weights(weights * (gradient + linear_terms))), logits

    initial = xp.zeros_like(linear_terms)
    logits, _ = iterate_steps(_PROFILE_STEPS, update_logits, (initial, initial))
    weights = xp.exp(logits)
    marginals = multiply_matrices(weights, likelihoods.T)
    log_ratios = multiply_matrices(xp.log(marginals / marginals[0]), frequencies)
    gradients = _compute_gradient(likelihoods, frequencies, weights) + linear_terms
    duality_gaps = gradients.max(axis=1) - (weights * gradients).sum(axis=1)
    log_ratio_bounds = log_ratios - log_ratios.max() + duality_gaps
    critical_values = z_scores**2 / (2 * item_count)
    slacks = log_ratio_bounds[1:, None] + critical_values
    limits = multiply_matrices(weights, risks)[1:, None] + slacks / multipliers[1:, None]
    lower_limits, upper_limits = xp.split(limits, 2)
    return xp.stack([lower_limits.max(axis=0), upper_limits.min(axis=0)])


def _split_into_blocks(matrix: Array) -> Array:
    """Return `(n_blocks, block_rows, n_columns)`, with rows of zeros to fill the last block."""
    block_rows = min(_BLOCK_ROWS, len(matrix))
    padded = get_namespace(matrix).pad(matrix, ((0, -len(matrix) % block_rows), (0, 0)))
    return padded.reshape(-1, block_rows, matrix.shape[1])


def _compute_gradient(likelihoods: Array, frequencies: Array, weights: Array) -> Array:
    """Return the gradient of the mean log likelihood in the mixture `weights`."""
    marginals = multiply_matrices(weights, likelihoods.mT) + _MIN_WEIGHT
    return multiply_matrices(frequencies / marginals, likelihoods)


def _normalize_weights(weights: Array) -> Array:
    weights = weights.clip(min=_MIN_WEIGHT)
    return weights / weights.sum(axis=-1, keepdims=True)
