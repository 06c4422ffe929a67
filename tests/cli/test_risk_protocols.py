"""`parzax risk` with a test set, a time column or votes, and the scores of `parzax predict`."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from labelled_data import NORMALS_RISK, draw_normals
from sklearn import metrics

from parzax.cli import main
from parzax.estimators import PrototypeClassifier

ONE_MODEL = ("--time-limit", "1e-9")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_cli(*args):
    return CliRunner().invoke(main, args, catch_exceptions=False)


def draw_table(row_count, seed=0):
    x, y = draw_normals(row_count, seed)
    return pd.DataFrame(x, columns=list("abcd")).assign(kind=np.array(["no", "yes"])[y])


def test_risk_scores_a_test_file_whose_columns_are_reordered():
    draw_table(500).rename_axis("id").to_csv("train.csv")
    test = draw_table(300, seed=1)
    mine = np.where(test.a > 1, "yes", "no")
    test = test.assign(a=test.a + 1, mine=mine).rename(columns={"b": "B"})
    test[test.columns[::-1]].rename_axis("id").to_csv("test.csv", sep=";")
    options = ("--test", "test.csv", "--predictions", "mine", "--json", *ONE_MODEL)
    answer = json.loads(run_cli("risk", "train.csv", *options).stdout)
    assert answer["headroom"]["error"] == pytest.approx(np.mean(mine != test.kind))
    assert answer["risk"] == pytest.approx(NORMALS_RISK, abs=0.04)
    assert answer["held_out"] > answer["interval"][1]
    assert answer["shift"]["columns"] == ["a"]


def test_risk_chains_folds_by_the_dates_of_a_shuffled_table(rng):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(600) // 2, "D")
    table = draw_table(600)
    table.insert(0, "day", days.strftime("%d/%m/%Y"))
    order = rng.permutation(600)
    table.iloc[order].to_csv("steady.csv", index=False)
    table.loc[500:, "kind"] = table.kind[500:].map({"no": "yes", "yes": "no"})
    table.iloc[order].to_csv("changed.csv", index=False)
    steady, changed = (
        run_cli("risk", f"{name}.csv", "--time", "day", "--rows", f"{name}-rows.csv", *ONE_MODEL)
        for name in ("steady", "changed")
    )
    assert "shift" not in steady.stdout and "shift" in changed.stdout
    rows = pd.read_csv("changed-rows.csv")
    assert rows["p(yes)"].equals(pd.read_csv("steady-rows.csv")["p(yes)"])
    assert rows.label.tolist() == table.kind[order].tolist()
    assert (rows.label != rows.predicted)[order >= 500].mean() > 0.7


@pytest.mark.parametrize("layout", ["counts", "annotators"])
def test_risk_reads_votes_that_end_the_table(rng, layout):
    table = draw_table(300)
    is_yes = (table.pop("kind") == "yes").to_numpy()[:, None] ^ (rng.random((300, 5)) < 0.1)
    if layout == "counts":
        table = table.assign(votes_yes=is_yes.sum(1), votes_no=5 - is_yes.sum(1))
    else:
        table[[f"rater_{index}" for index in range(5)]] = np.where(is_yes, "yes", "no")
    table.to_csv("in.csv", index=False)
    options = ("--column-value", "a", "--rows", "rows.csv", "--json", *ONE_MODEL)
    answer = json.loads(run_cli("risk", "in.csv", *options).stdout)
    low, high = answer["annotator_risk"]["interval"]
    assert low < 0.1 < high
    assert answer["interval"][0] < 0.1 + 0.8 * NORMALS_RISK < answer["interval"][1]
    assert answer["used"] == list("abcd")
    assert answer["column_values"][0]["value"] > 0.15
    assert list(pd.read_csv("rows.csv"))[-2:] == ["p(no)", "p(yes)"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--test", "short.csv"], "short.csv: there is no column 'b'"),
        (["--test", "unlabelled.csv"], "unlabelled.csv: no row has a label"),
        (["--test", "absent.csv"], "absent.csv: No such file"),
        (["--test", "short.csv", "--rows", "short.csv"], "this is an input"),
        (["--test", "in.csv", "--time", "a"], "give only one"),
        (["--time", "kind"], "--time needs dates or numbers"),
        (["--time", "d"], "column 'd', row 3: --time needs a time in every row"),
        (["--label", "is_*"], "for label in is_big is_red; do parzax risk"),
        (["--layout", "counts"], "--layout is for a --label of several columns"),
    ],
)
def test_risk_refuses_a_bad_protocol_or_label(options, message):
    table = draw_table(40)
    table = table.assign(is_big=1 * (table.a > 0), is_red=1 * (table.b > 0), kind=table.pop("kind"))
    table.loc[2, "d"] = None
    table.to_csv("in.csv", index=False)
    table.drop(columns="b").to_csv("short.csv", index=False)
    table.assign(kind=None).to_csv("unlabelled.csv", index=False)
    result = run_cli("risk", "in.csv", *options)
    assert result.exit_code == 1 and message in result.stderr


def test_predict_prints_scikit_learn_s_scores_for_labelled_rows():
    train = draw_table(200)
    model = PrototypeClassifier(per_class=1, metric="linear")
    model.fit(train.drop(columns="kind"), train.kind).save("model")
    test = draw_table(100, seed=1)
    test.drop(columns="kind").to_csv("unlabelled.csv", index=False)
    test.assign(kind=test.kind.str.upper().mask(test.index < 10)).to_csv("test.csv", index=False)
    line = run_cli("predict", "model", "test.csv", "-o", "out.csv").stdout
    predictions = pd.read_csv("out.csv")[10:]
    labels = test.kind[10:]
    expected = [
        90,
        100 * metrics.accuracy_score(labels, predictions.predicted),
        100 * metrics.zero_one_loss(labels, predictions.predicted),
        100 * metrics.balanced_accuracy_score(labels, predictions.predicted),
        metrics.log_loss(labels, predictions["p(yes)"]),
        metrics.roc_auc_score(labels, predictions["p(yes)"]),
    ]
    assert list(map(float, re.findall(r"\d+(?:\.\d+)?", line))) == pytest.approx(
        expected, abs=0.005
    )
    assert run_cli("predict", "model", "test.csv").stderr == line
    assert not run_cli("predict", "model", "unlabelled.csv").stderr
