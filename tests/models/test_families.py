import dataclasses

import numpy as np
import pytest
from labelled_data import NORMALS_RISK, draw_normals, make_sample
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import softmax

import parzax
from parzax import families, mixtures, tables
from parzax._models import _kernel_machine, fit_calibration, train_model

KERNEL_MACHINE = families.KernelMachine(base=families.KernelMachine())


@dataclasses.dataclass
class Means(families.Model):
    means: np.ndarray

    def scores(self, x):
        return -((x.values[:, None] - self.means) ** 2).sum(2)


class NearestMean(families.Family):
    name = "nearest mean"

    def fit(self, sample, rng, base):
        members = (sample.labels == np.arange(sample.classes)[:, None]) * sample.weights
        return Means(members @ sample.x.values / members.sum(1, keepdims=True))


def compute_error(family, x, y, test_x, test_y):
    model = train_model(family, make_sample(x, y), [0], {})
    return np.mean(model.scores(tables.dataset(test_x)).argmax(1) != test_y)


def test_user_family_is_cross_validated():
    result = parzax.bayes_risk(*draw_normals(1000), models=[NearestMean()], time_limit=1e-3)
    errors = {trial.family: trial.held_out for trial in result.sizes}
    assert errors["nearest mean"] == pytest.approx(NORMALS_RISK, abs=0.025)


def test_nearest_prototype_measure_is_the_distance_from_the_boundary(rng):
    y = np.arange(1000) % 2
    sample = make_sample(rng.normal(size=(1000, 4)) + np.outer(y, [2, 0, 0, 0]), y)
    margins = families.Nearest(size=1).fit(sample, rng, None).judge(sample.x, y)[1]
    expected = (sample.x.values[:, 0] - 1) * (1 - 2 * y) / 2**0.5
    assert abs(margins - expected)[abs(expected) < 0.5].mean() < 0.12


def test_embedding_shortlist_keeps_the_informative_features(rng):
    y = np.arange(300) % 2
    x = rng.normal(size=(300, 1100))
    x[:, [5, 1090]] += 2 * y[:, None]
    model = families.Embedded(shortlist=128, steps=500).fit(
        make_sample(x[:200], y[:200]), rng, None
    )
    used = model.feature_map.scaler.sources[model.feature_map.mask > 0]
    assert len(used) == 128 and {5, 1090} < set(used)
    predicted = model.scores(tables.dataset(x[200:])).argmax(1)
    assert np.mean(predicted != y[200:]) < stats.norm.cdf(-np.sqrt(2)) + 0.12


def test_student_mixture_recovers_the_posterior_of_unequal_covariances(rng):
    covariances = [[[1, 0.8], [0.8, 1]], [[3, -1], [-1, 1]]]
    components = [stats.multivariate_normal([j, 0], covariances[j]) for j in (0, 1)]
    x = np.vstack([component.rvs(3000, rng) for component in components])
    sample = make_sample(x, np.arange(2).repeat(3000))
    model = families.Mixtures(size=1).fit(sample, rng, None)
    expected = softmax([component.logpdf(x) for component in components], 0).T
    assert abs(softmax(model.scores(sample.x), 1) - expected).mean() < 0.015
    on_device = mixtures.scores(model.params, model.feature_map.transform(tables.dataset(x[:9])))
    assert_allclose(model.scores(sample.x)[:9], on_device, atol=1e-4)


def test_kernel_machine_learns_the_relevant_direction(rng):
    x = rng.normal(size=(1600, 12))
    y = 1 * (np.sin(x[:, :3].sum(1) * 1.2) > 0)
    families_by_round = [families.KernelMachine()]
    for _ in range(3):
        families_by_round.append(families.KernelMachine(base=families_by_round[-1], metric="full"))
    euclidean, learned = (
        compute_error(families_by_round[index], x[:800], y[:800], x[800:], y[800:])
        for index in (0, 3)
    )
    assert learned < euclidean / 4


def test_kernel_machine_partitions_a_large_sample(monkeypatch):
    monkeypatch.setattr(_kernel_machine, "_MAX_LEAF_ROWS", 300)
    error = compute_error(KERNEL_MACHINE, *draw_normals(1000), *draw_normals(4000, seed=1))
    assert error == pytest.approx(NORMALS_RISK, abs=0.04)


@pytest.mark.parametrize("class_count", [2, 5])
@pytest.mark.parametrize("spread", [1, 0], ids=["features vary", "no split is possible"])
def test_tree_scores_equal_one_lightgbm_prediction(rng, class_count, spread):
    x = spread * rng.normal(size=(300, 3))
    x[0] = 1
    y = rng.integers(class_count, size=300)
    model = train_model(families.Trees(rounds=110), make_sample(x, y), [0], {})
    data = tables.dataset(x)
    expected = model.booster.predict(model.inputs.transform(data), raw_score=True)
    scores = model.scores(data)
    assert_allclose(scores if class_count > 2 else scores[:, 1] - scores[:, 0], expected, atol=1e-5)


def test_trees_continued_from_a_base_equal_trees_trained_at_once():
    sample = make_sample(*draw_normals(300))
    shorter = families.Trees(rounds=10)
    trained = {}
    continued = train_model(families.Trees(rounds=20, base=shorter), sample, [0], trained)
    for model, round_count in ((continued, 20), (trained[shorter], 10)):
        expected = train_model(families.Trees(rounds=round_count), sample, [0], {})
        assert_allclose(model.scores(sample.x), expected.scores(sample.x))


@pytest.mark.parametrize("offsets", [None, [0, 1, -1]])
def test_calibration_recovers_temperature_noise_and_biases(rng, offsets):
    scores = rng.normal(size=(50_000, 3))
    priors = np.ones(3) / 3
    expected = 0.9 * softmax(4 * scores + (offsets or 0), 1) + 0.1 * priors
    labels = (expected.cumsum(1)[:, :-1] < rng.random((50_000, 1))).sum(1)
    outcomes = families.Outcomes(labels, np.full(50_000, 1 / 50_000), priors)
    calibration = fit_calibration(scores, outcomes, fit_offsets=bool(offsets))
    assert_allclose([calibration.sharpness, calibration.noise], [4, 0.1], rtol=0.07)
    assert abs(calibration.apply(scores, priors) - expected).max() < 0.02


@pytest.mark.parametrize(
    ("family", "max_error"),
    [
        (families.Trees(rounds=40), 0.04),
        (families.Trees(rounds=40, shortlist=2), 0.04),
        (families.Windows(size=200, base=KERNEL_MACHINE), 0.08),
        (families.Taught(base=families.Trees(rounds=40), lessons=8000, ramps=8, steps=500), 0.04),
    ],
    ids=["trees", "shortlist", "windows", "taught"],
)
def test_family_finds_steps_in_two_of_four_features(rng, family, max_error):
    x = rng.normal(size=(3000, 4))
    clean = (x[:, 0] > 0) & (x[:, 1] > -0.5)
    noisy = 1 * (clean ^ (rng.random(3000) < 0.1))
    assert compute_error(family, x[:1000], noisy[:1000], x[1000:], clean[1000:]) < max_error
