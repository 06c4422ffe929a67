"""The curves of a report, and their layout in the unit square, which needs no Matplotlib."""

from typing import NamedTuple

import numpy as np

from parzax._diagnostics import Curves, RegressionScorer, compute_observed_curves
from parzax.report._content import Chart, Line
from parzax.report._numbers import TITLES
from parzax.selection import BayesRisk, RiskResult

_MAX_POINTS = 300
_PROJECTED_DOUBLINGS = 3


class Series(NamedTuple):
    style: str  # "best", "reached", "projected", "user", "guess", or "band" for an outline to fill
    label: str
    x: np.ndarray
    y: np.ndarray


def build_learning_curve(result: RiskResult) -> list[Series]:
    """Return errors against numbers of rows: measured, projected, the least, and the user's."""
    rows, errors = np.transpose(result.learning_curve)
    projected_rows = rows[-1] * 2 ** np.arange(_PROJECTED_DOUBLINGS + 1)
    projections = [result.projected(row_count) for row_count in projected_rows]
    values = np.array([projection.value for projection in projections])
    lows, highs = np.transpose([projection.interval for projection in projections])
    ends = np.array([rows[0], projected_rows[-1]])
    series = [
        Series("band", "", np.r_[projected_rows, projected_rows[::-1]], np.r_[lows, highs[::-1]]),
        Series("best", "best possible", ends, np.full(2, result.risk)),
        Series("reached", "measured", rows, errors),
        Series("projected", "projected", projected_rows, values),
    ]
    if result._user_predictions is not None:
        user_error = result._user_predictions.out_of_fold.error
        series.append(Series("user", "your predictions", ends, np.full(2, user_error)))
    return series


def build_ranking_curves(result: BayesRisk, label: object) -> tuple[list[Series], list[Series]]:
    """Return the ROC curves and the precision-recall curves of the class `label`."""
    reached = result.curves(positive=label, reached=True)
    pairs = [
        _convert_to_series("reached", "reached here", reached),
        _convert_to_series("best", "best possible", result.curves(positive=label)),
    ]
    user = result._user_predictions
    if user is not None:
        out_of_fold = user.out_of_fold
        class_index = result._get_class_index(label)
        curves = compute_observed_curves(out_of_fold.predictions, out_of_fold.outcomes, class_index)
        if user.has_only_labels:  # they have one operating point
            curves = Curves(*(values[[1, 1]] for values in curves))
        pairs.append(_convert_to_series("user", "your predictions", curves))
    ends = np.array([0, 1])
    prior = np.full(2, reached.precision[-1])
    pairs.append(
        (Series("guess", "guessing", ends, ends), Series("guess", "guessing", ends, prior))
    )
    return [roc for roc, _ in pairs], [precision_recall for _, precision_recall in pairs]


def convert_error(result: RiskResult, error: np.ndarray | float) -> np.ndarray:
    """Return the score that goes with an error, in the metric of `get_error_score_title`."""
    if isinstance(result, BayesRisk):
        return 1 - np.asarray(error)
    scorer = RegressionScorer(_get_regression_metric(result))
    return np.vectorize(scorer.convert_error, [float])(error, result.guessing)


def get_error_score_title(result: RiskResult) -> str:
    """Return the title of the report's metric if the error determines it, or of a standard one."""
    if isinstance(result, BayesRisk):
        return "accuracy"
    return TITLES[_get_regression_metric(result)]


def lay_out_learning_curve(result: RiskResult) -> Chart:
    series = [
        item._replace(x=np.log2(item.x.clip(min=1)), y=convert_error(result, item.y))
        for item in build_learning_curve(result)
    ]
    scores = np.concatenate([item.y for item in series])
    ticks = _round_ticks(scores.min(), scores.max())
    log_rows = np.concatenate([item.x for item in series])
    first_log_rows = log_rows.min()
    lines = [
        _build_line(
            item._replace(
                x=(item.x - first_log_rows) / np.ptp(log_rows),
                y=(item.y - ticks[0]) / np.ptp(ticks),
            )
        )
        for item in series
    ]
    rows = result.learning_curve[-1][0]
    x_ticks = [
        ((np.log2(row_count) - first_log_rows) / np.ptp(log_rows), f"{row_count:,}")
        for row_count in (max(1, result.learning_curve[0][0]), rows, 4 * rows)
    ]
    positions = np.linspace(0, 1, len(ticks)).tolist()
    y_ticks = [(position, f"{tick:.4g}") for position, tick in zip(positions, ticks, strict=True)]
    return Chart("rows", f"held-out {get_error_score_title(result)}", x_ticks, y_ticks, lines)


def lay_out_ranking_curves(result: BayesRisk, label: object) -> list[Chart]:
    roc, precision_recall = build_ranking_curves(result, label)
    ticks = [(tick, f"{tick:g}") for tick in np.linspace(0, 1, 5).tolist()]
    return [
        Chart("false positive rate", "recall", ticks, ticks, list(map(_build_line, roc))),
        Chart("recall", "precision", ticks, ticks, list(map(_build_line, precision_recall))),
    ]


def _get_regression_metric(result: RiskResult) -> str:
    name = result._lead_scores.scorer.name
    return "rmse" if name == "mae" else name


def _convert_to_series(style: str, label: str, curves: Curves) -> tuple[Series, Series]:
    precision = np.r_[curves.precision[1], curves.precision[1:]]  # it is undefined at a recall of 0
    roc = Series(style, label, curves.false_positive_rate, curves.recall)
    return roc, Series(style, label, curves.recall, precision)


def _build_line(series: Series) -> Line:
    """Keep points at equal steps along a long line, which preserves its corners."""
    style, label, x, y = series
    distances = np.cumsum(np.r_[0, np.hypot(np.diff(x), np.diff(y))])
    steps = np.searchsorted(distances, np.linspace(0, distances[-1], _MAX_POINTS))
    kept = np.unique(steps) if len(x) > _MAX_POINTS else slice(None)
    style = style if distances[-1] else f"{style} point"
    return Line(style, label, list(zip(x[kept].tolist(), y[kept].tolist(), strict=True)))


def _round_ticks(low: float, high: float) -> np.ndarray:
    min_step = (high - low or 1e-3) / 5
    steps = 10 ** np.floor(np.log10(min_step)) * np.array([1, 2, 5, 10])
    step = steps[steps >= min_step][0]
    first = np.floor(low / step)
    return step * np.arange(first, max(first + 1, np.ceil(high / step)) + 1)
