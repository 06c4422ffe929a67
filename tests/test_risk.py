import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from compilation import jit_unoptimized
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

from parzax import bandwidth, kernels, measures, risk


@pytest.fixture
def sample(rng):
    labels = (rng.random(200) < 0.3).astype(int)
    return rng.normal(-1, 1 + labels), labels, rng.uniform(0.5, 2, 200)


def draw_threshold_measures(rng, size, threshold):
    """Measures of the rule `x > threshold` for unit normals at -1 and 1."""
    labels = rng.integers(2, size=size)
    return (rng.normal(2 * labels - 1) - threshold) * (1 - 2 * labels), labels


def test_parzen_matches_formula(sample):
    z, labels, scales = sample
    widths = np.array([0.2, 0.5])
    errors = stats.norm.cdf(z / (scales * widths[labels]))
    assert_allclose(risk.parzen(z, labels, widths, scales=scales), errors.mean(), 1e-5)
    expected = 0.1 * errors[labels == 0].mean() + 0.9 * errors[labels == 1].mean()
    assert_allclose(risk.parzen(z, labels, widths, scales=scales, priors=[1, 9]), expected, 1e-5)
    weighted = risk.parzen(z, labels, widths, scales=scales, weights=scales, costs=labels + 1)
    assert_allclose(weighted, np.average(errors * (labels + 1), weights=scales), 1e-5)


def test_parzen_equals_integral_of_measure_density(sample):
    z, labels, _ = sample
    line = np.linspace(0, 10, 5001)
    areas = [np.trapezoid(reference.pdf(line, z[labels == j], 0.7, "cosine"), line) for j in (0, 1)]
    expected = np.bincount(labels) @ areas / 200
    assert_allclose(risk.parzen(z, labels, 0.7, kernel=kernels.cosine), expected, 1e-4)
    assert_allclose(risk.parzen(z, labels, 1e-9), (z > 0).mean(), 1e-5)


def test_widths_maximise_the_left_out_likelihood(sample):
    z, labels, scales = sample
    candidates = np.geomspace(0.1, 2, 300)
    for j, width in enumerate(risk.widths(z, labels, scales=scales)):
        is_member = labels == j
        log_likelihoods = [
            np.log(reference.left_out(z[is_member], h, scales=scales[is_member])).sum()
            for h in candidates
        ]
        assert_allclose(width, candidates[np.argmax(log_likelihoods)], 0.02)
    assert_allclose(risk.widths(z, labels)[0], bandwidth.likelihood_cv(z[labels == 0]), 0.01)


def test_scales_remove_bias_of_heavy_tails(rng):
    z = rng.standard_t(1.5, 3000) - 1.5
    labels = np.zeros(3000, int)
    scales = risk.scales(z, labels)
    counted = (z > 0).mean()
    assert stats.spearmanr(scales, abs(z + 1.5)).statistic > 0.9
    assert risk.parzen(z, labels, risk.widths(z, labels)) > counted + 0.04
    assert abs(risk.loss(z, labels) - counted) < 0.015


def test_loss_handles_absent_single_and_constant_classes():
    z = jnp.array([-1.0, 0.5, -2.0, 0.3, -1.0, -1.0])
    labels = jnp.array([0, 0, 0, 2, 3, 3])
    value, gradient = jit_unoptimized(jax.value_and_grad(lambda z, y: risk.loss(z, y, classes=5)))(
        z, labels
    )
    assert 0 < value < 1
    assert (gradient > 0).all()


def test_posterior_recovers_true_posterior(rng):
    z = draw_threshold_measures(rng, 40_000, 0)
    points = np.array([-1.0, 0.0, 0.5])
    assert_allclose(risk.posterior(points, *z, 0.1), expit(-2 * points), atol=0.03)


def test_balance_holds_only_at_bayes_boundary(rng):
    right, wrong = (risk.balance(*draw_threshold_measures(rng, 20_000, t), 0.1) for t in (0, 0.3))
    assert_allclose(right.sides, stats.norm.pdf(1) / 2 * (1 - np.eye(2)), atol=0.01)
    assert abs(right.gap[0, 1]) < 3 * right.error[0, 1]
    assert wrong.gap[1, 0] > 8 * wrong.error[1, 0]


