"""The nearest-neighbor estimate with weights and bounds."""

import numpy as np
from compilation import jit_unoptimized
from numpy.testing import assert_allclose

from parzax import kde


def test_knn_counts_images_and_weights(rng):
    x = rng.random((40, 2))
    data = rng.random((30, 2))
    weights = rng.random(30) * (np.arange(30) > 4)
    reflections = [np.stack([-line, line, 2 - line]) for line in data[5:].T]
    images = np.concatenate([np.c_[a, b] for a in reflections[0] for b in reflections[1]])
    distances = np.linalg.norm(x[:, None] - images, axis=2)
    mass = np.tile(weights[5:], 9)[distances.argsort(1)[:, :6]].sum(1) / weights.sum()
    expected = mass / (np.pi * np.sort(distances)[:, 5] ** 2)
    for knn in (kde.knn, jit_unoptimized(kde.knn, static_argnums=2)):
        assert_allclose(knn(x, data, 6, weights=weights, bounds=(0, 1)), expected, 1e-4)


def test_histogram_sums_traced_equal_weights_without_drift():
    data = (np.arange(10**6) % 10 == 0).astype(np.float32)
    compute_density = jit_unoptimized(lambda weights: kde.histogram(data, 2, weights=weights)[1])
    assert_allclose(compute_density(np.ones_like(data)), [1.8, 0.2], rtol=1e-5)
