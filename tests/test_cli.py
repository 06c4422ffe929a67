import io
import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy import stats

from parzax.cli import main
from parzax.estimators import PrototypeClassifier

FRUIT = Path(__file__).parents[1] / "examples" / "fruit.csv"
ONE_MODEL = ("--time-limit", "1e-9")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_cli(*args, **options):
    return CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False, **options)


def test_risk_covers_the_true_risk_of_the_example():
    answer = json.loads(run_cli("risk", FRUIT, "--json").stdout)
    assert (answer["rows"], answer["features"], answer["classes"]) == (2000, 4, 2)
    assert answer["interval"][0] < stats.norm.cdf(-1.28) < answer["interval"][1]
    assert (
        f"Bayes risk: {answer['risk']:.2%}" in run_cli("risk", "-", input=FRUIT.read_bytes()).stdout
    )


def test_risk_answers_questions_and_writes_the_report():
    table = pd.read_csv(FRUIT, nrows=600)
    table.assign(mine=np.where(table.grams > table.grams.median(), "pear", "apple")).to_csv(
        "in.csv"
    )
    options = ["--target", "accuracy=80%", "--target", "auc=0.999", "--predictions", "mine"]
    options += ["--project", 150, "--project", 600, "--project", 8000]
    options += ["--column-value", "shelf", "--report", "page.html", "--json"]
    answer = json.loads(run_cli("risk", "in.csv", *options).stdout)
    assert [target["verdict"] for target in answer["targets"]] == ["reached", "unlikely"]
    assert answer["headroom"]["error"] == pytest.approx(
        (pd.read_csv("in.csv").mine != table.kind).mean()
    )
    assert [projected["rows"] for projected in answer["projected"]] == [150, 600, 8000]
    fewer, same, more = answer["projected"]
    assert fewer["value"] == pytest.approx(max(error for _, error in answer["learning_curve"]))
    assert fewer["interval"][1] > same["interval"][1] and same["value"] == answer["held_out"]
    assert more["value"] == pytest.approx(stats.norm.cdf(-1.28), abs=0.02)
    assert more["interval"][0] < stats.norm.cdf(-1.28) < more["interval"][1]
    assert "mine" not in answer["used"] and answer["column_values"][0]["interval"][0] == 0
    assert "Target AUC 0.999: unlikely" in Path("page.html").read_text("utf-8")


def test_risk_writes_rows_and_plot_with_hostile_names():
    table = pd.read_csv(FRUIT).replace({"apple": "=1+1", "pear": r"$\nope$"}).sort_values("kind")
    table.assign(farm=np.arange(2000) % 10).reset_index(drop=True).to_csv("in.csv")
    report = run_cli(
        "risk", "in.csv", "--groups", "farm", "--rows", "rows.csv", "--plot", "plot.svg", *ONE_MODEL
    ).stdout
    assert "Left out 'column 1': it is the table's index" in report
    assert "only 10 independent rows or groups" in report
    rows = pd.read_csv("rows.csv")
    assert set(rows.label) == {"'=1+1", r"$\nope$"}
    assert 0.07 < (rows.label != rows.predicted).mean() < 0.13
    assert r"$\nope$" in Path("plot.svg").read_text()


def test_risk_holds_out_the_groups_of_merged_cells(rng):
    """Each patient has a random label and near-identical visits, which leak without groups."""
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    sheet.append(["patient", "a", "b", "c", "kind"])
    for patient in range(60):
        for visit in rng.normal(size=3) + 0.01 * rng.normal(size=(10, 3)):
            sheet.append([f"p{patient}", *visit, "xy"[patient % 2]])
        sheet.merge_cells(f"A{10 * patient + 2}:A{10 * patient + 11}")
    workbook.save("in.xlsx")
    result = run_cli("risk", "in.xlsx", "--groups", "patient", "--independent", "--json")
    assert json.loads(result.stdout)["risk"] == pytest.approx(0.5, abs=0.15)


def test_fit_keeps_rows_without_weight_out_of_the_prototypes():
    table = pd.read_csv(FRUIT)[:300]
    is_ignored = table.index % 3 > 0
    table.loc[is_ignored, "grams"] += 1e6
    table.insert(0, "weight", 1.0 * ~is_ignored)
    table.to_csv("weighted.csv", index=False)
    assert run_cli("fit", "weighted.csv", "--weights", "weight", "-o", "model").exit_code == 0
    grams = PrototypeClassifier.load("model").prototypes_[:, 1].astype(float)
    assert grams.max() < 1e4


