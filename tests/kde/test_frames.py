"""Tables as samples and as queries, and a fitted density outside the process that made it."""

import io
import subprocess
import sys
from pathlib import Path

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
import safetensors.numpy
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from parzax import kde, plots
from parzax.cli import main

KEY = jax.random.key(0)


@pytest.fixture(scope="module")
def frame():
    """`size` is N(0, 1) for "low" and N(4, 1) for "high", where half of it is missing."""
    rng = np.random.default_rng(0)
    is_high = rng.random(600) < 0.5
    size = np.where(is_high & (rng.random(600) < 0.5), np.nan, rng.normal(4 * is_high))
    kind = np.where(rng.random(600) < 0.03, None, np.where(is_high, "high", "low"))
    return pd.DataFrame({"kind": kind, "size": size})


@pytest.fixture(scope="module")
def density(frame):
    return kde.fit(frame, bounds={"size": (-9, np.inf)})


def test_fit_names_columns_and_categories(density, frame):
    assert density.names == ("kind", "size")
    assert density.categories == {"kind": {"high": 0, "low": 1}}
    means = frame.groupby("kind")["size"].mean()
    assert_allclose(density.given("kind", "high").mean(), means["high"], atol=0.15)
    assert density.given("size", 0.0).pdf("low") > 0.99
    draws = pd.DataFrame(density.to_columns(density.sample(KEY, 500)))
    assert_allclose(draws.groupby("kind")["size"].mean(), means, atol=0.3)


def test_fit_uses_rows_with_missing_values(density):
    # The complete rows alone would give 1/3 and 4/3.
    assert_allclose(density.marginal("high", "kind"), 0.5, atol=0.05)
    assert_allclose(density.keep("size").mean(), 2, atol=0.25)


def test_logpdf_takes_every_form_of_a_row(density):
    expected = density.logpdf([0, 3.5])
    table = {"size": [3.5], "kind": ["high"]}
    for row in (
        ["high", 3.5],
        {"kind": "high", "size": 3.5},
        pd.DataFrame(table),
        pl.DataFrame(table),
    ):
        assert_allclose(density.logpdf(row), expected)
    assert density.logpdf(["medium", 3.5]) == -np.inf
    assert_allclose(density.logpdf([None, 3.5]), density.marginal(3.5, "size", log=True))


def test_fit_treats_masked_cells_as_missing(rng):
    values = rng.normal(size=200)
    masked = np.ma.masked_equal(np.r_[values, [-9999] * 30], -9999)
    assert_allclose(kde.fit(masked).logpdf(values), kde.fit(values).logpdf(values), atol=1e-4)
    assert_allclose(kde.fit(pd.Series(masked)).logpdf(0.0), kde.fit(values).logpdf(0.0), atol=1e-4)


def test_fit_learns_a_correlation_without_complete_rows(rng):
    data = rng.normal(size=(300, 1)) + rng.normal(0, 0.5, (300, 3))
    is_missing = rng.integers(3, size=(300, 1)) == np.arange(3)
    covariance = kde.fit(np.ma.array(data, mask=is_missing)).covariance()
    assert_allclose(covariance, np.cov(data.T), atol=0.25)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: d.given("kind", "medium"), "`values` cannot occur: 'medium'"),
        (lambda d: d.keep("sise"), r"from \['kind', 'size'\], not 'sise'"),
        (lambda d: kde.fit({"a": [1.0, 2.0], "b": [np.nan] * 2}), "column 'b' .* only missing"),
        (lambda d: kde.fit({"a": [1.0, 2.0]}, bounds={"a": (2, 3)}), "column 'a' holds 1"),
    ],
)
def test_errors_name_the_column(density, call, message):
    with pytest.raises(ValueError, match=message):
        call(density)


def test_moments_match_the_formula(rng):
    z = rng.multivariate_normal([0, 0], [[0.25, 0.3], [0.3, 1]], 2000)
    density = kde.fit(np.c_[np.exp(z[:, 0]), z[:, 1]])
    mean, variance = stats.lognorm.stats(0.5)
    assert_allclose(density.mean(), [mean, 0], atol=0.05)
    assert_allclose(density.covariance(), [[variance, 0.3 * mean], [0.3 * mean, 1]], 0.12)


def test_load_keeps_the_densities_of_format_version_1():
    """Release 0.4.0 wrote this file and its log densities. Never write them again."""
    directory = Path(__file__).parents[1] / "data"
    table = pd.read_csv(directory / "density-1.csv")
    density = kde.Density.load(directory / "density-1.parzax")
    assert_allclose(density.logpdf(table.drop(columns="logpdf")), table.logpdf, atol=1e-4)


def test_saved_density_is_restored_exactly(density, frame, tmp_path):
    density.save(tmp_path / "density.parzax")
    restored = kde.Density.load(tmp_path / "density.parzax")
    assert jax.tree.structure(restored) == jax.tree.structure(density)
    assert_array_equal(restored.logpdf(frame), density.logpdf(frame))
    assert_array_equal(restored.sample(KEY, 9), density.sample(KEY, 9))


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda data: data[:-9], "is damaged, or is not"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "checksum does not match"),
        (lambda data: data.replace(b'"version":"1"', b'"version":"9"'), "upgrade parzax"),
        (lambda data: safetensors.numpy.save({"a": np.ones(1)}), "is not a parzax density"),
    ],
)
def test_load_refuses_a_corrupt_file(density, tmp_path, corrupt, message):
    path = tmp_path / "density.parzax"
    density.save(path)
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        kde.Density.load(path)


