import numpy as np
import pandas as pd
from numpy.testing import assert_array_equal

from parzax import tables
from parzax._preprocessing import Preprocessor, Role


def make_dates(rng, column_count):
    """Return random days, with those of each column a week after those of the one before."""
    days = rng.integers(1000, size=(50, 1)) + rng.integers(7, size=(50, column_count))
    dates = (20_000 + days + 7 * np.arange(column_count)).astype("datetime64[D]")
    return pd.DataFrame(dates).add_prefix("date ")


def encode_differences(frame, masked_columns=()):
    data = tables.dataset(frame)
    encoder = Preprocessor(data, np.arange(len(frame)) % 2, masked_columns).encoder
    return encoder.transform(data.values)[:, encoder.roles == Role.DIFFERENCE] / tables.DAY


def test_encoder_gives_the_difference_of_two_dates_in_either_column_order(rng):
    frame = make_dates(rng, 2)
    frame.iloc[3, 0] = pd.NaT
    expected = (frame["date 1"] - frame["date 0"]).dt.days.fillna(0)
    assert_array_equal(encode_differences(frame)[:, 0], expected)
    assert_array_equal(encode_differences(frame.iloc[:, ::-1])[:, 0], expected)


def test_encoder_takes_no_difference_from_a_masked_date(rng):
    assert encode_differences(make_dates(rng, 3), masked_columns=[1]).shape[1] == 1


def test_encoder_limits_the_number_of_differences(rng):
    assert encode_differences(make_dates(rng, 5)).shape[1] == 10
    assert encode_differences(make_dates(rng, 30)).shape[1] < 4 * 30
