"""The report as HTML. The templates escape all text."""

__lazy_modules__ = ["jinja2"]

from collections.abc import Sequence
from functools import cache
from typing import Any

import jinja2

from parzax.annotations import AnnotationRisk
from parzax.report import _annotations, _figures
from parzax.report._numbers import capitalise_sentence
from parzax.report._summary import summarise_result
from parzax.selection import RiskResult

_ASSUMPTIONS = (
    "Future rows will be like these.",
    "The data have no structure too fine to show in this many rows.",
)


def page(
    result: RiskResult | AnnotationRisk,
    *,
    title: str = "How well can these labels be predicted?",
    answers: Sequence[str] = (),
    row_names: Sequence[Any] | None = None,
) -> str:
    """Return an HTML document. It holds names of columns and classes, but no cell of the features.

    Args:
        result: What `bayes_risk`, `estimate_regression_risk` or `annotations.estimate_risk` gave.
            `with_target` and `with_predictions` add a target and your own model to the first two.
        title: The heading.
        answers: Further sentences to show below the decision.
        row_names: What suspect rows are called. By default their indices, from 0.
    """
    context = _build_context(result, row_names, includes_cross_check=True)
    return _load_templates().get_template("page.html").render(context, title=title, extra=answers)


def fragment(result: RiskResult | AnnotationRisk) -> str:
    """Return the report as one element for a notebook, without what needs further training."""
    context = _build_context(result, None, includes_cross_check=False)
    return _load_templates().get_template("report.html").render(context, title="", extra=())


def _build_context(
    result: RiskResult | AnnotationRisk, row_names: Sequence[Any] | None, includes_cross_check: bool
) -> dict[str, Any]:
    summary = summarise_result(result)
    if isinstance(result, AnnotationRisk):
        figures = _annotations.build_annotation_figures(result)
        return {
            "summary": summary,
            "figures": figures,
            "method": [_annotations.METHOD],
            "notes": (),
        }
    row_count = len(result._table_predictions)
    if row_names is not None and len(row_names) != row_count:
        raise ValueError(f"`row_names` has {len(row_names):,} entries; expected {row_count:,}")
    return {
        "summary": summary,
        "figures": _figures.build_figures(result, row_names),
        "method": _figures.describe_method(result, includes_cross_check),
        "notes": [*_ASSUMPTIONS, *summary.notes],
    }


@cache
def _load_templates() -> "jinja2.Environment":
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("parzax.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["capitalise_sentence"] = capitalise_sentence
    return environment