def test_balance_error_matches_repeated_samples(rng):
    z, labels = draw_threshold_measures(rng, (400, 500), 0)
    results = jax.vmap(lambda z, y: risk.balance(z, y, 0.2, classes=2))(z, labels)
    assert_allclose(results.error[:, 0, 1].mean(), results.gap[:, 0, 1].std(), 0.1)


def test_balance_patches_expose_cancelling_errors(rng):
    z, labels = np.hstack([draw_threshold_measures(rng, 10_000, t) for t in (-0.4, 0.4)])
    labels = labels.astype(int)
    patches = np.eye(2).repeat(10_000, 0)
    assert risk.balance(z, labels, 0.1).imbalance < 9
    assert risk.balance(z, labels, 0.1, patches=patches).imbalance > 50


def test_balance_and_posterior_are_pairwise_for_three_classes(rng):
    z = rng.normal(size=90)
    labels = np.arange(90) % 3
    rivals = (labels + rng.integers(1, 3, 90)) % 3
    sides = np.zeros((3, 3))
    np.add.at(sides, (labels, rivals), stats.norm.pdf(z, 0, 0.5) / 90)
    assert_allclose(risk.balance(z, labels, 0.5, rivals=rivals).sides, sides, 1e-4)
    posterior = risk.posterior([0.0], z, labels, 0.5, pair=(2, 1), rivals=rivals)
    assert_allclose(posterior, sides[2, 1] / (sides[2, 1] + sides[1, 2]), 1e-4)
    with pytest.raises(ValueError, match="`rivals` are needed"):
        risk.balance(z, labels, 0.5)


@pytest.mark.parametrize(
    ("z", "labels", "widths", "message"),
    [
        ([np.nan, 1], [0, 1], 1.0, "`measures` is not finite"),
        ([0, 1], [0, 7], [1.0, 1.0], "`labels` are out of range"),
        ([0, 1], [0, 1], 0.0, "`widths` must be finite and above 0"),
    ],
)
def test_parzen_raises_or_gives_nan_for_bad_values(z, labels, widths, message):
    with pytest.raises(ValueError, match=message):
        risk.parzen(z, labels, widths)
    assert np.isnan(jit_unoptimized(risk.parzen)(*map(jnp.array, (z, labels, widths))))


def test_tuning_applies_to_other_measures(sample):
    z, labels, _ = sample
    tuning = risk.tune(z, labels)
    widths, scales = (np.asarray(part) for part in tuning.windows(z + 0.3, labels))
    spreads = widths[labels] * scales
    slope = jax.grad(lambda z: risk.loss(z, labels, tuning=tuning))(z + 0.3)
    assert_allclose(slope, stats.norm.pdf(z + 0.3, 0, spreads) / 200, 1e-3, 1e-8)
    assert_allclose(widths, risk.widths(z, labels, scales=risk.scales(z, labels)), 0.1)


def test_pilot_accepts_keyword_arguments():
    pilot = risk.pilot(measures=np.array([0.0, 2.0, 5.0]), labels=np.array([0, 0, 1]), classes=2)
    assert pilot.centres.tolist() == [1, 5]


@pytest.fixture(scope="module")
def batch():
    """Logits `(4, 12, 3)`, their labels, and a mask that keeps 30 of the 48."""
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=(4, 12))
    logits = rng.normal(size=(4, 12, 3)) + 2 * np.eye(3)[labels]
    return logits, labels, np.arange(12) < np.array([[12], [3], [9], [6]])


@jit_unoptimized
def compute_masked_loss_and_gradient(logits, labels, mask):
    return jax.value_and_grad(risk.compute_loss_from_logits)(logits, labels, mask=mask)


@pytest.mark.parametrize(("logit_fill", "label_fill"), [(np.nan, -100), (1e30, 3)])
def test_loss_from_logits_equals_loss_of_unmasked_samples(batch, logit_fill, label_fill):
    logits, labels, mask = batch
    kept_measures = measures.hard(logits[mask], labels[mask])
    widths, scales = map(
        np.asarray, risk.tune(kept_measures, labels[mask]).windows(kept_measures, labels[mask])
    )
    spreads = widths[labels[mask]] * scales
    logits = np.where(mask[..., None], logits, logit_fill)
    padded_labels = np.where(mask, labels, label_fill)
    value, gradient = compute_masked_loss_and_gradient(logits, padded_labels, mask)
    assert_allclose(value, stats.norm.cdf(kept_measures, 0, spreads).mean(), 1e-3)
    label_gradient = np.asarray(gradient)[mask, labels[mask]]
    assert_allclose(label_gradient, -stats.norm.pdf(kept_measures, 0, spreads) / 30, 5e-3, 1e-6)
    assert (np.asarray(gradient)[~mask] == 0).all()


