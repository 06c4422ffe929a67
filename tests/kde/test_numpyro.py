"""A fitted density as a NumPyro distribution."""

import jax
import numpy as np
import numpyro
import pytest
from compilation import jit_unoptimized
from numpy.testing import assert_allclose
from numpyro.distributions import Normal
from numpyro.distributions.transforms import biject_to
from numpyro.infer import MCMC, NUTS, Predictive

from parzax import kde

KEY = jax.random.key(0)


@pytest.fixture(scope="module")
def density():
    rng = np.random.default_rng(0)
    data = np.c_[rng.gamma(8, 1 / 4, 300), rng.normal(size=300), rng.beta(5, 5, 300)]
    return kde.fit(data, bounds=([0, -np.inf, 0], [np.inf, np.inf, 1]))


def test_to_numpyro_support_follows_each_axis(density):
    support = density.to_numpyro().support
    points = np.array([[1, -9, 0.5], [-1, 0, 0.5], [1, 0, 2]])
    assert support(points).tolist() == [True, False, False]
    assert_allclose(biject_to(support)(np.zeros(3)), [1, 0, 0.5])


def test_to_numpyro_batches_keep_their_shape(density):
    for marginal in (density, density.keep(0), density.keep([0])):
        distribution = marginal.to_numpyro()
        draws = distribution.sample(KEY, (2, 1))
        assert draws.shape == (2, 1, *marginal.event_shape)
        assert distribution.log_prob(draws).shape == (2, 1)


def test_to_numpyro_under_nuts_and_predictive_matches_the_conjugate_formula(density):
    prior = density.to_numpyro()

    def run_model():
        theta = numpyro.sample("theta", prior)
        numpyro.sample("y", Normal(theta[1], 1), obs=2.0)

    def draw_prior_and_posterior(key):
        chain = MCMC(NUTS(run_model), num_warmup=100, num_samples=500, progress_bar=False)
        chain.run(key)
        return Predictive(run_model, num_samples=500)(key)["theta"], chain.get_samples()["theta"]

    means = np.mean(jit_unoptimized(draw_prior_and_posterior)(KEY), axis=1)
    assert_allclose(means, [[2, 0, 0.5], [2, 1, 0.5]], atol=0.2)


def test_to_numpyro_draws_point_masses_but_has_no_bijection(rng):
    distribution = kde.fit(rng.exponential(size=200) * (np.arange(200) % 2)).to_numpyro()
    assert_allclose(distribution.log_prob(0.0), np.log(0.5), 1e-5)
    assert_allclose(np.mean(distribution.sample(KEY, (500,)) == 0), 0.5, atol=0.07)
    with pytest.raises(ValueError, match="point_masses=False"):
        biject_to(distribution.support)
