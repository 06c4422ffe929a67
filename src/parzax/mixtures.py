"""Soft prototypes: each class is a mixture of Student densities, perhaps in a learned embedding.

Each prototype has a weight and a precision on each axis, and each class may shear the axes. These
are sums of a shared part and deviations from it, so that training can shrink the deviations that
the data do not support. One set of parameters then spans diagonal, shared and per-class metrics.

Internally, samples lie along the last axis, where the arithmetic is vectorised.
"""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from parzax._utils.arrays import einsum, get_namespace, matmul_any
from parzax._utils.checks import Checks
from parzax._utils.solve import compute_logsumexp
from parzax._utils.types import AnyArray, Array, ArrayLike, Float, Real

__all__ = ["Embedding", "Mixture", "init", "scores"]

# This variance is added to each sample, so that a constant feature has finite precision.
SAMPLE_VARIANCE = 0.003
_DEFAULT_DEGREES_OF_FREEDOM = 20.0
# As a log weight or log precision, this value switches off a prototype, a class or an axis.
PADDING_LOG_WEIGHT = -1e4


class Embedding(NamedTuple):
    """A nonlinearity for each feature, then a linear map plus one small hidden layer."""

    slopes: AnyArray  # (d,)
    bends: AnyArray  # (B, d): the heights of smooth steps, usually two
    knots: AnyArray  # (B, d): their positions
    sharpness: AnyArray  # (B, d)
    inputs: AnyArray  # (H + r, d): to the hidden units, then straight to the output
    biases: AnyArray  # (H,)
    outputs: AnyArray  # (r, H)


class Mixture(NamedTuple):
    """The parameters of `K` prototypes in each of `J` classes, on `r` axes.

    If the four precisions and `tail` are None, every prototype has unit precision and 20 degrees
    of freedom. That suffices after an embedding, which can scale the axes itself.
    """

    centres: AnyArray  # (K, J, r)
    offsets: AnyArray  # (K, J): log weights, up to a constant
    class_offsets: AnyArray  # (J,)
    axis_precision: AnyArray  # (r,); the four precisions are logarithms, and add
    class_precision: AnyArray  # (J, r)
    prototype_precision: AnyArray  # (K, J, 1)
    own_precision: AnyArray  # (K, J, r)
    tail: AnyArray  # a third of the log of the degrees of freedom
    noise: AnyArray  # a third of the log odds that a label is drawn at random
    shear: AnyArray | None = None  # (r, r), used below the diagonal
    class_shear: AnyArray | None = None  # (J, r, r)
    embedding: Embedding | None = None


def init(centres: Real[ArrayLike, "classes k d"], priors: Real[ArrayLike, " classes"]) -> Mixture:
    """Return a mixture of unit precision, with 20 degrees of freedom and no shear.

    Args:
        centres: Its prototypes, `(J, K, d)`, such as the centres of `prototypes.init`.
        priors: Relative class probabilities, `(J,)`. A class with 0 is never predicted.

    >>> init(jnp.zeros((3, 2, 5)), jnp.ones(3) / 3).own_precision.shape
    (2, 3, 5)
    """
    checks = Checks()
    centre_array = checks.finite("centres", centres)
    if centre_array.ndim != 3:
        raise ValueError(f"`centres` has shape {centre_array.shape}; expected (J, K, d)")
    class_count, prototype_count, rank = centre_array.shape
    prior_array = checks.weights(priors, class_count, "priors")
    xp = get_namespace(prior_array)
    is_absent = prior_array == 0  # a log weight of -inf would make every gradient NaN
    log_priors = xp.log(xp.where(is_absent, 1, prior_array))
    class_offsets = checks.guard(xp.where(is_absent, PADDING_LOG_WEIGHT, log_priors))
    zeros = partial(np.zeros, dtype=np.float32)
    return Mixture(
        centres=centre_array.swapaxes(0, 1).astype(np.float32),
        offsets=zeros((prototype_count, class_count)),
        class_offsets=class_offsets.astype(np.float32),
        axis_precision=zeros(rank),
        class_precision=zeros((class_count, rank)),
        prototype_precision=zeros((prototype_count, class_count, 1)),
        own_precision=zeros((prototype_count, class_count, rank)),
        tail=np.float32(np.log(_DEFAULT_DEGREES_OF_FREEDOM) / 3),
        noise=np.float32(np.log(0.006) / 3),
    )


def scores(params: Mixture, x: Real[ArrayLike, "*n d"]) -> Float[Array, "*n classes"]:
    """Return the discriminants `g_j(x) = log Σ_k w_jk t(x; p_jk)`, a soft maximum over prototypes.

    Args:
        params: From `init` or `training.fit_likelihood`.
        x: One standardised sample `(d,)`, or several `(N, d)`.

    >>> params = init(jnp.array([[[0.0]], [[4.0]]]), jnp.array([0.5, 0.5]))
    >>> scores(params, jnp.array([[1.0], [3.0]])).argmax(1).tolist()
    [0, 1]
    """
    checks = Checks()
    samples = jnp.asarray(checks.finite("x", x))
    check_feature_count(params, samples)
    log_joint = compute_log_joint(params, samples.reshape(-1, samples.shape[-1]).T)
    return checks.guard(log_joint.T.reshape(*samples.shape[:-1], len(log_joint)))


