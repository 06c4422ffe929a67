"""What `bayes_risk` returns."""

import dataclasses
from functools import cached_property
from typing import Any

import numpy as np

from parzax import _diagnostics
from parzax._bayes_error import ClassificationEvidence, Estimate
from parzax._bayes_risk._base_result import MIN_EFFECTIVE_ROWS, RiskResult
from parzax._bayes_risk._extras import Trial
from parzax._bayes_risk._scores import estimate_ceiling
from parzax._classifier import Classifier
from parzax._diagnostics import (
    Ceiling,
    ClassificationScorer,
    Curves,
    LabelNoise,
    MetricOptions,
    Scorer,
)
from parzax._model_selection import check_costs
from parzax.annotations import AnnotationRisk

_RARE_CLASS_RATIO = 0.3  # of an equal fraction of the rows: below it, accuracy is a poor guide


@dataclasses.dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class BayesRisk(RiskResult[ClassificationEvidence]):
    """An estimate of the lowest error rate that any classifier can reach. Print it for a report.

    It has the attributes of `RiskResult` too.

    Attributes:
        classes: The labels, in the order of every class axis here.
        priors: Their probabilities.
        labels: Each row's index in `classes`, or -1 if it has no label.
        posterior: Each row's out-of-fold class probabilities, `(N, J)`.
        costs: `[i, j]` is the cost of predicting `j` for class `i`, if they were given.
        annotator_risk: If `y` held votes, the risk that their disagreement alone causes, with a
            95% interval. No features could lower it.
    """

    classes: np.ndarray
    priors: np.ndarray
    labels: np.ndarray
    posterior: np.ndarray
    costs: np.ndarray | None
    annotator_risk: AnnotationRisk | None = None

    @cached_property
    def confusion(self) -> np.ndarray:
        """`[i, j]` is the part of `risk` in which class `i` is taken for `j`."""
        return self.risk * self._evidence[0].compute_confusion()

    @property
    def is_sample_too_small(self) -> bool:
        """Whether too few independent rows or groups are outside the largest class to tell."""
        balanced_size = 2 * (1 - self.priors.max()) * self.effective_rows
        return bool(min(balanced_size, self.effective_rows) < MIN_EFFECTIVE_ROWS)

    @property
    def model(self) -> Classifier:
        """The best single prototype model. It is trained on all rows when first asked for."""
        return self._extras.model

    @property
    def sizes(self) -> tuple[Trial, ...]:
        """Every model that was tried, and the nearest prototypes behind `parzen`."""
        return self._extras.trials

    @property
    def parzen(self) -> float:
        """The estimator of Tomotoshi et al., which is computed when first asked for.

        It is the kernel-smoothed error rate (eq. 7) of a nearest-prototype classifier, computed
        from geometric margins (eq. 4) and averaged over training and validation rows.
        """
        return self._extras.parzen_estimate

    def ceiling(
        self,
        metric: str = "accuracy",
        *,
        positive: Any = None,
        precision: float | None = None,
        costs: Any = None,
    ) -> Ceiling:
        """Return the best value of a metric that any classifier could reach.

        Args:
            metric: `"accuracy"`, `"balanced_accuracy"`, `"auc"`, `"average_precision"`, `"f1"`,
                `"log_loss"` or `"brier"`, as scikit-learn defines them; `"recall"` at a
                `precision`; or the expected `"cost"` of a row.
            positive: The label of the class to be found. By default the rarer of two; with more,
                each class is taken against the rest, and the scores are averaged.
            precision: The least that `"recall"` must come with.
            costs: `(J, J)`, in place of those given to `bayes_risk`.
        """
        scorer = self._build_scorer(metric, positive=positive, precision=precision, costs=costs)
        return estimate_ceiling(self, scorer)

    def curves(self, *, positive: Any = None, reached: bool = False) -> Curves:
        """Return the best ROC and precision-recall curves of a class.

        Args:
            positive: The label of the class. By default the rarest.
            reached: Whether to return the held-out curves of the stacked models instead.
        """
        class_index = self._get_class_index(self.rarest if positive is None else positive)
        if not reached:
            return _diagnostics.compute_optimal_curves(self._evidence[0], class_index)
        tested = self._test_evidence.out_of_fold
        return _diagnostics.compute_observed_curves(
            tested.predictions, tested.outcomes, class_index
        )

    @cached_property
    def suspects(self) -> np.ndarray:
        """The indices of the rows whose label may well be wrong, the likeliest first."""
        rows = self._label_noise.find_suspects(self.posterior, self.labels)
        if self._has_error_shift:  # which explains the surprising labels among the test rows
            return rows[np.isin(rows, self._evidence[0].row_indices)]
        return rows

    @property
    def suggested_labels(self) -> np.ndarray:
        """The likeliest class of each row of `suspects`."""
        return self.classes[self.posterior[self.suspects].argmax(1)]

    @property
    def mislabelled(self) -> int:
        """The estimated number of wrong labels: 0 unless the data show that there are some."""
        noise = self._label_noise
        return round(noise.rate.value * self.rows) if noise.is_significant else 0

    @property
    def class_risks(self) -> np.ndarray:
        """The fraction of each class that is misclassified; `priors @ class_risks` is `risk`."""
        return np.minimum(self.confusion.sum(1) / np.where(self.priors > 0, self.priors, 1), 1)

    @property
    def pair_risks(self) -> np.ndarray:
        """The risk between each pair of classes, both ways: symmetric, `(J, J)`."""
        return self.confusion + self.confusion.T

    @property
    def doubt(self) -> np.ndarray:
        """Each row's probability of another class than its label. Near 1, it may be mislabelled."""
        likelihoods = self.posterior[np.arange(len(self.labels)), self.labels]
        return np.where(self.labels < 0, np.nan, 1 - likelihoods)

    @property
    def rarest(self) -> Any:
        """The label of the class of least prior: of equal ones, the last."""
        priors = np.where(self.priors > 0, self.priors, 1).round(9)
        return self.classes[np.flatnonzero(priors == priors.min())[-1]]

    def worst_pairs(self) -> list[tuple[int, int]]:
        """Return all pairs of classes, the most confused first."""
        pairs = np.triu_indices(len(self.classes), 1)
        order = np.argsort(-self.pair_risks[pairs], kind="stable")
        return list(zip(pairs[0][order].tolist(), pairs[1][order].tolist(), strict=True))

    def best_of_each_size(self) -> list[Trial]:
        """Return the trial of least log loss for each family and size."""
        worst_first = sorted(self.sizes, key=lambda trial: -trial.log_loss)
        best = {(trial.family, trial.per_class): trial for trial in worst_first}
        return sorted(best.values())

    def to_dict(self) -> dict[str, Any]:
        """Return the decision, then everything but the model and the rows, in JSON's types."""
        names = [str(name) for name in self.classes]
        pairs = [
            (names[i], names[j], float(self.pair_risks[i, j])) for i, j in self.worst_pairs()[:100]
        ]
        return super().to_dict() | {
            "classes": len(names),
            "parzen": self.parzen,
            "class_risks": dict(zip(names, self.class_risks.tolist(), strict=True)),
            "pair_risks": [{"classes": [a, b], "risk": risk} for a, b, risk in pairs if risk > 0],
            "sizes": [trial._asdict() for trial in self.sizes],
            "mislabelled": self.mislabelled,
            "suggested_labels": [str(label) for label in self.suggested_labels],
            "annotator_risk": self.annotator_risk and self.annotator_risk.to_dict(),
        }

    def _get_class_index(self, label: Any) -> int:
        names = [str(name) for name in self.classes]
        if label in self.classes.tolist():
            return self.classes.tolist().index(label)
        if str(label) not in names:
            raise ValueError(f"`positive` is {label!r}, which is not among {names[:12]}")
        return names.index(str(label))

    def _build_scorer(
        self,
        metric: str,
        *,
        positive: Any = None,
        precision: float | None = None,
        costs: Any = None,
    ) -> ClassificationScorer:
        if positive is None and len(self.classes) == 2:
            positive = self.rarest
        options = MetricOptions(
            positive=None if positive is None else self._get_class_index(positive),
            precision=precision,
            costs=self.costs if costs is None else check_costs(costs, self.classes),
            absent_classes=tuple(np.flatnonzero(self.priors == 0).tolist()),
        )
        return ClassificationScorer(metric, options)

    def _read_predictions(self, predictions: Any) -> np.ndarray:
        return _diagnostics.read_predictions(predictions, self.classes, self.posterior, self.labels)

    def _get_prediction_fields(self, predictions: np.ndarray) -> dict[str, Any]:
        return {"posterior": np.maximum(predictions, 1e-30)}

    def _estimate_label_gain(self, scorer: Scorer) -> Estimate | None:
        assert isinstance(scorer, ClassificationScorer)
        if not self.mislabelled:
            return None
        return self._label_noise.estimate_gain(scorer, self._evidence[0].out_of_fold)

    @property
    def _table_predictions(self) -> np.ndarray:
        return self.posterior

    @property
    def _error_metric(self) -> str:
        return "accuracy"

    @property
    def _usual_metrics(self) -> list[str]:
        excluded = {"recall"} if self.costs is not None else {"recall", "cost"}
        return [name for name in _diagnostics.METRICS if name not in excluded]

    @property
    def _default_metric(self) -> str:
        priors = self.priors[self.priors > 0]
        if len(priors) * priors.min() >= _RARE_CLASS_RATIO or priors.max() <= 0.5:
            return "accuracy"
        return "average_precision" if len(self.classes) == 2 else "balanced_accuracy"

    @cached_property
    def _label_noise(self) -> LabelNoise:
        # With votes, a row has an observation for each class, of which only its label counts here.
        evidence = self._evidence[0]
        is_label = evidence.out_of_fold.outcomes.labels == self.labels[evidence.row_indices]
        rows = evidence.row_indices[is_label]
        return _diagnostics.estimate_label_noise(self.posterior[rows], self.labels[rows])
