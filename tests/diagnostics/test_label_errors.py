import numpy as np
import pytest
from labelled_data import draw_with_posterior, make_evidence
from scipy.stats import norm
from sklearn.metrics import average_precision_score

from parzax._diagnostics import ClassificationScorer, estimate_label_noise


def mark_suspects(posterior, labels):
    suspects = estimate_label_noise(posterior, labels).find_suspects(posterior, labels)
    return np.isin(np.arange(len(labels)), suspects)


def draw_flipped(rng, rate, separation):
    """Return the posterior of the noisy labels, those labels, and the mask of the flipped ones."""
    _, posterior, labels = draw_with_posterior(rng, 5000, separation)
    is_flipped = rng.random(5000) < rate
    return rate + (1 - 2 * rate) * posterior, labels ^ is_flipped, is_flipped


@pytest.mark.parametrize("separation", [0.0, 0.5, 1.0, 2.0, 3.0])
@pytest.mark.parametrize("prior", [0.5, 0.05])
def test_label_errors_ignore_overlap(rng, separation, prior):
    _, posterior, labels = draw_with_posterior(rng, 5000, separation, prior)
    assert not estimate_label_noise(posterior, labels).is_significant
    # Beside a rare class that is hard to predict, no data could rule out 1% of flipped labels.
    is_identifiable = prior == 0.5 or separation not in (0.5, 1.0)
    assert mark_suspects(posterior, labels).mean() < (0.003 if is_identifiable else 0.015)


def test_label_errors_ignore_nested_classes(rng):
    y = rng.integers(2, size=5000)
    x = rng.normal(size=5000) * np.array([1, 2])[y]
    densities = norm.pdf(x[:, None], scale=[1, 2])
    assert not mark_suspects(densities / densities.sum(1, keepdims=True), y).any()


def test_label_errors_include_one_way_flips(rng):
    _, p, y = draw_with_posterior(rng, 5000, separation=6)
    is_flipped = (rng.random(5000) < 0.1) & (y == 0)
    is_suspect = mark_suspects(p @ [[0.9, 0.1], [0, 1]], y ^ is_flipped)
    assert is_suspect[is_flipped].mean() > 0.85 and is_flipped[is_suspect].mean() > 0.9


@pytest.mark.parametrize("rate", [0.02, 0.15])
def test_label_errors_are_listed_and_counted(rng, rate):
    posterior, labels, is_flipped = draw_flipped(rng, rate, separation=6)
    is_suspect = mark_suspects(posterior, labels)
    assert is_suspect[is_flipped].mean() > 0.9 < is_flipped[is_suspect].mean()
    noise = estimate_label_noise(posterior, labels)
    assert noise.is_significant
    assert noise.rate.value == pytest.approx(is_flipped.mean(), rel=0.15)


def test_suspects_rank_nearly_as_well_as_the_true_posterior_where_classes_overlap(rng):
    posterior, labels, is_flipped = draw_flipped(rng, 0.05, separation=2)
    doubt = 1 - posterior[np.arange(5000), labels]
    listed = average_precision_score(is_flipped, doubt * mark_suspects(posterior, labels))
    assert listed > 0.9 * average_precision_score(is_flipped, doubt)


def test_gain_from_correct_labels_matches_the_formula(rng):
    posterior, labels, _ = draw_flipped(rng, 0.1, separation=3)
    out_of_fold = make_evidence(posterior, labels).out_of_fold
    noise = estimate_label_noise(posterior, labels)
    gain = noise.estimate_gain(ClassificationScorer("accuracy"), out_of_fold)
    assert gain.value == pytest.approx(0.1 * (1 - 2 * norm.cdf(-1.5)), rel=0.2)
