import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from parzax.estimators import PrototypeClassifier


def make_gaussian_classes(rows, seed=0):
    """The log odds of "yes" are twice the first feature, measured from 1000 in tens."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=rows)
    x = rng.normal(size=(rows, 2)) + np.outer(2 * y - 1, [1, 0])
    return pd.DataFrame(x * [10, 1e-3] + [1000, 0], columns=["signal", "noise"]), np.array(
        ["no", "yes"]
    )[y]


def find_threshold(model):
    line = pd.DataFrame({"signal": np.linspace(980, 1020, 401), "noise": 0.0})
    return (line.signal[model.predict(line) == "yes"].min() - 1000) / 10


def test_fit_calibrates_a_fixed_model():
    x, y = make_gaussian_classes(6000)
    model = PrototypeClassifier(1, metric="linear").fit(x, y)
    assert model.model_.error == pytest.approx(stats.norm.cdf(-1), abs=0.03)
    truth = expit(2 * (x.signal - 1000) / 10)
    assert abs(model.predict_proba(x)[:, 1] - truth).mean() < 0.05
    assert find_threshold(model) == pytest.approx(0, abs=0.2)


def test_fit_recovers_probabilities_prototypes_and_importances():
    model, (x, _) = (
        PrototypeClassifier().fit(*make_gaussian_classes(2000)),
        make_gaussian_classes(500, 1),
    )
    assert abs(model.predict_proba(x)[:, 1] - expit((x.signal - 1000) / 5)).mean() < 0.03
    means = [
        model.prototypes_[model.prototype_labels_ == label, 0].mean() for label in ("no", "yes")
    ]
    assert_allclose(means, [990, 1010], atol=5)
    assert model.feature_importances_[0] > 0.95


@pytest.mark.parametrize(
    "options",
    [
        {"costs": [[0, 1], [5, 0]]},
        {"costs": [[0, 1], [5, 0]], "metric": "linear", "per_class": 1},
        {"class_weight": {"yes": 5}},
    ],
    ids=str,
)
def test_costs_and_weights_move_the_boundary_as_theory_says(options):
    assert find_threshold(
        PrototypeClassifier(**options).fit(*make_gaussian_classes(2000))
    ) == pytest.approx(-np.log(5) / 2, abs=0.2)


def test_partial_fit_follows_new_rows():
    (x, y), model = make_gaussian_classes(2000), PrototypeClassifier()
    model.partial_fit(x[y == "no"][:20], y[y == "no"][:20], classes=["no", "yes"]).partial_fit(x, y)
    assert abs(find_threshold(model)) < 0.2
    before = find_threshold(model)
    for _ in range(2):
        model.partial_fit(x[:900] + np.array([15, 0]), y[:900])
    assert find_threshold(model) > before + 0.15


def test_classifier_works_in_a_pipeline_and_a_grid_search():
    pipeline = make_pipeline(StandardScaler(), PrototypeClassifier(metric="euclidean"))
    search = GridSearchCV(pipeline, {"prototypeclassifier__per_class": [1, 3]}, cv=2).fit(
        *make_gaussian_classes(1000)
    )
    assert search.score(*make_gaussian_classes(2000, 1)) == pytest.approx(
        stats.norm.cdf(1), abs=0.03
    )


def test_fit_accepts_text_columns(rng):
    x = pd.DataFrame({"colour": rng.choice(["red", "green"], 300)})
    assert PrototypeClassifier().fit(x, x.colour == "red").score(x, x.colour == "red") == 1


@pytest.fixture(scope="module")
def typed():
    """The label is `kind == 2`."""
    rng = np.random.default_rng(0)
    kind, noise = rng.integers(1, 4, 300), rng.normal(size=300)
    x = pd.DataFrame({"id": np.arange(300), "kind": pd.Categorical(kind), "noise": noise})
    with pytest.warns(UserWarning, match="left out column 'id'"):
        return PrototypeClassifier(np.int64(2)).fit(x, kind == 2), x, kind == 2


def test_predict_is_unaffected_by_a_missing_value_that_changes_the_type(typed):
    model, x, y = typed
    late = x.drop(columns="id").assign(kind=pd.Categorical([np.nan, *x.kind[1:].astype(float)]))
    late["noise"] = late.noise.astype("Float64").mask(late.index == 1)
    probabilities = model.predict_proba(late)[:, 1]
    assert ((probabilities > 0.5) == y)[1:].all()
    assert probabilities[0] == pytest.approx(1 / 3, abs=0.1)


def test_predicting_row_by_row_equals_predicting_at_once(typed):
    rows = pd.DataFrame({"noise": [0.5, None, None, "1.25"], "kind": ["2", " 3", None, 1.0]})
    singly = [typed[0].predict_proba(pd.DataFrame([row]))[0] for row in rows.to_dict("records")]
    assert_allclose(singly, typed[0].predict_proba(rows), atol=1e-6)


def test_explanations_have_an_entry_for_each_column(typed):
    model, x, _ = typed
    shown = pd.DataFrame(model.prototypes_, model.prototype_labels_, x.columns)
    assert set(shown.kind[shown.index]) == {"2"} and "2" not in set(shown.kind[~shown.index])
    assert_allclose(model.feature_importances_, [0, 1, 0], atol=0.05)


def test_loaded_model_can_be_cloned_and_refitted(typed, tmp_path):
    model, x, y = typed
    model.save(tmp_path / "model")
    loaded = PrototypeClassifier.load(tmp_path / "model")
    assert_array_equal(loaded.prototypes_[:, 1], model.prototypes_[:, 1])
    assert clone(loaded).fit(x.drop(columns="id"), y).score(x, y) == 1


def test_class_weight_under_partial_fit_is_as_in_sgd():
    (x, y), classes = make_gaussian_classes(2000), ["no", "yes"]
    with pytest.raises(ValueError, match="'balanced' is not supported for partial_fit"):
        PrototypeClassifier(class_weight="balanced").partial_fit(x, y, classes)
    model = PrototypeClassifier(1, class_weight={"yes": 5})
    model.partial_fit(x[y == "no"][:20], y[y == "no"][:20], classes).partial_fit(x, y)
    assert find_threshold(model) == pytest.approx(-np.log(5) / 2, abs=0.2)


def make_linear_classifier(**options):
    return PrototypeClassifier(1, metric="linear", independent=True, **options)


def test_balanced_class_weight_accounts_for_sample_weight():
    x, y = make_gaussian_classes(2000)
    model = make_linear_classifier(class_weight="balanced").fit(x, y, np.where(y == "yes", 9, 1))
    midpoint = pd.DataFrame({"signal": [1000.0], "noise": [0.0]})
    assert model.predict_proba(midpoint)[0, 1] == pytest.approx(0.5, abs=0.06)


def test_score_reads_labels_as_fit_does():
    x, y = make_gaussian_classes(2000)
    spelled = np.where(np.arange(2000) % 3, y, np.char.title(y)).astype(object)
    model = make_linear_classifier().fit(x, spelled)
    is_correct = model.predict(x) == y
    assert model.score(x, spelled) == pytest.approx(is_correct.mean())
    spelled[:500] = None
    spelled[500:1000] = "unknown"
    assert model.score(x, spelled) == pytest.approx(is_correct[1000:].sum() / 1500)


def test_costs_frame_is_matched_by_label_and_saved(tmp_path):
    costs = pd.DataFrame([[0, 5], [1, 0]], index=["yes", "no"], columns=["yes", "no"])
    model = make_linear_classifier(costs=costs).fit(*make_gaussian_classes(2000))
    assert find_threshold(model) == pytest.approx(-np.log(5) / 2, abs=0.2)
    model.save(tmp_path / "model")
    assert PrototypeClassifier.load(tmp_path / "model").costs.tolist() == [[0, 1], [5, 0]]


def test_fit_ignores_a_counter_in_a_table_sorted_by_class():
    x, y = make_gaussian_classes(2000)
    order = np.argsort(y)
    with pytest.warns(UserWarning, match="left out column 'serial'"):
        model = make_linear_classifier().fit(
            x.iloc[order].assign(serial=np.arange(5000, 7000)), y[order]
        )
    assert model.score(*make_gaussian_classes(2000, 1)) == pytest.approx(
        stats.norm.cdf(1), abs=0.03
    )


def test_masked_cells_are_missing_at_fit_and_predict():
    x, y = make_gaussian_classes(2000)
    values = x.to_numpy(copy=True)
    values[::10, 0] = -9999
    masked = np.ma.masked_equal(values, -9999)
    model = make_linear_classifier().fit(masked, y)
    assert_array_equal(model.predict_proba(masked), model.predict_proba(masked.filled(np.nan)))
    assert model.model_.schema.features[0].missing_fraction == 0.1
