"""A masked cell is refused by name: NumPy's own conversion would expose its fill value."""

import jax
import numpy as np
import pytest

from parzax import bandwidth, kde, measures, mixtures, prototypes, risk

VALUES = np.array([0.0, 1.0, 3.0, 4.0])
MASKED = np.ma.masked_equal([0.0, 1.0, -9999.0, 4.0], -9999)
LABELS = np.array([0, 1, 0, 1])
MASKED_LABELS = np.ma.masked_array(LABELS, MASKED.mask)
KEY = jax.random.key(0)


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("data", lambda: kde.pdf(0, MASKED, 1)),
        ("data", lambda: kde.pdf(np.zeros(4), [VALUES, MASKED], 1)),
        ("data", lambda: kde.pdf(0, list(MASKED), 1)),
        ("x", lambda: kde.logpdf(MASKED, VALUES, 1)),
        ("weights", lambda: kde.cdf(0, VALUES, 1, weights=MASKED)),
        ("scales", lambda: kde.quantile(0.5, VALUES, 1, scales=MASKED)),
        ("data", lambda: kde.grid(MASKED, 1)),
        ("data", lambda: kde.sample(KEY, 1, MASKED, 1)),
        ("data", lambda: kde.histogram(MASKED, 2)),
        ("data", lambda: kde.knn(0, MASKED, 2)),
        ("y", lambda: kde.regression(0, VALUES, MASKED, 1)),
        ("data", lambda: bandwidth.silverman(MASKED)),
        ("data", lambda: bandwidth.sheather_jones(MASKED)),
        ("measures", lambda: risk.loss(MASKED, LABELS)),
        ("labels", lambda: risk.loss(VALUES, MASKED_LABELS)),
        ("labels", lambda: risk.compute_loss_from_logits(np.eye(4), MASKED_LABELS)),
        ("labels", lambda: measures.hard(np.eye(4), MASKED_LABELS)),
        ("x", lambda: prototypes.init(KEY, MASKED[:, None], LABELS, 1)),
        ("", lambda: mixtures.init(MASKED[:, None, None], np.ones(4))),
    ],
)
def test_masked_cells_are_refused(name, call):
    with pytest.raises(ValueError, match=f"{name}.* has masked cells"):
        call()


def test_masked_array_without_masked_cells_is_accepted():
    assert kde.pdf(0.5, np.ma.masked_array(VALUES), 1) == kde.pdf(0.5, VALUES, 1)
