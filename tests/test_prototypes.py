from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp

from parzax import measures, mixtures, prototypes, risk
from parzax.prototypes import Prototypes


def closed_form(params, x, labels):
    return prototypes.margins(params, x, labels)


def by_autodiff(params, x, labels):
    return measures.geometric(partial(prototypes.scores, params), x, labels)


@pytest.mark.parametrize("learned", [False, True])
def test_scores_and_margins(rng, learned):
    centres, x, labels = rng.normal(size=(3, 2, 4)), rng.normal(size=(40, 4)), np.arange(40) % 3
    matrix = rng.normal(size=(4, 4)) if learned else np.eye(4)
    params = Prototypes(jnp.array(centres), jnp.array(matrix) if learned else None)
    squares = (((x[:, None, None] - centres) @ matrix) ** 2).sum(3)
    assert_allclose(prototypes.scores(params, x), -squares.min(2), 1e-4, 1e-4)

    def margin(row, label):
        is_label = np.arange(3)[:, None] == np.full(2, label)
        p, q = (centres[side][squares[row][side].argmin()] for side in (is_label, ~is_label))
        gap = squares[row][is_label].min() - squares[row][~is_label].min()
        return gap / (2 * np.linalg.norm((p - q) @ matrix @ matrix.T))

    expected = [margin(*pair) for pair in enumerate(labels)]
    assert_allclose(closed_form(params, x, labels), expected, atol=1e-4)
    assert_allclose(by_autodiff(params, x, labels), expected, atol=1e-4)
    slopes = [
        jax.grad(lambda p, f=f: f(p, x, labels).sum())(params) for f in (closed_form, by_autodiff)
    ]
    jax.tree.map(partial(assert_allclose, rtol=1e-2, atol=1e-3), *slopes)


@pytest.mark.parametrize("measure", [closed_form, by_autodiff])
@pytest.mark.parametrize("other", [[0.0, 0.0], [1.0, 1.0]], ids=["coincident", "apart"])
def test_gradients_are_finite_on_a_prototype(measure, other):
    params = Prototypes(jnp.array([[[0.0, 0.0]] * 2, [other] * 2]), jnp.eye(2))
    x, labels = jnp.array([[0.0, 0.0], [1.0, 1.0], [0.3, -2.0]]), jnp.array([0, 1, 0])
    gradient = jax.grad(lambda p: risk.parzen(measure(p, x, labels), labels, 0.5))(params)
    assert all(jnp.isfinite(leaf).all() for leaf in gradient)


def test_the_start_finds_each_class_s_clusters(rng):
    positions = np.array([[0.0, 10, 20], [100, 110, 120]])
    x, labels = positions.repeat(50)[:, None] + rng.normal(0, 0.1, (300, 1)), np.arange(300) // 150
    start = jax.jit(partial(prototypes.init, per_class=3, classes=2))(jax.random.key(0), x, labels)
    assert_allclose(np.sort(start.centres[..., 0]), positions, atol=0.1)


def test_a_mixture_is_a_mixture_of_student_densities(rng, monkeypatch):
    monkeypatch.setattr(mixtures, "SAMPLE_VARIANCE", 0)
    shapes = [
        (2, 3, 4),
        (2, 3),
        (3,),
        (4,),
        (3, 4),
        (2, 3, 1),
        (2, 3, 4),
        (),
        (),
        (4, 4),
        (3, 4, 4),
    ]
    p = mixtures.Mixture(*(rng.normal(0.5, 0.2, shape) for shape in shapes))
    x = rng.normal(size=(10, 4))
    precision = np.exp(
        p.axis_precision + p.class_precision + p.prototype_precision + p.own_precision
    )

    def part(k, j):
        shear = np.tril(p.shear + p.class_shear[j], -1) + np.eye(4)
        shape = np.linalg.inv(shear.T * precision[k, j] @ shear)
        density = stats.multivariate_t(p.centres[k, j], shape, np.exp(3 * p.tail))
        return density.logpdf(x) + p.offsets[k, j] + p.class_offsets[j]

    expected = logsumexp([[part(k, j) for j in range(3)] for k in range(2)], 0).T
    assert np.ptp(mixtures.scores(p, jnp.array(x)) - expected) < 1e-3


@pytest.mark.parametrize(("dtype", "offset"), [(np.uint8, 0), (np.float64, 1e12)])
def test_prototypes_keep_precision_of_integer_and_float64_centres(dtype, offset):
    params = Prototypes(dtype([[[200 + offset]], [[100 + offset]]]))
    x = dtype([[190 + offset]])
    assert_allclose(prototypes.margins(params, x, [0]), [-40], rtol=1e-5)
    assert_allclose(prototypes.scores(params, x), [[-100, -8100]])


def test_margins_raise_or_give_nan_for_nan_prototype():
    params = Prototypes(np.array([[[0.0]], [[np.nan]], [[5.0]]]))
    x = np.ones((3, 1))
    with pytest.raises(ValueError, match="centres"):
        prototypes.margins(params, x, np.arange(3))
    assert np.isnan(jax.jit(prototypes.margins)(params, x, np.arange(3))).all()


def test_mixture_scores_convert_and_check_samples():
    params = mixtures.init([[[0, 0]], [[100, 100]]], [1, 1])
    expected = mixtures.scores(params, np.float32([[99, 99]]))
    assert_allclose(mixtures.scores(params, np.uint8([[99, 99]])), expected)
    assert_allclose(mixtures.scores(params, [[99, 99]]), expected)
    with pytest.raises(ValueError, match="`x` has shape"):
        mixtures.scores(params, np.ones((3, 1)))


def test_mixture_with_zero_prior_has_finite_gradient():
    params = mixtures.init([[[0.0]], [[1.0]], [[2.0]]], [0.5, 0.5, 0])

    def compute_loss(params):
        return -jax.nn.log_softmax(mixtures.scores(params, np.ones(1)))[0]

    gradient = jax.jit(jax.grad(compute_loss))(params)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient))
