"""The paper's estimate of a model's risk: its misclassification measures, smoothed by a window."""

import jax.numpy as jnp
import numpy as np

from parzax import risk
from parzax._models import Outcomes
from parzax._utils.compiling import tuned_jit
from parzax._utils.types import Array

_BLOCK_ROWS = 2048  # in one call, so that every table uses the same program
_MAX_CLASSES = 8  # that have windows of their own; further classes share them


def compute_parzen_risk(measures: np.ndarray, outcomes: Outcomes) -> float:
    """Return `risk.estimate` of the measures, with windows fitted to one block of the rows."""
    order = np.random.default_rng(0).permutation(len(measures))
    blocks = np.resize(order, (-(-len(order) // _BLOCK_ROWS), _BLOCK_ROWS))
    weights = np.pad(outcomes.weights[order], (0, blocks.size - len(order))).astype(np.float32)
    measures = measures.astype(np.float32)
    labels = (outcomes.labels % _MAX_CLASSES).astype(np.int32)
    class_count = 2 if len(outcomes.priors) == 2 else _MAX_CLASSES
    # The rows that only fill the first block form one more class.
    padded_labels = np.where(np.arange(_BLOCK_ROWS) < len(order), labels[blocks[0]], class_count)
    windows = _fit_windows(measures[blocks[0]], padded_labels, class_count + 1)
    total = 0.0
    for rows, block_weights in zip(blocks, weights.reshape(blocks.shape), strict=True):
        block_risk = _compute_block_risk(measures[rows], labels[rows], block_weights, *windows)
        total += float(block_weights.sum()) * float(block_risk)
    return total


@tuned_jit("class_count", one_core=True, optimization_level=0)
def _fit_windows(measures: Array, labels: Array, class_count: int) -> tuple[Array, risk.Pilot]:
    labels = jnp.asarray(labels)
    pilot = risk.pilot(measures, labels, class_count)
    scales = pilot.scales(measures, labels)
    return risk.widths(measures, labels, classes=class_count, scales=scales, pools=32) / 2, pilot


@tuned_jit(one_core=True, optimization_level=0)
def _compute_block_risk(
    measures: Array, labels: Array, weights: Array, widths: Array, pilot: risk.Pilot
) -> Array:
    scales = pilot.scales(measures, labels)
    return risk.parzen(measures, labels, widths, scales=scales, weights=weights)
