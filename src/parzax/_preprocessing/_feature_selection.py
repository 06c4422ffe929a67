"""Univariate feature selection, which bounds the cost of very wide tables."""

import numpy as np
from scipy.sparse import csr_array


def select_features(
    z: np.ndarray, labels: np.ndarray, sample_weight: np.ndarray, feature_count: int
) -> np.ndarray:
    """Return the mask of the features that differ most between classes, in mean or in spread.

    Args:
        z: Standardised features, `(n_samples, n_features)`.
        labels: Class indices, `(n_samples,)`.
        sample_weight: Non-negative weights, `(n_samples,)`.
        feature_count: How many features to select.
    """
    memberships = csr_array((sample_weight.astype(z.dtype), (labels, np.arange(len(labels)))))
    class_weights = np.maximum(memberships.sum(1), 1e-30)[:, None]
    between_class_variance = np.zeros(z.shape[1])
    for statistic in (z, abs(z)):
        sums = memberships @ statistic
        between_class_variance += (sums**2 / class_weights).sum(0)
        between_class_variance -= sums.sum(0) ** 2 / class_weights.sum()
    ranks = np.argsort(np.argsort(-between_class_variance, kind="stable"))
    return ranks < feature_count
