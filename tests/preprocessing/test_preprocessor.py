import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from labelled_data import make_sample
from numpy.testing import assert_allclose

from parzax._preprocessing import ScalerOptions

OPTIONS = [ScalerOptions(), ScalerOptions(True), ScalerOptions(True, segment_count=4)]


@given(st.integers(0, 1000), st.sampled_from(OPTIONS))
def test_scaled_features_ignore_units_and_column_order(seed, options):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(size=(60, 5))
    x[::7, 2] = np.nan
    y = np.arange(60) % 2
    changed = (x * 10.0 ** rng.integers(-100, 100, 5))[:, rng.permutation(5)]
    expected = make_sample(x, y).views.get_scaled(options)[1]
    assert_allclose(make_sample(changed, y).views.get_scaled(options)[1], expected, atol=1e-4)


@pytest.mark.parametrize("options", OPTIONS)
def test_inverse_transform_restores_the_values(rng, options):
    x = rng.lognormal(size=(200, 3))
    scaler, z = make_sample(x, np.arange(200) % 2).views.get_scaled(options)
    assert_allclose(scaler.inverse_transform(z), x[:, scaler.encoder.sources], rtol=1e-4)


def test_target_encoding_of_a_row_ignores_its_own_label(rng):
    y = rng.integers(2, size=3000)
    sample = make_sample(np.char.add("shop ", rng.integers(1000, size=3000).astype(str)), y)
    (encoder,), cross_fitted = sample.target_encodings
    assert abs(np.corrcoef(cross_fitted[:, 0], y)[0, 1]) < 0.06
    assert abs(np.corrcoef(encoder.transform(sample.x)[:, 0], y)[0, 1]) > 0.4