def check_feature_count(params: Mixture, x: AnyArray) -> None:
    """Raise unless the last axis of `x` matches `params`. A single column would broadcast."""
    weights = params.centres if params.embedding is None else params.embedding.inputs
    dim = weights.shape[-1]
    if x.shape[-1:] != (dim,):
        raise ValueError(f"`x` has shape {x.shape}; expected (N, {dim}), to match `params`")


def compute_log_joint(params: Mixture, x: AnyArray) -> AnyArray:
    """Return `log p(x, j)` up to a constant, `(J, N)`, for samples `(d, N)`.

    With NumPy parameters and samples it runs on the host, and compiles nothing.
    """
    return compute_logsumexp(compute_component_log_joint(params, x))


def compute_log_posterior(params: Mixture, log_joint: Array) -> Array:
    """Return `log p(j | x)`, `(J, N)`, allowing for labels that are drawn at random."""
    noise = 1 / (1 + jnp.exp(-3 * params.noise))
    class_count = (params.class_offsets > PADDING_LOG_WEIGHT / 2).sum()
    posterior = jnp.exp(log_joint - compute_logsumexp(log_joint))
    return jnp.log((1 - noise) * posterior + noise / class_count)


def compute_component_log_joint(params: Mixture, x: AnyArray) -> AnyArray:
    """Return each prototype's term of the log joint density, `(K, J, N)`."""
    xp = get_namespace(x, params.centres)
    z = x if params.embedding is None else embed_features(params.embedding, x)
    log_weights = params.offsets + params.class_offsets
    if params.tail is None:
        freedom = _DEFAULT_DEGREES_OF_FREEDOM
        rank: int | AnyArray = len(z)
        squares = _compute_euclidean_squares(params.centres, z)
        log_scale = log_weights
    else:
        freedom = xp.exp(3 * params.tail)
        is_active = params.axis_precision > PADDING_LOG_WEIGHT / 2
        rank = is_active.sum(dtype=z.dtype)
        log_precision = params.axis_precision + params.class_precision
        log_precision = log_precision + params.prototype_precision + params.own_precision
        squares = _compute_mahalanobis_squares(params, xp.exp(log_precision), z)
        log_scale = log_weights - compute_logsumexp(log_weights.ravel())
        log_scale += (is_active * log_precision).sum(2) / 2
        log_scale += _compute_log_gamma_ratio(freedom / 2, rank / 2)
    return log_scale[..., None] - (freedom + rank) / 2 * xp.log(1 + squares / freedom)


def embed_features(params: Embedding, x: AnyArray) -> AnyArray:
    """Map samples `(d, N)` to the embedding, `(r, N)`."""
    xp = get_namespace(x, params.inputs)
    if len(params.bends):
        offsets = x - params.knots[..., None]
        steps = xp.tanh(xp.exp(2 * params.sharpness)[..., None] * offsets)
        transformed = x * params.slopes[:, None] + (params.bends[..., None] * steps).sum(0)
        mapped = matmul_any(params.inputs, transformed)
    else:  # the slopes join the weights, which saves a third of a gradient's products
        mapped = matmul_any(params.inputs * params.slopes, x)
    unit_count = len(params.biases)
    preactivation = mapped[:unit_count] + params.biases[:, None]
    # Half the units saturate and half keep rising: boundaries need both kinds.
    saturating = xp.tanh(preactivation)
    is_even = np.arange(unit_count)[:, None] % 2 == 0
    hidden = xp.where(is_even, saturating, preactivation * (1 + saturating) / 2)
    return matmul_any(params.outputs, hidden) + mapped[unit_count:]


def _compute_euclidean_squares(centres: AnyArray, z: AnyArray) -> AnyArray:
    products = matmul_any(centres.reshape(-1, len(z)), z).reshape(*centres.shape[:2], -1)
    return (centres**2).sum(2)[..., None] - 2 * products + (z**2).sum(0)


def _compute_mahalanobis_squares(params: Mixture, precision: AnyArray, z: AnyArray) -> AnyArray:
    xp = get_namespace(z, precision)
    contract = partial(np.einsum, optimize=True) if xp is np else einsum
    centres = params.centres
    if params.class_shear is None:
        if params.shear is not None:
            shear = _make_unit_triangular(params.shear)
            z = contract("rs,sn->rn", shear, z)
            centres = contract("rs,kjs->kjr", shear, centres)
        quadratic = contract("kjr,rn->kjn", precision, z * z)
        linear_weights = precision * centres
    else:
        shear = _make_unit_triangular(params.shear + params.class_shear)
        centres = contract("jrs,kjs->kjr", shear, centres)
        quadratic = contract("kjr,jrn->kjn", precision, contract("jrs,sn->jrn", shear, z) ** 2)
        linear_weights = contract("kjr,jrs->kjs", precision * centres, shear)
    linear = contract("kjr,rn->kjn", 2 * linear_weights, z)
    intercept = (precision * (centres**2 + SAMPLE_VARIANCE)).sum(2)[..., None]
    return xp.maximum(quadratic - linear + intercept, 0)


def _make_unit_triangular(shear: AnyArray) -> AnyArray:
    xp = get_namespace(shear)
    return xp.tril(shear, -1) + xp.eye(shear.shape[-1], dtype=shear.dtype)


def _compute_log_gamma_ratio(a: AnyArray, b: AnyArray) -> AnyArray:
    """Return `log(Γ(a + b) / (Γ(a) aᵇ))` by Stirling's series, which compiles quickly."""
    return (a + b - 0.5) * get_namespace(a, b).log1p(b / a) - b + (1 / (a + b) - 1 / a) / 12
