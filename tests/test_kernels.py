import copy
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose
from scipy import integrate, stats

from parzax import kde, kernels

each = pytest.mark.parametrize("kernel", kernels.BY_NAME.values(), ids=str)


def test_kernels_are_all_registered():
    assert set(kernels.BY_NAME) == set(reference.SHAPES)


@each
def test_kernel_pdf_and_cdf_match_formula(kernel):
    u = np.linspace(-kernel.radius - 0.1, kernel.radius + 0.1, 40_000)
    density = reference.SHAPES[kernel.name](u)
    assert_allclose(kernel.pdf(u), density, atol=1e-6)
    assert_allclose(np.exp(kernel.logpdf(u)), density, atol=1e-6)
    assert_allclose(kernel.cdf(u), integrate.cumulative_trapezoid(density, u, initial=0), atol=1e-4)
    assert kernel.std**2 == pytest.approx(np.trapezoid(u**2 * density, u), rel=1e-3)


@each
def test_kernel_samples_follow_cdf(kernel):
    assert stats.kstest(kernel.sample(jax.random.key(0), (4000,)), kernel.cdf).pvalue > 1e-3


@each
def test_kernel_gradients_are_finite_at_centre_and_edge(kernel):
    u = jnp.array([0.0, 0.5, 1.0, -1.0, 200.0])
    assert jnp.isfinite(jax.vmap(jax.grad(kernel.logpdf))(u)).all()
    assert jax.grad(kernel.cdf)(0.0) == pytest.approx(reference.SHAPES[kernel.name](0.0))


@each
def test_kernel_copy_is_same_object(kernel):
    assert pickle.loads(pickle.dumps(kernel)) is copy.deepcopy(kernel) is kernel


def test_kernel_accepts_user_functions():
    secant = kernels.Kernel(
        "secant",
        lambda u: -jnp.log(jnp.pi * jnp.cosh(u)),
        lambda u: 2 / jnp.pi * jnp.arctan(jnp.exp(u)),
        radius=30,
    )
    assert_allclose(kde.pdf([1.0], [0.0], 2.0, kernel=secant), stats.hypsecant.pdf(1, 0, 2), 1e-5)
