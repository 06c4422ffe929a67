"""The tables and charts that the page shows below each answer, and its section on the method."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from parzax._bayes_risk import Scores, compute_scores, score_user_predictions
from parzax._diagnostics import ClassificationScorer
from parzax.report import _charts
from parzax.report._content import Cell, CellTable, Figures
from parzax.report._decision import describe_leak_source
from parzax.report._numbers import capitalise_sentence, choose_format, format_names
from parzax.selection import BayesRisk, RegressionRisk, RiskResult

_MAX_TABLE_ROWS = 10  # of columns, classes and suspect rows
_REGRESSION_CAPTION = (
    "R² is the fraction of the variance that is explained. For the root mean squared error (RMSE), "
    "the mean absolute error (MAE) and the mean squared error (MSE), lower is better."
)
_FAMILY_TITLES = {
    "trees": "boosted trees",
    "kernel": "a kernel machine",
    "embedded": "a small neural network",
    "linear": "a linear model",
    "mixture": "a mixture model",
}


def build_figures(result: RiskResult, row_names: Sequence[Any] | None) -> dict[str, Figures]:
    """Return the figures of each topic. All but those on leaks are for the result without them."""
    basis = result.without_leaks or result
    suspects = basis.suspects[:_MAX_TABLE_ROWS]
    names = suspects if row_names is None else np.asarray(row_names)[suspects]
    figures = {
        "leak": _build_leak_figures(result),
        "signal": _build_score_figures(basis),
        "columns": _build_column_figures(basis),
    }
    if basis.columns:
        caption = "The band is the 95% interval of the projection."
        figures["rows"] = Figures(charts=[_charts.lay_out_learning_curve(basis)], caption=caption)
    if isinstance(basis, BayesRisk):
        figures["classes"] = _build_class_figures(basis)
        figures["labels"] = _build_label_figures(basis, suspects, names)
    if isinstance(basis, RegressionRisk):
        figures["outliers"] = _build_outlier_figures(basis, suspects, names)
    return figures


def describe_method(result: RiskResult, includes_cross_check: bool) -> list[str]:
    """Return the paragraphs of the last section. The cross-check trains further models."""
    basis = result.without_leaks or result
    extras = basis._extras
    paragraphs = [
        f"parzax trained {extras.candidate_count} models, and scored each on rows that it had not "
        "seen. The Bayes risk is the lowest error that any model could reach with these columns "
        "and unlimited rows. Ranges in parentheses are 95% intervals."
    ]
    family_weights: dict[str, float] = {}
    for family, weight in extras.stack:
        family_weights[family] = family_weights.get(family, 0) + weight
    members = [
        f"{_FAMILY_TITLES.get(family, family)} ({weight:.0%})"
        for family, weight in sorted(family_weights.items(), key=lambda item: -item[1])
    ]
    if members:
        paragraphs.append(
            f"“The models here” are a weighted average of {', '.join(members)}. They were trained "
            "again on a half and a quarter of the rows, which shows how much the limited sample "
            "costs them. “Best possible” is what they reached, improved by that cost."
        )
    if basis._has_user_evidence:
        paragraphs.append(
            "Where your predictions add to those models, both are combined, and the best possible "
            "score is never worse than yours."
        )
    if includes_cross_check and isinstance(basis, BayesRisk):
        paragraphs.append(
            "As a cross-check that affects no answer, the method of Tomotoshi et al. counts the "
            "errors of one nearest-prototype classifier, smoothed by each row's distance from the "
            f"decision boundary. It gives an error rate of {basis.parzen:.2%}, and reads too high "
            "where that classifier suits the data poorly."
        )
    return paragraphs


def _build_leak_figures(result: RiskResult) -> Figures:
    if not result.leaks:
        return Figures()
    rows = [
        [Cell(describe_leak_source(leak), is_name=True), _build_error_cell(result, leak.error)]
        for leak in result.leaks[:_MAX_TABLE_ROWS]
    ]
    title = capitalise_sentence(_charts.get_error_score_title(result))
    return Figures(table=CellTable(["Suspected leak", f"{title} from it alone"], rows))


def _build_score_figures(result: RiskResult) -> Figures:
    leading = result._target_scores or (result._lead_scores,)
    shown = {scores.scorer.name for scores in leading}
    others = [
        compute_scores(result, result._build_scorer(name))
        for name in result._usual_metrics
        if name not in shown
    ]
    header = ["Metric", "Best possible", "Reached here", "Guessing"]
    if result._user_predictions is not None:
        header.insert(3, "Your predictions")
    table = CellTable(header, [_build_score_row(result, scores) for scores in (*leading, *others)])
    if not isinstance(result, BayesRisk):
        return Figures(table=table, caption=_REGRESSION_CAPTION)
    scorer = result._lead_scores.scorer
    assert isinstance(scorer, ClassificationScorer)
    positive = scorer.options.positive
    label = result.rarest if positive is None else result.classes[positive]
    caption = (
        "For log loss, Brier score and cost, lower is better. Luck can put a score that was "
        "reached a little beyond the best possible."
    )
    caption += f" The curves are for finding {format_names([label])}."
    if len(result.classes) > 2:
        caption += " AUC, average precision and F1 are means over the classes."
    charts = _charts.lay_out_ranking_curves(result, label)
    return Figures(table=table, charts=charts, caption=caption)


def _build_score_row(result: RiskResult, scores: Scores) -> list[Cell]:
    ceiling = scores.ceiling
    score_format = choose_format(scores.scorer, ceiling)
    texts = [
        capitalise_sentence(score_format.title),
        score_format.format_ceiling(ceiling),
        score_format.format_score(ceiling.reached),
    ]
    if result._user_predictions is not None:
        score = score_user_predictions(result, scores.scorer)
        texts.append("n/a" if score is None else score_format.format_score(score))
    return [*map(Cell, texts), Cell(score_format.format_score(ceiling.guessing))]


def _build_column_figures(result: RiskResult) -> Figures:
    # A lookup table of single values says little about a text or an embedding.
    unbinned_names = {
        f.name for f in result._extras.schema.features if f.kind in ("text", "vector")
    }
    total = sum(column.reliance for column in result.columns) or 1
    rows = [
        [
            Cell(column.name, is_name=True),
            Cell(f"{column.reliance / total:.0%}", bar=column.reliance / total),
            Cell("n/a")
            if column.name in unbinned_names
            else _build_error_cell(result, column.alone),
        ]
        for column in result.columns[:_MAX_TABLE_ROWS]
    ]
    if result._user_predictions is not None:
        user_error = result._user_predictions.out_of_fold.error
        rows.append([Cell("(your predictions)"), Cell(""), _build_error_cell(result, user_error)])
    title = capitalise_sentence(_charts.get_error_score_title(result))
    caption = (
        "Importance is how much the best model suffers when a column is shuffled. Other columns "
        "may be able to replace an important one."
    )
    return Figures(
        table=CellTable(["Column", "Importance", f"{title} alone"], rows), caption=caption
    )


def _build_error_cell(result: RiskResult, error: float) -> Cell:
    score = float(_charts.convert_error(result, error))
    return Cell(f"{score:.3f}" if 0.001 <= abs(score) < 10 else f"{score:.4g}")


def _build_class_figures(result: BayesRisk) -> Figures:
    header = ["Class", "Share of rows", "Missed at best", "Most often taken for"]
    user = result._user_predictions
    rows = []
    for index in np.argsort(-result.class_risks, kind="stable")[:_MAX_TABLE_ROWS]:
        risk = float(result.class_risks[index])
        confused_with = result.classes[result.confusion[index].argmax()] if risk else ""
        row = [
            Cell(str(result.classes[index]), is_name=True),
            Cell(f"{result.priors[index]:.1%}"),
            Cell(f"{risk:.1%}", bar=risk),
            Cell(str(confused_with), is_name=True),
        ]
        if user is not None:
            labels, weights, priors = user.out_of_fold.outcomes
            missed = weights @ (user.out_of_fold.errors * (labels == index))
            row.append(Cell(f"{missed / priors[index]:.1%}" if priors[index] else "n/a"))
        rows.append(row)
    if user is not None:
        header.append("Missed by your predictions")
    caption = "A model that favours one class misses less of it, and more of the others."
    return Figures(table=CellTable(header, rows), caption=caption)


def _build_label_figures(result: BayesRisk, suspects: np.ndarray, names: np.ndarray) -> Figures:
    columns = {
        "Row": names,
        "Label": result.classes[result.labels[suspects]],
        "Suggested label": result.suggested_labels[: len(suspects)],
        "Its probability": [f"{p:.0%}" for p in result.posterior[suspects].max(1)],
    }
    if result._user_predictions is not None:
        user_predictions = result._user_predictions.table_predictions[suspects]
        predicted = result.classes[user_predictions.argmax(1)].astype(str)
        columns["Your prediction"] = np.where(np.isnan(user_predictions).any(1), "", predicted)
    return _build_row_table(columns, "The likeliest errors come first.")


def _build_outlier_figures(
    result: RegressionRisk, suspects: np.ndarray, names: np.ndarray
) -> Figures:
    values = {"Target": result.targets[suspects], "Predicted here": result.predictions[suspects]}
    if result._user_predictions is not None:
        values["Your prediction"] = result._user_predictions.table_predictions[suspects, 0]
    columns = {title: [f"{value:,.6g}" for value in values[title]] for title in values}
    return _build_row_table({"Row": names} | columns, "The most extreme come first.")


def _build_row_table(columns: dict[str, Any], caption: str) -> Figures:
    rows = [
        [Cell(str(value), is_name=True) for value in row]
        for row in zip(*columns.values(), strict=True)
    ]
    return Figures(table=CellTable(list(columns), rows), caption=caption) if rows else Figures()
