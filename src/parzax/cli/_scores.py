"""The scores that `parzax predict` prints for a file that has labels."""

__lazy_modules__ = ["numpy", "sklearn.metrics"]

import contextlib
from typing import TYPE_CHECKING

import numpy as np
from sklearn.metrics import roc_auc_score

import parzax

if TYPE_CHECKING:
    from parzax.selection import Classifier
    from parzax.tables import Table

_MIN_MATCHED_FRACTION = 0.5  # of a column's labels that are the model's classes


def find_label_column(table: "Table", model: "Classifier", stored_name: str | None) -> str | None:
    """Return the training file's label column or, if its name is unknown, the one that fits."""
    if stored_name is not None:
        with contextlib.suppress(ValueError):
            return table.find(stored_name)
        return None
    matches = []
    for name in table.names if model.schema.named else ():
        if name in model.schema.columns or table.get_type(name).num_fields:
            continue
        labels = read_class_indices(table, name, model, exact=False)
        if np.mean((labels >= 0) & (labels < len(model.classes))) > _MIN_MATCHED_FRACTION:
            matches.append(name)
    return matches[0] if len(matches) == 1 else None


def read_class_indices(table: "Table", name: str, model: "Classifier", exact: bool) -> "np.ndarray":
    """Return each row's class index: -1 without a label, and the number of classes if unknown."""
    return parzax.tables.match_classes(table.labels(name, exact), model.classes)


def describe_scores(
    name: str, labels: "np.ndarray", probabilities: "np.ndarray", model: "Classifier"
) -> str:
    """Return a line of scores on the labelled rows, or '' if there are none."""
    is_labelled = labels >= 0
    if not is_labelled.any():
        return ""
    labels = labels[is_labelled]
    probabilities = probabilities[is_labelled]
    class_count = len(model.classes)
    decisions = parzax.tables.match_classes(model.decide(probabilities), model.classes, exact=True)
    is_correct = decisions == labels
    recalls = [is_correct[labels == label].mean() for label in np.unique(labels)]
    scores = [
        f"accuracy {is_correct.mean():.2%} (error {1 - is_correct.mean():.2%})",
        f"balanced accuracy {np.mean(recalls):.2%}",
    ]
    heading = f"Scores against {name!r} on {len(labels):,} labelled row(s)"
    if unknown_count := np.count_nonzero(labels == class_count):
        remark = f"{unknown_count:,} label(s) are no class of the model, and count as errors"
        return f"{heading}: {', '.join(scores)}. {remark}."
    likelihoods = probabilities[np.arange(len(labels)), labels]
    scores.append(f"log loss {-np.log(np.maximum(likelihoods, 1e-30)).mean():.3f}")
    if class_count == len(recalls) == 2:
        scores.append(f"AUC {roc_auc_score(labels, probabilities[:, 1]):.3f}")
    if model.costs is not None:
        scores.append(f"mean cost {model.costs[labels, decisions].mean():.4g}")
    return f"{heading}: {', '.join(scores)}."