def test_loss_from_logits_is_zero_for_fully_masked_batch(batch):
    logits, labels, mask = batch
    value, gradient = compute_masked_loss_and_gradient(logits, labels, np.zeros_like(mask))
    assert value == 0
    assert (gradient == 0).all()


def test_loss_from_logits_passes_weights_and_priors_to_loss(batch):
    logits, labels, mask = batch
    options = {"priors": [1, 2, 5], "weights": np.linspace(1, 3, 30)}
    expected = risk.loss(measures.hard(logits[mask], labels[mask]), labels[mask], **options)
    actual = risk.compute_loss_from_logits(logits[mask], labels[mask], **options)
    assert_allclose(actual, expected, 1e-6)


def test_loss_from_logits_is_nan_for_traced_label_out_of_range(batch):
    logits, labels, mask = batch
    assert np.isnan(compute_masked_loss_and_gradient(logits, labels + 1, mask)[0])


@pytest.mark.parametrize(
    ("logits", "labels", "mask", "message"),
    [
        ([0.0], 0, None, "`logits` has shape"),
        ([[0.0, np.nan]], [0], None, "`logits` holds NaN"),
        ([[0.0, 1.0]], [[1, 0]], None, "`labels` has shape"),
        ([[0.0, 1.0]], [2], None, "`labels` are out of range"),
        ([[0.0, 1.0]], [0], [True, False], "`mask` has shape"),
        ([[0.0, 1.0]], [0], [0.5], "`mask` must hold only"),
    ],
)
def test_loss_from_logits_rejects_bad_arguments(logits, labels, mask, message):
    with pytest.raises(ValueError, match=message):
        risk.compute_loss_from_logits(logits, labels, mask=mask)


@pytest.mark.parametrize("transform", [lambda function: function, jit_unoptimized])
def test_parzen_applies_priors_without_float32_drift(transform):
    labels = (np.arange(10**6) % 10 == 0).astype(np.int32)
    value = transform(risk.parzen)(2.0 * labels - 1, labels, 0.01, priors=np.ones(2))
    assert_allclose(value, 0.5, atol=2e-4)


def test_parzen_rejects_priors_on_absent_classes_only():
    with pytest.raises(ValueError, match="`priors` are 0"):
        risk.parzen([1.0, 2.0], [0, 0], 1.0, priors=[0, 1])


def test_pilot_and_tuning_check_labels():
    with pytest.raises(ValueError, match="out of range"):
        risk.pilot([1.0, 2.0], [0, 2], 2)
    tuning = risk.Tuning(np.ones(2), risk.Pilot.constant(np.ones(2)))
    _, scales = jit_unoptimized(tuning.windows)(np.ones(2), np.array([0, 2]))
    assert np.isnan(scales).all()


def test_compute_loss_from_logits_gives_zero_for_empty_batch_with_zero_prior():
    tuning = risk.Tuning(np.ones(2), risk.Pilot.constant(np.ones(2)))
    options = {"mask": False, "priors": [0, 1], "tuning": tuning}
    assert risk.compute_loss_from_logits(np.ones((2, 2)), [1, 1], **options) == 0


def test_posterior_rejects_pair_of_one_class():
    with pytest.raises(ValueError, match="`pair`"):
        risk.posterior(0.0, [-1.0, -1.0], [0, 1], 1.0, pair=(1, 1))


def test_compute_loss_from_logits_counts_samples_with_one_allowed_class(rng):
    logits = rng.normal(size=(40, 2)).astype(np.float32)
    labels = np.arange(40) % 2
    compute = jit_unoptimized(jax.value_and_grad(risk.compute_loss_from_logits))
    expected, _ = compute(logits, labels, mask=np.arange(40) >= 4)
    logits[:4] = [[0, -np.inf], [np.finfo(np.float32).min, 0], [0, -np.inf], [0, -np.inf]]
    value, gradient = compute(logits, labels, mask=np.ones(40, bool))
    assert_allclose(value, (36 * expected + 1) / 40, rtol=1e-4)  # of the four, the last is wrong
    assert np.isfinite(gradient).all()