def test_fit_and_predict_match_columns_by_name():
    table = pd.read_csv(FRUIT)
    table[table.columns[::-1]].to_csv("reversed.csv", index=False)
    table.drop(columns="grams").to_csv("short.csv", index=False)
    assert run_cli("fit", FRUIT, "-o", "model").exit_code == 0
    predicted = pd.read_csv(
        io.StringIO(run_cli("predict", "model", "reversed.csv").stdout)
    ).predicted
    assert 0.07 < (predicted != table.kind).mean() < 0.13
    scores = run_cli("predict", "model", "reversed.csv").stderr
    assert f"accuracy {(predicted == table.kind).mean():.2%}" in scores
    assert (
        "short.csv: there is no column 'grams'" in run_cli("predict", "model", "short.csv").stderr
    )
    assert "this is an input" in run_cli("predict", "model", "short.csv", "-o", "./model").stderr
    loaded = PrototypeClassifier.load("model")
    assert loaded.feature_names_in_[loaded.feature_importances_.argmax()] == "length_mm"
    assert table.grams.min() < loaded.prototypes_[:, 0].mean() < table.grams.max()


def test_predict_writes_one_row_for_each_input_row(rng):
    colour = rng.choice(["red", "green"], 300)
    table = pd.DataFrame({"order_id": np.arange(300), "colour": colour, "a": rng.normal(size=300)})
    table = table.assign(price=rng.integers(500, 1500, 300), b=rng.normal(size=300))
    table.assign(sold=np.where(colour == "red", 10, 9)).to_csv(
        "in.csv", sep=";", decimal=",", index=False
    )
    rows = [
        "007;red;;;",
        ";;;;",
        "9;Red;0,5;1.200;0",
        "10;blue;0,5;1.200;0",
        "11;green;0,5;1.200;0",
    ]
    Path("new.csv").write_text("\n".join(["order_id;colour;a;price;b", *rows]))
    run_cli("fit", "in.csv", "-o", "model")
    result = run_cli("predict", "model", "new.csv")
    predictions = pd.read_csv(io.StringIO(result.stdout), dtype={"order_id": str})
    assert list(predictions) == ["row", "order_id", "predicted", "p(9)", "p(10)"]
    assert (predictions.row.tolist(), predictions.order_id[0]) == ([1, 2, 3, 4, 5], "007")
    assert_allclose(predictions["p(10)"], [1, 0.5, 1, 0.5, 0], atol=0.1)
    assert "1 unseen value(s) in 'colour'" in result.stderr


def test_risk_uses_counts_and_priors_and_predicts_unlabelled_rows():
    rows = [
        "0,0,0,0,no,3600",
        "0,0,0,0,yes,400",
        "1,1,1,1,no,400",
        "1,1,1,1,yes,3600",
        "1,1,1,1,,5",
    ]
    Path("in.csv").write_text("\n".join(["a,b,c,d,kind,n", *rows]))
    options = ["--counts", "n", "--priors", "no=0.95,yes=0.05", "--json", "--rows", "rows.csv"]
    answer = json.loads(run_cli("risk", "in.csv", *options).stdout)
    assert answer["risk"] == pytest.approx(0.05, abs=0.003)  # "no" is then always the better guess
    assert np.ptp(answer["interval"]) < 0.03
    assert_allclose(pd.read_csv("rows.csv")["p(yes)"][2:], 0.045 / 0.14, atol=0.03)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_full_disk_error_names_the_output():
    args = ["density", FRUIT, "--columns", "grams", "--bandwidth", "5"]
    assert run_cli(*args, "-o", "/dev/full").stderr.endswith("/dev/full: No space left on device\n")
    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "parzax", *args]
        error = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True).stderr
    assert error.endswith("Error: standard output: No space left on device\n")


def test_output_is_utf_8_in_any_locale():
    Path("in.csv").write_text("猫\n1\n2\n4\n", "utf-8")
    result = CliRunner(charset="cp1252").invoke(main, ["density", "in.csv", "--bandwidth", "1"])
    assert result.stdout_bytes.startswith("猫,density".encode())


def test_density():
    printed = run_cli("density", FRUIT, "--columns", "grams", "--bandwidth", 5).stdout
    line = pd.read_csv(io.StringIO(printed))
    expected = stats.norm.pdf(line.grams.to_numpy()[:, None], pd.read_csv(FRUIT).grams, 5).mean(1)
    assert_allclose(line.density, expected, atol=2e-5)
    options = ["--bounds", "shelf", 1, 5, "--size", 50, "-o", "out.csv", "--plot", "out.png"]
    assert run_cli("density", FRUIT, "--columns", "grams", "shelf", *options).exit_code == 0
    assert pd.read_csv("out.csv").shelf.agg(["min", "max", "size"]).tolist() == [1, 5, 2500]


