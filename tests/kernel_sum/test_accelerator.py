"""The code for accelerators. On a CPU it is run by reporting the backend as a GPU.

The shapes here occur in no other test, so that no trace made for a CPU is reused.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from compilation import jit_unoptimized
from numpy.testing import assert_allclose
from scipy.special import softmax

from parzax import kde, prototypes, risk, training
from parzax._kernel_sum import lattice
from parzax._utils.arrays import segment_sum


@pytest.fixture(autouse=True)
def _report_gpu_backend(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")


def compute_value_and_gradients(x, data):
    """Return the log densities at bandwidth 0.5, and their sum's gradient in both arguments."""
    values, pull_back = jax.vjp(lambda x, data: kde.logpdf(x, data, 0.5), x, data)
    return values, *pull_back(jnp.ones_like(values))


@pytest.mark.parametrize(("dim", "node_count"), [(1, 192), (2, 192), (2, None), (7, None)])
def test_accelerator_sum_matches_formula(rng, monkeypatch, dim, node_count):
    monkeypatch.setattr(lattice, "choose_node_count", lambda *_: node_count)
    size = 511 if node_count is None else 513
    x, data = rng.normal(size=(2, size, dim)).astype(np.float32)
    x[:5] *= 4
    x[5:9] += 300
    data[:20] += 300
    values, by_queries, by_samples = jit_unoptimized(compute_value_and_gradients)(x, data)
    offsets = (x[:, None].astype(float) - data) / 0.5
    terms = softmax(-0.5 * (offsets**2).sum(2), 1)[..., None] * offsets / 0.5
    assert_allclose(values, reference.logpdf(x, data, 0.5), 1e-6, 1e-4)
    assert_allclose(by_queries, -terms.sum(1), 1e-4, 5e-4)
    assert_allclose(by_samples, terms.sum(0), 1e-4, 5e-4)


@pytest.mark.parametrize("shape", [(1234, 7), (123_456, 2)])
def test_accelerator_products_use_full_precision(shape):
    points = jax.ShapeDtypeStruct(shape, jnp.float32)
    lines = (
        jit_unoptimized(compute_value_and_gradients).lower(points, points).as_text().splitlines()
    )
    products = [line for line in lines if "stablehlo.dot_general" in line]
    assert products
    assert all("HIGHEST, HIGHEST" in line for line in products)


def test_accelerator_loss_has_no_scatter_add():
    gradient = jax.grad(risk.compute_loss_from_logits)
    assert "scatter-add" not in str(jax.make_jaxpr(gradient)(np.ones((77, 3)), np.zeros(77, int)))


def test_accelerator_segment_sum_matches_bincount(rng):
    values = rng.normal(size=77)
    segments = rng.integers(5, size=77)
    actual = segment_sum(jnp.asarray(values), jnp.asarray(segments), 6)
    assert_allclose(actual, np.bincount(segments, values, 6), atol=1e-5)


def test_accelerator_cross_validation_trains_folds_as_one_batch():
    objective = training.Objective(prototypes.margins, 2)
    start = partial(prototypes.init, per_class=1, classes=2)
    validate = partial(training.cross_validate, jax.random.key(0), objective, start, folds=7)
    program = jax.make_jaxpr(partial(validate, widths=1.0))(np.ones((77, 3)), np.arange(77) % 2)
    assert "f32[7,256,3]" in str(program)  # a minibatch for each fold
