import dataclasses

import numpy as np
import pytest
from labelled_data import draw_normals, make_independent_folds

from parzax._bayes_error import assess_folds
from parzax._model_selection import CandidateSequence, Executor
from parzax.families import Family, Model


class FirstColumn(Model):
    def scores(self, x):
        return np.outer(x.values[:, 0] - x.values[:, 0].mean(), [0, 1])


@dataclasses.dataclass(frozen=True, kw_only=True)
class FirstColumnRule(Family):
    name = "first column"

    def fit(self, sample, rng, base):
        return FirstColumn()


@pytest.mark.parametrize(("separation", "spans_baseline"), [(0.5, True), (1.0, False)])
def test_interval_spans_the_baseline_if_the_gain_is_marginal(separation, spans_baseline):
    folds = make_independent_folds(*draw_normals(300, separation=separation))
    with Executor() as executor:
        assessment = assess_folds(folds, [CandidateSequence([FirstColumnRule()])], executor)
    assert assessment.stack and assessment.estimate.value < 0.43
    assert (assessment.estimate.interval[1] == 0.5) == spans_baseline