@pytest.mark.parametrize("options", [[], ["--bandwidth", "sheather_jones"]])
def test_density_shows_the_bulk_and_states_the_rest(options):
    values = np.random.default_rng(0).standard_cauchy(5000)
    np.savetxt("in.csv", values, header="x", comments="")
    result = run_cli("density", "in.csv", *options)
    line = pd.read_csv(io.StringIO(result.stdout))
    assert_allclose(line.density.max(), 1 / np.pi, 0.1)
    stated = float(result.stderr.partition("% of the mass")[0].split()[-1])
    assert_allclose(stated / 100, 1 - np.diff(stats.cauchy.cdf(line.x.iloc[[0, -1]])), 0.4)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["risk", "absent.csv"], "absent.csv: No such file"),
        (
            ["risk", "in.csv", "--label", "kinf"],
            "in.csv: there is no column 'kinf'; did you mean 'kind'",
        ),
        (["risk", "in.csv", "--drop", "b"], "in.csv: column 'kind' has only one class"),
        (["risk", "in.csv", "--label", "a"], "in.csv: column 'b', row 2: 'x' is not a number"),
        (["risk", FRUIT, "--priors", "apple=1"], "a prior for each class: apple, pear"),
        (["risk", FRUIT, "--costs", "apple:plum=1"], "--costs names 'apple:plum'"),
        (["risk", FRUIT, "--costs", "apple:pear=1,000"], "without thousands separators"),
        (["risk", FRUIT, "--priors", "apple=0,9;pear=0,1"], "--priors names '9;pear'"),
        (["risk", FRUIT, "--target", "auc=90"], "must be from 0 to 1"),
        (["risk", FRUIT, "--target", "speed=1"], "must be one of accuracy"),
        (["risk", FRUIT, "--predictions", "grams"], "probabilities"),
        (["risk", FRUIT, "--label", "grams", "--task", "classification"], "like a measurement"),
        (["risk", "in.csv", "--rows", "in.csv"], "this is an input"),
        (["fit", "in.csv", "-o", "nowhere/model"], "no such directory"),
        (["predict", "in.csv", FRUIT], "in.csv: the file is damaged, or is not a parzax model"),
        (["density", FRUIT], "choose one to three"),
        (["density", FRUIT, "--columns", "grams,shelf", "--size", 10**6], "the limit is"),
    ],
)
def test_errors_take_one_line(args, message):
    Path("in.csv").write_text("a,b,kind\n1,2,u\n5,x,u\n3,2,u\n")
    result = run_cli(*args)
    assert result.exit_code == 1
    assert message in result.stderr
    assert result.stderr.count("\n") == 1


def test_help_does_not_wait_for_jax():
    command = [sys.executable, "-X", "importtime", "-m", "parzax", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "numpy" not in imports


def test_ctrl_c_keeps_the_old_output():
    Path("model").write_text("old")
    script = (  # it prints a line once the search has started
        "from parzax.cli import main; from parzax._classifier import _fit\n"
        "search = _fit.search_portfolio\n"
        "_fit.search_portfolio = lambda *args: print(flush=True) or search(*args)\n"
        "main()"
    )
    command = [sys.executable, "-c", script, "fit", FRUIT, "-o", "model"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[1].strip() == b"Interrupted."
    assert (process.returncode, Path("model").read_text()) == (130, "old")


@pytest.fixture(scope="module")
def sign_model(tmp_path_factory):
    """A model whose class is the sign of `level`, and which knows the rating `average`."""
    rng = np.random.default_rng(0)
    level = rng.normal(size=200)
    x = pd.DataFrame({"level": level, "rating": rng.choice(["average", "good"], 200)})
    model = PrototypeClassifier(1, metric="euclidean").fit(x, np.where(level > 0, "+ve", "-ve"))
    path = tmp_path_factory.mktemp("model") / "signs.parzax"
    model.save(path)
    return path


def test_predict_keeps_a_last_row_that_looks_like_totals(sign_model):
    rows = [f"{level},good" for level in (1, 2, 3, 4, 6)]
    Path("new.csv").write_text("\n".join(["level,rating", *rows, "3.2,average"]))
    assert len(pd.read_csv(io.StringIO(run_cli("predict", sign_model, "new.csv").stdout))) == 6


def test_predict_escapes_signs_in_csv_but_not_in_parquet(sign_model):
    table = pd.DataFrame({"id": ["-4f2", "a1"], "order_id": [7, 8], "level": [2, -2]})
    table.assign(rating="good").to_parquet("new.parquet")
    result = run_cli("predict", sign_model, "new.parquet")
    assert pd.read_csv(io.StringIO(result.stdout)).predicted.tolist() == ["'+ve", "'-ve"]
    assert "Put ' before 3 cell(s)" in result.stderr
    assert run_cli("predict", sign_model, "new.parquet", "-o", "out.parquet").stderr == ""
    joined = table.merge(pd.read_parquet("out.parquet"), on=["id", "order_id"])
    assert joined.predicted.tolist() == ["+ve", "-ve"]


@pytest.mark.parametrize(
    ("content", "flag"),
    [
        ("a;kind\n1,234;x\n2,500;y\n", "give --decimal"),
        ("day,kind\n01/02/2024,x\n03/04/2024,y\n", "give --day-first or --month-first"),
        ("born,kind\n15/03/55,x\n16/03/85,y\n", "give --max-year"),
    ],
)
def test_errors_name_flags_in_place_of_arguments(content, flag):
    assert flag in run_cli("risk", "-", input=content).stderr
