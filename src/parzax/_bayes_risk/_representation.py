"""The lower limit of the risk where models see only a representation of texts or images.

A better representation may lower the error by any amount, and no learning curve shows that. Only
equal rows with different targets prove that some error is irreducible.
"""

from typing import Any

import numpy as np

from parzax._bayes_error import compute_margin_of_error
from parzax._bayes_risk._base_result import Alternative
from parzax._model_selection import Problem
from parzax.tables import Exclusion


def open_lower_limit(problem: Problem, fields: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of a result that change if its table holds texts or images."""
    schema = problem.data.schema
    low, high = fields["interval"]
    if Exclusion.IMAGE_PATHS in schema.left_out.values():
        premise = "the images add nothing to the other columns; `encoders` settles it"
        note = "The images were not used, so the true risk may be far lower."
        floor = 0.0
    else:
        premise = "no representation of the texts or images tells more than this one"
        note = (
            "The estimate is for this representation of the texts or images. With a better one, "
            "the risk may be far lower."
        )
        floor = min(compute_conflict_floor(problem), low)
    return {
        "interval": (floor, high),
        "only_upper_bound": fields["only_upper_bound"] or floor < low,
        "alternatives": (
            *fields["alternatives"],
            Alternative(premise, fields["risk"], (low, high), possible=True),
        ),
        "notes": (note, *fields["notes"]) if floor < low else fields["notes"],
    }


def compute_conflict_floor(problem: Problem) -> float:
    """Return a lower confidence limit of the risk, from equal rows whose targets differ.

    Half the mean squared difference of two such targets is their conditional variance. Half the
    probability that two such labels differ is at most their conditional error.
    """
    rows = np.flatnonzero(problem.sample_weight)
    weights = problem.sample_weight[rows] / problem.sample_weight.sum()
    counts = np.ones(len(rows)) if problem.counts is None else problem.counts[rows]
    values = np.ascontiguousarray(problem.data.values[rows])
    row_bytes = values.view(f"V{values[0].nbytes}")[:, 0]
    pattern_ids = np.unique(row_bytes, return_inverse=True)[1]
    sizes = np.bincount(pattern_ids, counts)[pattern_ids]
    if problem.vote_fractions is not None:  # the minority's fraction is too low on average
        errors = 1 - problem.vote_fractions[rows].max(1)
    elif problem.targets is None:
        cells = pattern_ids * len(problem.classes) + problem.labels[rows]
        cell_ids = np.unique(cells, return_inverse=True)[1]
        other_label_counts = sizes - np.bincount(cell_ids, counts)[cell_ids]
        errors = other_label_counts / np.maximum(sizes - 1, 1) / 2
    else:
        targets = problem.targets[rows]
        means = np.bincount(pattern_ids, counts * targets)[pattern_ids] / sizes
        errors = sizes * (targets - means) ** 2 / np.maximum(sizes - 1, 1)
    return max(0.0, float(weights @ errors) - compute_margin_of_error(errors, weights, pattern_ids))
