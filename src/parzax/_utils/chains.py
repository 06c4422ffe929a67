"""Samples that come from a Markov chain, and so carry less information than independent ones.

A chain shows in the order of the rows: a rejected step repeats a state, and an accepted one stays
near it. The rows may also interleave several walkers, as emcee's flat chain does.
"""

from typing import NamedTuple

import jax
import numpy as np

from parzax._utils.arrays import get_namespace, on_host, segment_sum, stop_gradient
from parzax._utils.types import AnyArray

_MIN_STATES = 50  # of a chain; fewer could be a table of counts, written out
_MAX_TAIL_ROWS = 2**15  # examined from the end, where the chain has converged
_MIN_STRIDES = 12  # in the examined rows, of a chain that mixes; slower change is a trend
_REPEAT_THRESHOLD = 0.05  # of the rows: as many repeats do no harm, and any table may have them
_MAX_WALKERS = 256
_SCREENING_ROWS = 2048  # suffice to recognise independent samples


class _Chain(NamedTuple):
    weights: AnyArray  # with each run of repeats merged into its first row
    stride: AnyArray
    state_indices: AnyArray  # of each row, among the chain's distinct states


def independent_weights(x: AnyArray, weights: AnyArray) -> tuple[AnyArray, AnyArray]:
    """Return weights with a chain's repeats merged, and its stride, for `(d, n)` samples in order.

    The stride is about the number of states after which half their correlation is gone. It is 1
    for samples that are independent, or merely sorted.
    """
    chain = _analyse_chain(x, weights)
    return chain.weights, chain.stride


def thinned_weights(x: AnyArray, weights: AnyArray) -> AnyArray:
    """`independent_weights`, with weight left on only two states in each stride.

    With fewer, a slow chain's selectors oversmooth; with all, cross-validation sees its steps.
    """
    merged, stride, state_indices = _analyse_chain(x, weights)
    if merged is weights:
        return weights
    xp = get_namespace(merged, stride)
    thinned = xp.where(state_indices % xp.maximum(stride // 2, 1) == 0, merged, 0)
    thinned = xp.where((thinned > 0).sum() > 1, thinned, weights)
    return thinned / thinned.sum()


def _analyse_chain(x: AnyArray, weights: AnyArray) -> _Chain:
    x = stop_gradient(x)
    size = x.shape[1]
    if size < _MIN_STATES or (on_host(x) and _is_clearly_independent(x[:, -_SCREENING_ROWS:])):
        return _Chain(weights=weights, stride=1, state_indices=0)
    xp = get_namespace(x)  # concrete samples stay on the host even if their weights are traced
    weights_xp = get_namespace(x, weights)
    order = xp.argsort(xp.arange(size) % _count_walkers(x), stable=True)
    x = x[:, order]
    weights = weights_xp.asarray(weights)[order]
    is_move = xp.append(True, (x[:, 1:] != x[:, :-1]).any(0))
    tail = x[:, -_MAX_TAIL_ROWS:]
    acceptance_rate = is_move[-_MAX_TAIL_ROWS:].mean()

    # A chain moves both ways, and its rows tie with their neighbours far more than by chance.
    steps = xp.diff(tail, axis=1)
    up_counts = (steps > 0).sum(1)
    down_counts = (steps < 0).sum(1)
    is_unsorted = (
        4 * xp.minimum(up_counts, down_counts) >= xp.maximum(up_counts, down_counts)
    ).all()
    chance_tie_rate = (tail == xp.roll(tail, tail.shape[1] // 2, 1)).all(0).mean()
    has_repeats = (
        is_unsorted
        & (is_move.sum() >= _MIN_STATES)
        & (1 - acceptance_rate > 4 * chance_tie_rate + _REPEAT_THRESHOLD + 10 / size)
    )
    is_new_state = is_move | ~has_repeats
    state_indices = xp.cumsum(is_new_state) - 1
    state_weights = segment_sum(weights, state_indices, size)
    merged = weights_xp.where(is_new_state, state_weights[state_indices], 0)

    half_life = _estimate_half_life(tail) * xp.where(has_repeats, acceptance_rate, 1)
    stride = xp.maximum(xp.floor(half_life).astype(np.int32), 1)
    inverse_order = xp.argsort(order)
    return _Chain(
        weights=merged[inverse_order],
        stride=xp.where(is_unsorted, stride, 1),
        state_indices=state_indices[inverse_order],
    )


def _count_walkers(x: AnyArray) -> AnyArray:
    """Return the lag at which states repeat, if one stands out; else 1."""
    xp = get_namespace(x)
    max_lag = min(_MAX_WALKERS, x.shape[1] // 4)
    rows = np.arange(-min(_SCREENING_ROWS // 4, x.shape[1] - max_lag), 0)
    # One number for each row, so that the cost does not grow with the columns.
    projection = (xp.sin(np.arange(1, len(x) + 1))[:, None] * x[:, rows[0] - max_lag :]).sum(0)
    lags = np.arange(1, max_lag + 1)
    tie_rates = (projection[rows - lags[:, None]] == projection[rows]).mean(1)
    return xp.where(tie_rates.max() > 4 * xp.median(tie_rates) + 0.1, xp.argmax(tie_rates) + 1, 1)


def _estimate_half_life(x: AnyArray) -> AnyArray:
    """Return the first power of 2 of rows across which every rank correlation is below a half.

    It is 1 if the correlation does not go on falling, as in a table sorted by group.
    """
    xp = get_namespace(x)
    ranks = np.stack(list(map(_compute_ranks, x))) if on_host(x) else jax.vmap(_compute_ranks)(x)
    ranks = ranks - ranks.mean(1, keepdims=True)
    ranks = ranks / xp.maximum(ranks.std(1, keepdims=True), 1e-9)
    lags = 2 ** np.arange(int(np.log2(x.shape[1] / _MIN_STRIDES)) + 1)
    correlations = xp.stack([(ranks[:, lag:] * ranks[:, :-lag]).mean(1).max() for lag in lags])
    index = xp.argmax(correlations < 0.5)
    later_correlation = correlations[xp.minimum(index + 2, len(lags) - 1)]
    is_mixing = (index < len(lags) - 2) & (later_correlation < 0.25)
    return xp.where(is_mixing, 2**index, 1)


def _compute_ranks(values: AnyArray) -> AnyArray:
    """Ties share a rank: breaking them by position would introduce a correlation."""
    xp = get_namespace(values)
    return xp.searchsorted(xp.sort(values), values) / len(values)


def _is_clearly_independent(x: np.ndarray) -> bool:
    """Return whether no state repeats, and neighbours differ about as much as distant rows."""
    near = abs(np.diff(x, axis=1))
    far = abs(x - np.roll(x, x.shape[1] // 2, 1))[:, 1:]
    if near.any(0).mean() < far.any(0).mean() - 0.01:
        return False
    is_uncorrelated = ((near < far).mean(1) - (near > far).mean(1)).max() < 0.14
    return bool(is_uncorrelated and (np.diff(np.sort(x[0])).all() or _count_walkers(x) == 1))
