import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

from parzax._model_selection._stacking import fit_stacking_weights
from parzax._model_selection._task import ClassificationTask, RegressionTask


def test_stacking_weights_recover_a_mixture(rng):
    draws = rng.normal(np.where(rng.random(20_000) < 0.3, 0, 3))
    likelihoods = stats.norm.pdf(draws, [[0], [3], [9]])
    weights = np.full(20_000, 1 / 20_000)
    assert_allclose(
        fit_stacking_weights(ClassificationTask(priors=None), likelihoods, weights),
        [0.3, 0.7, 0],
        atol=0.01,
    )


def test_stacking_weights_of_independent_residuals_are_inverse_variances(rng):
    residuals = rng.normal(size=(3, 20_000)) * np.array([[1], [2], [30]])
    weights = fit_stacking_weights(RegressionTask(0, 1), residuals, np.full(20_000, 1 / 20_000))
    assert_allclose(weights, [0.8, 0.2, 0], atol=0.01)
