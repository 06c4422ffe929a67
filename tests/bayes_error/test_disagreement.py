"""The excess loss of least squares, whose variance and bias have formulas."""

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

from parzax._bayes_error._disagreement import measure_excess_loss
from parzax._bayes_risk._analysis import wrap_user_models
from parzax._model_selection import (
    Executor,
    bin_targets,
    cross_validate,
    make_folds,
    make_problem,
    read_features,
)


def measure_average_of_models(x, y, models, row_fraction=1):
    bins = bin_targets(y)
    problem = make_problem(read_features(x, bins, (), ()), bins, targets=y)
    folds = make_folds(problem, problem.find_dependence(independent=True).hypothesis, seed=0)
    folds = folds.subsample(row_fraction)
    families = [sequence.families[0] for sequence in wrap_user_models(models, x, problem)]
    with Executor(1, None, None) as executor:
        candidates = cross_validate(folds, families, executor)
        return measure_excess_loss(folds, [(c, 1 / len(models)) for c in candidates], executor)


@pytest.mark.parametrize("row_fraction", [1, 0.25])
def test_excess_loss_of_least_squares_is_half_a_nat_for_each_parameter(rng, row_fraction):
    x = rng.normal(size=(4000, 40))
    y = x.sum(axis=1) + rng.normal(size=4000)
    excess = measure_average_of_models(x, y, [LinearRegression()], row_fraction)
    assert excess == pytest.approx(41 / 2 / (3200 * row_fraction), rel=0.25)


def test_excess_loss_includes_half_the_ambiguity_of_biased_members(rng):
    x = rng.normal(size=(4000, 2))
    y = x.sum(axis=1) + rng.normal(size=4000)
    models = [
        make_pipeline(make_column_transformer(("passthrough", [column])), LinearRegression())
        for column in range(2)
    ]
    ambiguity = np.log(2 / 1.5) / 2  # each member's squared error is 2, and their average's is 1.5
    assert measure_average_of_models(x, y, models) == pytest.approx(ambiguity / 2, rel=0.1)
