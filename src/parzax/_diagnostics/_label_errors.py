"""Label errors: labels that occur where overlap between the classes cannot explain them.

Where classes overlap, a label becomes ever rarer as its probability falls, much as for two normal
classes. Wrong labels occur at one rate, however unlikely they are, so they show as a constant floor
under that curve. The floor, divided by the probability of a row's label, is the probability that
this label is wrong.
"""

import dataclasses

import numpy as np
from scipy.special import expit, logit, ndtri, softmax, xlogy

from parzax._bayes_error import Estimate, OutOfFold
from parzax._diagnostics._optimal_scores import ClassificationScorer
from parzax._utils.subsampling import get_subsample_slice

# The grid that the curves are fitted on, in standard deviations of the other classes' scores.
_BIN_EDGES = np.linspace(-2.5, 2.5, 21)
_SEPARATIONS = np.geomspace(0.05, 8, 60)[:, None, None, None]  # of the two normal classes
_SLOPE_FACTORS = np.array([0.7, 1, 1.4])[:, None, None]  # overlap alone may give any of them
_ERROR_RATES = np.append(0, np.geomspace(0.001, 0.35, 64))
# Even odds that no label is wrong; otherwise a log-uniform rate that is seldom far above 10%.
_PRIOR = np.append(1, softmax(-_ERROR_RATES[1:] / 0.1)) / 2
_MAX_CLASSES = 20  # that are examined; they share one rate
_MAX_ROWS = 100_000
_NESTED_CLASS_EVIDENCE = 0.005  # nats a row that one class may show; nested normals gave 0.003
_UNDISCOUNTED_EVIDENCE = 3.0  # nats: enough to list rows, but not to rule out a rate of 0
_MIN_SUSPECT_PROBABILITY = 0.1  # that the label is wrong
_MAX_SUSPECT_LIKELIHOOD = 0.2  # without it, a weak signal made 5% of clean labels suspects


@dataclasses.dataclass(frozen=True, kw_only=True)
class LabelNoise:
    """The posterior of the rate at which labels were replaced by another class at random.

    Attributes:
        rate: Its mean, and its 95% interval.
        is_significant: Whether a rate of 0 has a probability under 5%.
        class_count: The number of classes that occur.
    """

    rate: Estimate
    is_significant: bool
    class_count: int

    def get_floor(self, rate: float) -> float:
        """Return the probability of each wrong label at this error rate."""
        return rate / max(1, self.class_count - 1)

    def find_suspects(self, posterior: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return the rows whose label may well be wrong, the likeliest first. -1 is no label."""
        likelihoods = posterior[np.arange(len(labels)), labels]
        is_misclassified = (labels >= 0) & (likelihoods < posterior.max(1))
        max_likelihood = max(
            self.get_floor(self.rate.value) / _MIN_SUSPECT_PROBABILITY,
            2 * self.get_floor(self.rate.interval[1]),  # more likely wrong than right, at that rate
        )
        is_suspect = is_misclassified & (likelihoods < max_likelihood)
        if not self.is_significant:
            # The rate then reflects little but its prior, so the features must speak against the
            # label: it must be improbable, and less probable than its class is on average.
            priors = posterior.mean(0, dtype=float)[labels]
            is_suspect &= likelihoods < np.minimum(_MAX_SUSPECT_LIKELIHOOD, (1 - 1e-6) * priors)
        rows = np.flatnonzero(is_suspect)
        return rows[np.argsort(likelihoods[rows], kind="stable")]

    def estimate_gain(self, scorer: ClassificationScorer, out_of_fold: OutOfFold) -> Estimate:
        """Return the loss that correct labels would save: none, if they are random by nature."""
        posterior = out_of_fold.predictions
        loss = scorer.compute_posterior_loss(out_of_fold, posterior)
        gains = []
        for rate in (self.rate.value, self.rate.interval[1]):
            denoised = np.maximum(posterior - self.get_floor(rate), 1e-9)
            denoised /= denoised.sum(1, keepdims=True)
            gains.append(max(0, loss - scorer.compute_posterior_loss(out_of_fold, denoised)))
        return Estimate(gains[0], (0.0, max(gains)))


def estimate_label_noise(posterior: np.ndarray, labels: np.ndarray) -> LabelNoise:
    """Infer the rate of wrong labels from held-out probabilities, `(n_samples, n_classes)`."""
    subset = get_subsample_slice(len(labels), _MAX_ROWS)
    class_sizes = np.bincount(labels)
    class_count = int(np.count_nonzero(class_sizes))
    classes = np.argsort(-class_sizes, kind="stable")[: min(_MAX_CLASSES, class_count)]
    floors = _ERROR_RATES / max(1, class_count - 1)
    evidence = np.array(
        [
            _compute_floor_evidence(posterior[subset, j], labels[subset] == j, floors)
            for j in classes
        ]
    )
    # A broad class has a floor of its own inside a narrow one, so that much is discounted.
    max_discount = _NESTED_CLASS_EVIDENCE * len(labels[subset])
    discount = np.clip(evidence.max(0) - _UNDISCOUNTED_EVIDENCE, 0, max_discount)
    probabilities = softmax(evidence.sum(0) - discount + np.log(_PRIOR))
    low, high = _ERROR_RATES[np.cumsum(probabilities).searchsorted([0.025, 0.975])].tolist()
    mean = float(probabilities @ _ERROR_RATES)
    return LabelNoise(
        rate=Estimate(mean, (min(low, mean), max(high, mean))),
        is_significant=bool(probabilities[0] < 0.05),
        class_count=class_count,
    )


def _compute_floor_evidence(
    probabilities: np.ndarray, is_label: np.ndarray, floors: np.ndarray
) -> np.ndarray:
    """Return the nats by which each floor explains one class's labels better than overlap alone.

    The rows where the class is unlikely get normal scores among the other classes. For normal
    classes a distance `d` apart, its log odds at a score `z` are its prior's plus `d z - d²/2`.
    """
    order = np.argsort(probabilities, kind="stable")
    other_mass = 1 - probabilities[order].astype(float)
    is_unlikely = probabilities[order] < 0.5
    quantiles = (np.cumsum(other_mass) - other_mass / 2) / max(other_mass.sum(), 1e-9)
    z = ndtri(quantiles.clip(1e-4, 1 - 1e-4))[is_unlikely]
    bins = np.digitize(z, _BIN_EDGES)
    bin_count = len(_BIN_EDGES) + 1
    row_counts = np.bincount(bins, minlength=bin_count)
    label_counts = np.bincount(bins, is_label[order][is_unlikely], bin_count)
    mean_scores = np.bincount(bins, z, bin_count) / np.maximum(row_counts, 1)

    floor = floors[:, None]
    clean_fraction = 1 - _ERROR_RATES[:, None] - floor
    prior_log_odds = logit(((is_label.mean() - floor) / clean_fraction).clip(1e-4, 1 - 1e-4))
    log_odds = prior_log_odds - _SEPARATIONS**2 / 2 + _SEPARATIONS * _SLOPE_FACTORS * mean_scores
    rates = floor + clean_fraction * expit(log_odds)
    terms = xlogy(label_counts, rates) + xlogy(row_counts - label_counts, 1 - rates + 1e-12)
    log_likelihoods = terms.sum(-1).max((0, 1))
    return log_likelihoods - log_likelihoods[0]
