"""Regularised linear models on sparse and dense features, by nonlinear conjugate gradients."""

from collections.abc import Sequence
from typing import Any

import numpy as np

_MAX_ITERATIONS = 100
_TOLERANCE = 0.1  # of the gradient's norm over the weights'; outputs are then right to about 2%
# Of the loss without features. A smaller squared gradient is float32's rounding, and a step along
# it can diverge. Where the features tell nothing, the weights are 0 and the tolerance never holds.
_ROUNDING_FRACTION = 1e-5
_LINE_SEARCH_STEPS = 2
_OFFSET_EIGENVALUE = 30  # like that of a leading feature, so that the offset converges with them


def encode_margin_targets(labels: np.ndarray, class_count: int) -> np.ndarray:
    """Return ±1 for each class against the rest, `(n, J)`; for two classes, only the second's."""
    classes = np.arange(class_count)[1 if class_count == 2 else 0 :]
    return np.where(labels[:, None] == classes, np.float32(1), np.float32(-1))


def fit_linear_weights(
    blocks: Sequence[Any], targets: np.ndarray, sample_weight: np.ndarray, use_hinge: bool
) -> tuple[list[np.ndarray], np.ndarray]:
    """Minimise `Σᵢ cᵢ (yᵢ - w·xᵢ - b)² + ‖w‖²` for each column of targets.

    The iterates are combinations of the rows, so their size does not depend on the number of
    features. The features are centred implicitly, which removes the largest eigenvalue. The offset
    `b` is the mean target plus the weight of a constant feature.

    Args:
        blocks: Sparse or dense float32 matrices, each `(n_samples, n_block_features)`.
        targets: `(n_samples, n_outputs)`.
        sample_weight: The `cᵢ`, `(n_samples,)`.
        use_hinge: Whether targets are ±1 and a margin above 1 costs nothing, which gives a support
            vector machine with the squared hinge loss. Otherwise it is ridge regression.

    Returns:
        Each block's weights, `(n_block_features, n_outputs)`, and the offsets, `(n_outputs,)`.
    """
    costs = sample_weight.astype(np.float32)[:, None]
    fractions = costs / costs.sum()
    means = (fractions * targets).sum(0)
    baseline_losses = 1 + (costs * (targets - means) ** 2).sum(0)
    constant_square = _OFFSET_EIGENVALUE / baseline_losses  # about as many rows have a hinge loss
    coefficients = np.zeros_like(targets)
    direction = np.zeros_like(targets)
    output_direction = np.zeros_like(targets)
    outputs = np.zeros_like(targets)  # without the means
    previous_gradient = np.zeros_like(targets)
    previous_norms = np.full(targets.shape[1], np.inf, np.float32)
    for _ in range(_MAX_ITERATIONS):
        residuals, _ = _compute_residuals(outputs + means, targets, costs, use_hinge)
        gradient = residuals + coefficients
        _, output_gradient = _multiply(blocks, gradient - fractions * gradient.sum(0))
        output_gradient += constant_square * gradient.sum(0) - (fractions * output_gradient).sum(0)
        norms = _dot(gradient, output_gradient)
        is_active = norms > _ROUNDING_FRACTION * baseline_losses
        if norms[is_active].sum() <= _TOLERANCE**2 * abs(_dot(coefficients, outputs).sum()):
            break
        momentum = (norms - _dot(previous_gradient, output_gradient)) / previous_norms
        momentum = np.maximum(momentum, 0)  # Polak and Ribière's, with restarts
        direction = is_active * (momentum * direction - gradient)
        output_direction = is_active * (momentum * output_direction - output_gradient)
        previous_gradient = gradient
        previous_norms = np.where(is_active, norms, np.inf)
        for _ in range(_LINE_SEARCH_STEPS):  # Newton's, on a piecewise quadratic
            residuals, curvatures = _compute_residuals(outputs + means, targets, costs, use_hinge)
            slope = _dot(residuals + coefficients, output_direction)
            curvature = _dot(curvatures * output_direction + direction, output_direction)
            step = -slope / np.maximum(curvature, 1e-30)
            coefficients += step * direction
            outputs += step * output_direction
    weights, products = _multiply(blocks, coefficients - fractions * coefficients.sum(0))
    return weights, means + (fractions * (outputs - products)).sum(0)


def _multiply(blocks: Sequence[Any], coefficients: np.ndarray) -> tuple[list[np.ndarray], Any]:
    """Return each block's weights `Xᵀa`, and the outputs `XXᵀa` of all blocks together."""
    weights = [block.T @ coefficients for block in blocks]
    return weights, sum(block @ part for block, part in zip(blocks, weights, strict=True))


def _compute_residuals(
    outputs: np.ndarray, targets: np.ndarray, costs: np.ndarray, use_hinge: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return half the first and the second derivative of each row's loss."""
    curvatures = costs * (outputs * targets < 1) if use_hinge else costs
    return curvatures * (outputs - targets), curvatures


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("nj,nj->j", a, b)
