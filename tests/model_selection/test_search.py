"""The budget rule, with learners that cost nothing and record what they are trained on."""

import dataclasses

import numpy as np
import pytest
from labelled_data import NORMALS_RISK, draw_normals, make_independent_folds

import parzax
from parzax._model_selection import CandidateSequence, Executor, search_portfolio
from parzax.families import Family, Model


@dataclasses.dataclass
class NoisyRule(Model):
    noise: float

    def scores(self, x):
        return np.outer(x.values[:, 0] - 1 + self.noise * x.values[:, 1], [0, 1])


@dataclasses.dataclass(frozen=True, kw_only=True)
class Rule(Family):
    name = "rule"
    noise: float
    sample_sizes: list = dataclasses.field(default_factory=list, compare=False)

    def fit(self, sample, rng, base):
        self.sample_sizes.append(len(sample.rows))
        return NoisyRule(self.noise)


def run_search(row_count, *sequences, **options):
    folds = make_independent_folds(*draw_normals(row_count))
    with Executor(**options) as executor:
        search = search_portfolio(folds, sequences, executor)
        return search.evaluate_finalists(folds, executor)[1]


@pytest.mark.parametrize(("n_iter_no_change", "expected"), [(1, [5, 5, 5, 0, 0]), (2, [5] * 5)])
def test_sequence_stops_when_its_loss_stops_falling(n_iter_no_change, expected):
    families = [Rule(noise=noise) for noise in (2, 1, 1.5, 0.5, 0)]
    run_search(1000, CandidateSequence(families, n_iter_no_change))
    assert [len(family.sample_sizes) for family in families] == expected


def test_large_table_spends_rows_and_folds_only_on_survivors():
    poor, middling, best = (Rule(noise=noise) for noise in (3, 1, 0))
    finalists = run_search(40_000, CandidateSequence([poor]), CandidateSequence([middling, best]))
    assert [candidate.family for candidate in finalists] == [best]
    assert np.round(poor.sample_sizes, -2).tolist() == [8000]
    assert np.round(middling.sample_sizes, -2).tolist() == [8000] + [32_000] * 2
    assert np.round(best.sample_sizes, -2).tolist() == [8000] + [32_000] * 5
    assert len(finalists[0].models) == 5


@pytest.mark.parametrize(("leader_noise", "expected"), [(0, [1, 1, 0]), (3, [1, 1, 1])])
def test_sequence_stops_when_it_cannot_catch_up_with_the_leader(leader_noise, expected):
    families = [Rule(noise=noise) for noise in (2, 1.6, 1.3)]
    run_search(40_000, CandidateSequence(families), CandidateSequence([Rule(noise=leader_noise)]))
    assert [sum(size < 10_000 for size in family.sample_sizes) for family in families] == expected


def test_time_limit_leaves_only_required_candidates():
    optional, required, later = (Rule(noise=noise) for noise in (0, 2, 1))
    sequences = (
        CandidateSequence([optional]),
        CandidateSequence([required, later], is_required=True),
    )
    finalists = run_search(1000, *sequences, time_limit=1e-9)
    assert [candidate.family for candidate in finalists] == [required]
    assert not optional.sample_sizes and not later.sample_sizes


def test_bayes_risk_covers_the_truth_in_a_large_table():
    result = parzax.bayes_risk(*draw_normals(11_000))
    assert result.interval[0] < NORMALS_RISK < result.interval[1] < result.interval[0] + 0.016
    assert result.model.error == pytest.approx(NORMALS_RISK, abs=0.012)
    assert result.columns[0].name == "x0"
