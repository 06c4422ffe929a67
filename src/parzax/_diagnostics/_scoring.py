"""What the diagnostics need to know about a metric, for classes and for a numeric target alike."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.special import stdtrit

from parzax._bayes_error import Estimate, OutOfFold
from parzax._models import Outcomes

type Verdict = Literal["reached", "possible", "unlikely", "cannot tell"]

_RESAMPLE_COUNT = 80
_MAX_RESAMPLED_VALUES = 2**16
_MIN_RESAMPLED_GROUPS = 4000


class Ceiling(NamedTuple):
    """The Bayes-optimal value of a metric: the highest, or for a loss the lowest.

    Attributes:
        metric: Its name.
        value: The estimate.
        interval: Its 95% interval, `(low, high)`.
        reached: The held-out score of the stacked models.
        margin: Half the 95% interval of `reached`.
        guessing: The score of a model that sees no features.
        perfect: That of one that is never wrong: 1 or 0.
        open_ended: Whether far better may be possible, because the sample is too small or shows no
            limit, a column that might matter was not used, or the test rows differ from the others.
    """

    metric: str
    value: float
    interval: tuple[float, float]
    reached: float
    margin: float
    guessing: float
    perfect: float
    open_ended: bool = False

    def verdict(self, target: float) -> Verdict:
        """Return whether a model can reach the score `target`.

        >>> auc = Ceiling("auc", 0.91, (0.89, 0.93), 0.9, 0.01, 0.5, 1)
        >>> [auc.verdict(target) for target in (0.85, 0.905, 0.92, 0.95)]
        ['reached', 'possible', 'cannot tell', 'unlikely']
        """
        check_target(self.metric, self.perfect, target)
        sign = 1 if self.perfect else -1
        if sign * (self.reached - target) >= self.margin or sign * (self.guessing - target) >= 0:
            return "reached"
        if sign * (self.value - target) >= 0 or sign * (self.reached - target) >= 0:
            return "possible"
        is_beyond_interval = all(sign * (target - limit) > 0 for limit in self.interval)
        return "unlikely" if is_beyond_interval and not self.open_ended else "cannot tell"


@dataclasses.dataclass(frozen=True, eq=False)
class Scorer(abc.ABC):
    """A metric with its options. Its *loss* is the distance from a perfect score."""

    name: str

    @property
    @abc.abstractmethod
    def perfect(self) -> float:
        """1 where a higher score is better, and 0 where a lower one is."""

    @property
    def needs_probabilities(self) -> bool:
        """Whether predicted classes alone have no meaningful score."""
        return False

    @abc.abstractmethod
    def build_score_function(
        self, predictions: np.ndarray, outcomes: Outcomes
    ) -> Callable[[np.ndarray], float]:
        """Return the score of `predictions` as a function of the rows' weights."""

    @abc.abstractmethod
    def compute_expected_loss(self, evidence: Any, nats: float) -> float:
        """Return the loss that the stack would expect if its log loss were `nats` lower."""

    @abc.abstractmethod
    def estimate_ceiling(self, evidence: Any, risk: Estimate) -> Ceiling:
        """Return the Bayes-optimal score that goes with the Bayes risk `risk`."""

    def compute_loss(self, score: float) -> float:
        """Convert a score to a loss, or a loss back to a score."""
        return 1 - score if self.perfect else score

    def compute_score(self, out_of_fold: OutOfFold, predictions: np.ndarray) -> float:
        """Return the score of `predictions` for the rows of `out_of_fold`."""
        outcomes = out_of_fold.outcomes
        return self.build_score_function(predictions, outcomes)(outcomes.weights)

    def compute_margin(
        self, out_of_fold: OutOfFold, predictions: np.ndarray, reference: np.ndarray | None = None
    ) -> float:
        """Return half the 95% interval of a score, by a Bayesian bootstrap of the groups.

        Args:
            out_of_fold: The rows.
            predictions: Those that are scored, `(n_samples, n_outputs)`.
            reference: Other predictions, whose score is subtracted in each resample.
        """
        rng = np.random.default_rng(0)
        groups, group_ids = np.unique(out_of_fold.group_ids, return_inverse=True)
        # A large table is subsampled, and the standard error is rescaled to all its groups.
        max_group_count = _MAX_RESAMPLED_VALUES * len(groups) // predictions.size
        used_count = min(len(groups), max(max_group_count, _MIN_RESAMPLED_GROUPS))
        group_ranks = rng.permutation(len(groups))[group_ids]
        mask = group_ranks < used_count
        outcomes = out_of_fold.outcomes.select_rows(mask)
        terms = [predictions] if reference is None else [predictions, reference]
        functions = [self.build_score_function(term[mask], outcomes) for term in terms]
        scores = []
        for _ in range(_RESAMPLE_COUNT):
            weights = outcomes.weights * rng.exponential(size=used_count)[group_ranks[mask]]
            score, *reference_score = (function(weights) for function in functions)
            scores.append(score - sum(reference_score))
        standard_error = np.std(scores, ddof=1) * np.sqrt(used_count / len(groups))
        return float(stdtrit(max(len(groups) - 1, 1), 0.975) * standard_error)


def check_target(name: str, perfect: float, target: float) -> None:
    """Refuse a target that the metric cannot have."""
    if not 0 <= target <= (perfect or np.inf):
        span = "from 0 to 1" if perfect else "0 or more"
        raise ValueError(f"a target for {name} must be {span}, not {target:g}")
