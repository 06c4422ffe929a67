import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import parzax
from parzax import tables
from parzax.cli import main

SCALE = 1000
RISK = SCALE**2 * (0.2**2 + 0.6**2) / 2


def draw_prices(row_count, seed=0):
    """Return features, targets and their true mean. The third column sets the noise."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(row_count, 4))
    mean = 1e6 + SCALE * (np.sin(2 * x[:, 0]) + x[:, 1])
    return x, mean + SCALE * np.where(x[:, 2] > 0, 0.2, 0.6) * rng.normal(size=row_count), mean


@pytest.fixture(scope="module")
def result():
    return parzax.estimate_regression_risk(*draw_prices(1500)[:2])


def test_regression_risk_covers_heteroscedastic_noise(result):
    assert result.interval[0] < RISK < result.interval[1] < 1.35 * result.interval[0]
    _, y, mean = draw_prices(1500)
    assert result.risk == pytest.approx(np.mean((y - mean) ** 2), rel=0.05)
    assert result.projected(10**6).value == pytest.approx(result.risk, rel=0.01)
    assert [column.name for column in result.columns[:2]] == ["x1", "x0"]
    assert not len(result.suspects)


def test_regression_ceilings_cover_their_formulas(result):
    variance = RISK + SCALE**2 * (1 + (1 - np.exp(-8)) / 2)
    expected = {
        "mse": RISK,
        "rmse": RISK**0.5,
        "mae": SCALE * 0.4 * np.sqrt(2 / np.pi),
        "r2": 1 - RISK / variance,
    }
    for metric, value in expected.items():
        low, high = result.ceiling(metric).interval
        assert low < value < high < 1.35 * low, metric
    assert [result.ceiling("r2").verdict(r2) for r2 in (0.8, 0.95)] == ["reached", "unlikely"]


def test_regression_headroom_covers_an_injected_bias(result):
    _, y, mean = draw_prices(1500)
    headroom = result.headroom(mean + 0.3 * SCALE)
    assert headroom.interval[0] < (0.3 * SCALE) ** 2 < headroom.interval[1] < 0.15 * SCALE**2
    assert not headroom.suspicious and result.headroom(y).suspicious


def test_regression_column_value_is_the_variance_that_it_explains(result):
    low, high = parzax.column_value(*draw_prices(1500)[:2], [1], result=result).interval
    assert low < SCALE**2 < high < 1.5 * low


def test_regression_risk_of_noise_in_groups_is_the_variance(rng):
    groups = np.arange(60).repeat(5)
    x = rng.normal(size=(60, 4))[groups] + 0.01 * rng.normal(size=(300, 4))
    y = rng.normal(size=60)[groups]
    result = parzax.estimate_regression_risk(x, y)
    assert result.interval[0] < 1 < result.interval[1]
    assert result.risk == pytest.approx(y.var()) and "no link" in str(result)


def test_regression_uses_a_user_model(rng):
    x = rng.normal(size=(300, 4))
    waves = make_pipeline(FunctionTransformer(lambda x: np.sin(40 * x)), LinearRegression())
    y = np.sin(40 * x[:, 0]) + 0.1 * rng.normal(size=300)
    result = parzax.estimate_regression_risk(x, y, models=[waves], time_limit=1e-3)
    assert result.risk == pytest.approx(0.01, rel=0.2)


def test_risk_command_takes_a_numeric_label_for_regression(tmp_path):
    x, y, mean = draw_prices(400)
    y[7] += 8 * SCALE
    y[9] = np.nan
    pd.DataFrame(x).add_prefix("<b>").assign(model=mean, price=y).to_csv(
        tmp_path / "t.csv", index=False
    )
    outputs = {
        option: tmp_path / name
        for option, name in [
            ("--rows", "rows.csv"),
            ("--report", "page.html"),
            ("--plot", "plot.png"),
        ]
    }
    arguments = [
        "risk",
        tmp_path / "t.csv",
        "--json",
        "--target",
        "r2=0.99",
        "--predictions",
        "model",
        "--time-limit",
        "1e-9",
    ]
    arguments += [item for pair in outputs.items() for item in pair]
    answer = json.loads(
        CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False).stdout
    )
    assert (answer["task"], answer["rows"], answer["suspects"]) == ("regression", 399, [8])
    assert answer["targets"][0]["verdict"] in ("unlikely", "cannot tell")
    assert answer["headroom"]["error"] == pytest.approx(np.nanmean((y - mean) ** 2))
    rows = pd.read_csv(outputs["--rows"])
    assert np.nanmean((rows.label - rows.predicted) ** 2) == pytest.approx(answer["held_out"], 1e-3)
    page = outputs["--report"].read_text("utf-8")
    assert "regression target" in page and "&lt;b&gt;1" in page


@pytest.mark.parametrize(
    ("labels", "is_regression"),
    [
        (np.random.default_rng(0).geometric(0.1, 600), True),
        (np.arange(600) / 7, True),
        (np.arange(600) % 26, False),
        (np.arange(600) % 5 / 2, False),
    ],
    ids=["counts", "fractions", "codes", "few values"],
)
def test_choose_infers_the_task(tmp_path, rng, labels, is_regression):
    pd.DataFrame({"x": rng.normal(size=600), "y": labels}).to_csv(tmp_path / "t.csv", index=False)
    assert tables.choose(tables.read(tmp_path / "t.csv"), task=None).is_regression == is_regression


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1, 1, 1], "only one value, 1"),
        ([1, "oops", 2], "`y` must hold numbers.*'oops'"),
        ([1, np.inf, 2], "`y` must hold numbers.*inf"),
        ([[1, 2]] * 3, r"`y` has shape \(3, 2\)"),
    ],
)
def test_regression_refuses_a_bad_target(y, message):
    with pytest.raises(ValueError, match=message):
        parzax.estimate_regression_risk([[1.5], [2], [4]], y)


def test_regression_refuses_test_rows_of_one_value(rng):
    x, y = rng.normal(size=(2, 50))
    with pytest.raises(ValueError, match="in all 1 test row"):
        parzax.estimate_regression_risk(x[:, None], y, cv=[(np.arange(49), [49])])
