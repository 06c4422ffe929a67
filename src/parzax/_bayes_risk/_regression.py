"""The irreducible squared error of a numeric target."""

import dataclasses
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from parzax import _diagnostics, tables
from parzax._bayes_error import Estimate, RegressionEvidence
from parzax._bayes_risk._analysis import analyse_problem
from parzax._bayes_risk._base_result import RiskResult
from parzax._bayes_risk._scores import estimate_ceiling
from parzax._diagnostics import (
    Ceiling,
    RegressionScorer,
    SquaredErrorEstimate,
    SquaredErrorHeadroom,
)
from parzax._model_selection import (
    Executor,
    Progress,
    bin_targets,
    check_single_target,
    make_problem,
    read_features,
    read_protocol,
)
from parzax.tables import Encoders, Names


@dataclasses.dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class RegressionRisk(RiskResult[RegressionEvidence]):
    """An estimate of the lowest mean squared error that any model can reach.

    Attributes:
        targets: Each row's target, or NaN if it has none.
        predictions: Each row's out-of-fold prediction.
    """

    targets: np.ndarray
    predictions: np.ndarray
    _headroom_type = SquaredErrorHeadroom

    def ceiling(self, metric: str = "r2") -> Ceiling:
        """Return the best `"r2"`, `"mse"`, `"rmse"` or `"mae"` that any model could reach."""
        return estimate_ceiling(self, self._build_scorer(metric))

    def projected(self, rows: float) -> Estimate:
        """Return the held-out mean squared error to expect from that many rows."""
        return SquaredErrorEstimate(*super().projected(rows))

    @cached_property
    def suspects(self) -> np.ndarray:
        """The indices of the outlying rows, the most extreme first."""
        return _diagnostics.find_outlying_rows(self.targets, self.predictions)

    def _build_scorer(self, metric: str) -> RegressionScorer:
        return RegressionScorer(metric)

    def _read_predictions(self, predictions: Any) -> np.ndarray:
        values = tables.read_targets(predictions, "`predictions`")
        if values.shape != self.targets.shape:
            raise ValueError(f"`predictions` has {len(values)} rows; expected {len(self.targets)}")
        return values[:, None]

    def _get_prediction_fields(self, predictions: np.ndarray) -> dict[str, Any]:
        return {"predictions": predictions[:, 0]}

    @property
    def _table_predictions(self) -> np.ndarray:
        return self.predictions[:, None]

    @property
    def _error_metric(self) -> str:
        return "mse"

    @property
    def _usual_metrics(self) -> list[str]:
        return list(_diagnostics.REGRESSION_METRICS)

    @property
    def _default_metric(self) -> str:
        return "r2"


def estimate_regression_risk(
    x: Any,
    y: Any,
    *,
    seed: int = 0,
    cv: Any = None,
    groups: Any = None,
    independent: bool = False,
    weights: Any = None,
    counts: Any = None,
    categories: Names = (),
    keep: Names = (),
    encoders: Encoders | None = None,
    models: Sequence[Any] = (),
    n_jobs: int | None = None,
    time_limit: float | None = None,
    progress: Progress | None = None,
) -> RegressionRisk:
    """Estimate `E[Var(y | x)]`, the lowest mean squared error that any model could reach.

    Args:
        x: Features, as for `bayes_risk`.
        y: Numbers, `(N,)`. Rows without one are left out.
        models: More candidates: scikit-learn regressors or pipelines.

    The other arguments are those of `bayes_risk`.

    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=(600, 4))
    >>> result = estimate_regression_risk(x, np.sin(2 * x[:, 0]) + 0.5 * rng.normal(size=600))
    >>> result.interval[0] < 0.25 < result.interval[1]
    True
    """
    executor = Executor(n_jobs, time_limit, progress)
    check_single_target(y)
    targets = tables.read_targets(y, "`y`")
    bins = bin_targets(targets)
    data = read_features(x, bins, categories, keep, encoders=encoders)
    problem = make_problem(
        data, bins, groups=groups, weights=weights, counts=counts, targets=targets
    )
    analysis = analyse_problem(
        problem,
        read_protocol(cv, x, problem),
        executor,
        x=x,
        models=models,
        seed=seed,
        independent=independent,
        is_weighted=weights is not None,
    )
    return RegressionRisk(
        targets=targets, predictions=analysis.predictions[:, 0], **analysis.fields
    )
