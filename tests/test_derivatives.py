"""Every public numerical function under `jit`, `vmap` and derivatives in both modes.

All of a function's real arguments move along one random line. Its first two derivatives along that
line must match finite differences of its values, in float64.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from compilation import jit_unoptimized
from numpy import inf
from numpy.testing import assert_allclose
from scipy.stats import norm

from parzax import bandwidth, kde, kernels, measures, mixtures, prototypes, risk, training
from parzax._utils.series import sum_series

_rng = np.random.default_rng(0)
X = _rng.uniform(0.1, 0.9, (3, 2))
DATA = _rng.uniform(0.1, 0.9, (9, 2))
LINE = _rng.beta(2, 3, 24)
SCORES = _rng.normal(size=(9, 3))
W = _rng.uniform(0.7, 1.3, 9)
S = _rng.uniform(0.7, 1.3, 9)
Z = SCORES[:, 0]
H = np.array([0.3, 0.4])
MATRIX = np.array([[0.3, 0.1], [-0.15, 0.2]])
LABELS = np.arange(9) % 3
CENTRES = _rng.random((3, 2, 2))
KEY = jax.random.key(0)
CYLINDER = {"bounds": ([0, -inf], [1, inf]), "period": [inf, 0.7]}
BOUNDS = {"bounds": (0, 1)}


def make_case(function, *args, fixed=(), **options):
    """The floating arrays among the arguments will move."""
    arrays = {n: o for n, o in options.items() if isinstance(o, np.ndarray) and o.dtype == float}
    rest = {name: option for name, option in options.items() if name not in arrays}
    return (lambda args, arrays: function(*args, *fixed, **arrays, **rest)), (args, arrays)


def compute_pdf_in_domain(x, data, h, bound, period):
    return kde.pdf(x, data, h, bounds=([bound, -inf], inf), period=[inf, period])


def wrap_prototypes(function):
    return lambda centres, metric, *rest: function(prototypes.Prototypes(centres, metric), *rest)


def compute_mixture_scores(centres, x):
    params = jax.tree.map(np.float64, mixtures.init(CENTRES, np.ones(3) / 3))
    return mixtures.scores(params._replace(centres=centres.swapaxes(0, 1)), x)


def compute_geometric(matrix, x):
    return measures.geometric(lambda x: jnp.tanh(x @ matrix), x, LABELS)


@functools.cache
def get_fitted_density():
    data = np.random.default_rng(0).beta(2, 3, (60, 2)).cumsum(1)
    return kde.fit(data, bounds=([0, -inf], inf))


def wrap_density_method(method, *fixed):
    return lambda *args: getattr(get_fitted_density(), method)(*args, *fixed)


def take_training_step(centres, x):
    objective, optimizer = training.Objective(prototypes.margins, 3), optax.sgd(0.1)
    params = prototypes.Prototypes(centres)
    state = training.State(params, optimizer.init(params), S[:3], risk.Pilot.constant(S[:3]))
    state, value = training.step(objective, optimizer, state, training.Batch(x, LABELS))
    return state.params, value


def evaluate_kernels(u):
    return [(k.pdf(u), k.logpdf(u), k.cdf(u)) for k in kernels.BY_NAME.values()]


CASES = {
    "kernels": make_case(evaluate_kernels, np.array([-0.3, 0.2])),
    "kde.logpdf": make_case(kde.logpdf, X, DATA, MATRIX, weights=W, scales=S, **CYLINDER),
    "kde.logpdf, tiled": make_case(
        kde.logpdf, LINE.repeat(6), LINE.repeat(6), 0.3, scales=S.repeat(16), **BOUNDS
    ),
    "kde.logpdf at one point": make_case(kde.logpdf, X[0], DATA, H, weights=W, **BOUNDS),
    "kde.logpdf, linear": make_case(kde.logpdf, LINE[:3], LINE, 0.3, boundary="linear", **BOUNDS),
    "kde.pdf": make_case(compute_pdf_in_domain, X, DATA, H, -0.1, 0.7),
    "kde.marginal": make_case(kde.marginal, X[:, 0], DATA, MATRIX, axes=0),
    "kde.conditional": make_case(
        kde.conditional, X, DATA, H + 0.5, given=0, kernel=kernels.triweight
    ),
    "kde.leave_one_out": make_case(kde.leave_one_out, DATA, H, weights=W, kernel=kernels.logistic),
    "kde.approximate_pdf": make_case(
        kde.approximate_pdf, LINE.repeat(90), LINE.repeat(90), 0.2, nodes=384, tolerance=1e-5
    ),
    "kde.cdf": make_case(kde.cdf, X, DATA, H, scales=S, **CYLINDER),
    "kde.quantile": make_case(
        kde.quantile, np.array([0.2, 0.9]), DATA[:, 0], 0.3, weights=W, period=1
    ),
    "kde.sample": make_case(
        lambda *a, **o: kde.sample(KEY, 5, *a, **o), DATA, MATRIX, scales=S, **BOUNDS
    ),
    "kde.levels": make_case(lambda *a: kde.levels(KEY, *a, draws=8), 0.5, DATA, H),
    "kde.grid": make_case(kde.grid, DATA[:, 0], 0.3, size=16, weights=W, bounds=(0, inf)),
    "kde.histogram": make_case(kde.histogram, DATA, bins=2, weights=W, limits=(0, 1)),
    "kde.knn": make_case(kde.knn, X, DATA, k=4, weights=W, **CYLINDER),
    "kde.regression": make_case(kde.regression, X, DATA, Z, H, weights=W),
    "Density.logpdf": make_case(wrap_density_method("logpdf"), X),
    "Density.cdf": make_case(lambda x: get_fitted_density().keep(1).cdf(x), X),
    "Density.probability": make_case(
        lambda *ends: get_fitted_density().keep(0).probability(*ends), 0.2, 0.6
    ),
    "Density.quantile": make_case(wrap_density_method("quantile"), np.array([0.2, 0.9])),
    "Density.marginal": make_case(wrap_density_method("marginal", 0), X[:, 0]),
    "Density.conditional": make_case(wrap_density_method("conditional", 0), X),
    "Density.given": make_case(
        lambda at, q: get_fitted_density().given(0, at).quantile(q), 0.4, 0.7
    ),
    "bandwidth.abramson": make_case(bandwidth.abramson, DATA, H, weights=W),
    "bandwidth.scott": make_case(bandwidth.scott, DATA, weights=W, **CYLINDER),
    "bandwidth.silverman": make_case(bandwidth.silverman, LINE),
    "bandwidth.full_matrix": make_case(bandwidth.full_matrix, DATA, weights=W),
    "bandwidth.plug_in_matrix": make_case(bandwidth.plug_in_matrix, DATA, weights=W),
    "bandwidth.sheather_jones": make_case(bandwidth.sheather_jones, LINE, **BOUNDS),
    "bandwidth.likelihood_cv": make_case(bandwidth.likelihood_cv, LINE),
    "bandwidth.least_squares_cv": make_case(bandwidth.least_squares_cv, LINE),
    "measures.hard": make_case(measures.hard, SCORES, labels=LABELS),
    "measures.softmax": make_case(lambda g, eta: measures.softmax(g, LABELS, eta), SCORES, 2.0),
    "measures.geometric": make_case(compute_geometric, SCORES[:2], DATA),
    "prototypes.scores": make_case(wrap_prototypes(prototypes.scores), CENTRES, MATRIX, DATA),
    "prototypes.margins": make_case(
        wrap_prototypes(prototypes.margins), CENTRES, MATRIX, DATA, fixed=[LABELS]
    ),
    "mixtures.scores": make_case(compute_mixture_scores, CENTRES, DATA),
    "training.step": make_case(take_training_step, CENTRES, DATA),
    "risk.parzen": make_case(
        risk.parzen, Z, labels=LABELS, widths=S[:3], priors=W[:3], costs=W, scales=S
    ),
    "risk.posterior": make_case(risk.posterior, X, Z, labels=LABELS % 2, widths=H, scales=S),
    "risk.balance": make_case(risk.balance, Z, labels=LABELS % 2, widths=H, scales=S),
}
# A search only ends near its optimum, and a lattice moves with the samples.
APPROXIMATE = {"kde.approximate_pdf", "bandwidth.sheather_jones"}
APPROXIMATE |= {"bandwidth.likelihood_cv", "bandwidth.least_squares_cv"}
# Whole numbers, containers, and the windows that by design are held still in a gradient.
NOT_DIFFERENTIABLE = {
    "measures.rivals",
    "risk.Balance",
    "risk.Pilot",
    "risk.Tuning",
    "risk.tune",
    "risk.pilot",
}
NOT_DIFFERENTIABLE |= {"risk.scales", "risk.widths", "risk.loss", "risk.estimate"}
NOT_DIFFERENTIABLE |= {"risk.compute_loss_from_logits"}
# Those that run on the host, and refuse a trace.
NOT_DIFFERENTIABLE |= {"kde.fit", "kde.confidence_band", "kde.entropy", "kde.mutual_information"}
NOT_DIFFERENTIABLE |= {"kde.regression_bandwidth", "kde.Band", "kde.Density"}


def restrict_to_line(function, args):
    leaves, structure = jax.tree.flatten(args)
    rng = np.random.default_rng(1)
    directions = [rng.uniform(-0.3, 0.3, np.shape(leaf)) for leaf in leaves]

    def value(t):
        moved = [leaf + t * direction for leaf, direction in zip(leaves, directions, strict=True)]
        results = jax.tree.leaves(function(*structure.unflatten(moved)))
        results = jnp.concatenate([result.ravel() for result in results])
        return results @ np.cos(np.arange(len(results)))

    return value


@pytest.mark.parametrize("name", CASES)
def test_derivatives_match_finite_differences(name):
    step, tolerance = (0.005, 0.1) if name in APPROXIMATE else (1e-4, 1e-4)
    get_fitted_density()  # on the host, before any trace
    with jax.enable_x64():
        value = restrict_to_line(*CASES[name])

        def compute_derivatives(t):
            # Forward over reverse, as `jax.hessian` is, with each lower order kept on the way.
            (values, backward), (forward, curvature) = jax.jvp(
                jax.value_and_grad(value), (t,), (1.0,)
            )
            return values, backward, forward, curvature

        compute = jit_unoptimized(jax.vmap(compute_derivatives))
        values, backward, forward, curvature = map(np.asarray, compute(np.array([-step, 0, step])))
    assert abs(backward[1]) > 1e-4
    assert_allclose(forward, backward, 1e-6)
    assert_allclose(backward[1], (values[2] - values[0]) / (2 * step), tolerance)
    assert_allclose(curvature[1], (backward[2] - backward[0]) / (2 * step), tolerance, 1e-7)


def test_cases_cover_every_public_function():
    for module in (bandwidth, kde, measures, risk):
        prefix = module.__name__.removeprefix("parzax.")
        assert {f"{prefix}.{name}" for name in module.__all__} <= CASES.keys() | NOT_DIFFERENTIABLE


def test_series_has_third_derivative_in_mixed_modes():
    def compute_partial_sum(x, count):
        return sum_series(lambda i, x: jnp.sin((i + 1) * x), count, x)

    terms, counts = np.arange(1, 6), np.array([0, 2, 5])
    expected = np.append(0, np.cumsum(-(terms**3) * np.cos(0.3 * terms)))[counts]
    for modes in [(jax.jacrev,) * 3, (jax.jacfwd, jax.jacrev, jax.jacfwd)]:
        third = modes[0](modes[1](modes[2](compute_partial_sum)))
        assert_allclose(jax.jit(jax.vmap(third, (None, 0)))(0.3, counts), expected, 1e-4)


def test_hessian_is_accurate_in_float32():
    def compute_sum(point):
        bounded_logpdf = kde.logpdf(point[0], [0.1, 0.5, 2], 0.5, bounds=(0, inf))
        return bounded_logpdf + kde.quantile(point[1], np.zeros(1), 1.0)

    hessian, z = jit_unoptimized(jax.hessian(compute_sum))(np.array([1, 0.9])), norm.ppf(0.9)
    assert_allclose(hessian, np.diag([1.784, z / norm.pdf(z) ** 2]), 1e-3)


def test_second_derivative_rules_apply_inside_scan():
    def compute_sum(h):
        return (
            kde.quantile(0.9, np.zeros(1), h) ** 2
            + 2 * kde.logpdf(np.zeros(130), np.ones(130), h).mean()
        )

    def compute_in_scan(h):
        return jax.lax.map(compute_sum, jnp.stack([h, h])).mean()

    curvature = jit_unoptimized(jax.grad(jax.grad(compute_in_scan)))(1.0)
    assert curvature == pytest.approx(2 * norm.ppf(0.9) ** 2 - 4, 1e-3)


def test_sample_rejects_derivative_in_weights():
    def mean(t, h):
        return kde.sample(KEY, 9, [0.0, 1.0], h, weights=[1 - t, t]).mean()

    with pytest.raises(TypeError, match="no derivative in `weights`"):
        jax.grad(jax.jit(mean))(0.5, 1.0)
    jax.eval_shape(jax.grad(jax.jit(mean), 1), 0.5, 1.0)