def test_corner_labels_columns_and_categories(frame):
    figure = plots.corner(frame)
    _, pair, last = figure.axes
    assert [label.get_text() for label in pair.get_xticklabels()] == ["high", "low"]
    assert (pair.get_xlabel(), pair.get_ylabel(), last.get_xlabel()) == ("kind", "size", "size")
    plt.close(figure)


def test_density_command_takes_text_and_missing_values(frame, tmp_path):
    frame.to_csv(tmp_path / "in.csv", index=False)
    arguments = ["density", str(tmp_path / "in.csv"), "--columns", "kind", "size"]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    grid = pd.read_csv(io.StringIO(result.stdout))
    high = grid[grid.kind == "high"]
    assert_allclose(np.trapezoid(high.density, high["size"]), 0.5, atol=0.05)
    assert "outside" not in result.stderr


def test_fit_of_an_array_imports_no_optional_package():
    check = "assert not {'parzax.tables', 'numpyro'} & set(sys.modules)"
    program = f"import sys; from parzax import kde; kde.fit([0, 1]); {check}"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_times_are_shown_as_dates(rng, tmp_path):
    days = np.datetime64("2021-07-01") + rng.normal(0, 60, 200).astype("timedelta64[D]")
    frame = pd.DataFrame({"day": days})
    median = np.datetime64(frame.day.median())
    tolerance = np.timedelta64(15, "D")
    density = kde.fit(frame)
    assert density.time_axes == (0,)
    assert abs(density.to_columns(density.quantile(0.5))["day"][0] - median) < tolerance

    (panel,) = plots.corner(frame).axes
    assert abs(np.datetime64(panel.get_title()) - median) < tolerance
    for ax in (panel, plots.density(density)):
        labels = np.array([label.get_text() for label in ax.get_xticklabels()], "datetime64[us]")
        assert len(labels) > 1
        assert_array_equal(labels.astype(float), ax.get_xticks())

    frame.to_csv(tmp_path / "days.csv", index=False)
    result = CliRunner().invoke(main, ["density", str(tmp_path / "days.csv"), "--columns", "day"])
    grid = pd.read_csv(io.StringIO(result.stdout), parse_dates=["day"], date_format="ISO8601")
    assert abs(grid.day[grid.density.idxmax()] - median) < 2 * tolerance


def test_logpdf_integrates_out_a_column_that_is_missing_in_every_row(density):
    queries = pd.DataFrame({"kind": ["low"] * 50, "size": np.nan})
    assert_allclose(density.pdf(queries), density.marginal("low", "kind"), rtol=1e-5)


def test_logpdf_matches_a_row_of_a_frame_by_name(density):
    row = pd.Series({"size": 0.5, "other": 3, "kind": "low"})
    assert density.logpdf(row) == density.logpdf(["low", 0.5])


def test_to_columns_keeps_a_missing_category_missing(density):
    assert density.to_columns([[np.nan, 0], [1, 0]])["kind"].tolist() == [None, "low"]


def test_read_observations_honors_masks_in_a_mapping():
    data = {"a": np.ma.masked_equal([1, -9999, 3], -9999), "b": [4.0, 5.0, 6.0]}
    assert_array_equal(kde.read_observations(data).x, [[1, np.nan, 3], [4, 5, 6]])


def test_read_observations_names_columns_of_unequal_length():
    with pytest.raises(ValueError, match=r"'a' \(3,\), 'b' \(2,\)"):
        kde.read_observations({"a": [1, 2, 3], "b": [1, 2]})


@pytest.mark.parametrize("dtype", ["datetime64[ns]", "timedelta64[ns]"])
def test_cdf_takes_numpy_times_in_nanoseconds(dtype):
    microseconds = np.random.default_rng(0).integers(10**12, size=50)
    times = (1000 * microseconds).astype(dtype)
    density = kde.fit(times)
    assert_array_equal(density.cdf(times), density.cdf(microseconds))


@pytest.mark.parametrize("low", [np.datetime64("1971-01-01"), pd.Timestamp("1971"), "1971-01-01"])
def test_read_observations_converts_time_bounds_to_microseconds(low):
    data = {"time": np.array(["2020-01-01", "2021-01-01"], "datetime64[D]")}
    domain = kde.read_observations(data, bounds={"time": (low, np.inf)}).domain
    assert (domain.low.item(), domain.high.item()) == (365 * 86_400e6, np.inf)


def test_read_observations_converts_a_time_period_to_microseconds():
    data = pd.DataFrame(
        {"time": pd.to_datetime(["2020-01-01 06:00", "2021-01-01 12:00"], utc=True)}
    )
    observations = kde.read_observations(data, period={"time": np.timedelta64(1, "D")})
    assert_array_equal(observations.x, [[6 * 3600e6, 12 * 3600e6]])


def test_cdf_takes_infinity_in_a_mapping(density):
    assert density.cdf({"kind": "high", "size": np.inf}) == density.cdf([0, np.inf])
