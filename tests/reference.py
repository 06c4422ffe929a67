"""Plain float64 versions of the formulas, written without the package."""

import itertools
from functools import partial

import numpy as np
from scipy import stats
from scipy.special import logsumexp

CHUNK_PAIRS = 2**15  # that stay in the processor's cache
SHAPES = {
    "gaussian": stats.norm.pdf,
    "exponential": stats.laplace.pdf,
    "logistic": stats.logistic.pdf,
    "box": lambda u: 1.0 * (abs(u) <= 0.5),
    "triangular": lambda u: np.maximum(1 - abs(u), 0),
    "epanechnikov": lambda u: 0.75 * np.maximum(1 - u**2, 0),
    "biweight": lambda u: 15 / 16 * np.maximum(1 - u**2, 0) ** 2,
    "triweight": lambda u: 35 / 32 * np.maximum(1 - u**2, 0) ** 3,
    "tricube": lambda u: 70 / 81 * np.maximum(1 - abs(u) ** 3, 0) ** 3,
    "cosine": lambda u: np.pi / 4 * np.cos(np.pi * u / 2) * (abs(u) < 1),
}


def images(x, low, high, period, image_count=12):
    """Every image of one axis's queries."""
    if np.isfinite(period):
        return [x % period + m * period for m in range(-image_count, image_count + 1)]
    if np.isfinite(high - low):
        shifts = 2 * (high - low) * np.arange(-image_count, image_count + 1)
        return [start + shift for start in (x, 2 * low - x) for shift in shifts]
    return [x] + [2 * bound - x for bound in (low, high) if np.isfinite(bound)]


def compute_log_shape(kernel, u):
    return -(u**2 + np.log(2 * np.pi)) / 2 if kernel == "gaussian" else np.log(SHAPES[kernel](u))


def sum_exponentials(logs):
    """Return `logsumexp` of each row, several times as fast as SciPy's."""
    peak = np.nan_to_num(logs.max(1))
    return peak + np.log(np.exp(logs - peak[:, None]).sum(1))


def logpdf(
    x,
    data,
    h,
    kernel="gaussian",
    weights=None,
    scales=None,
    bounds=None,
    period=None,
    image_count=12,
):
    x, data = (np.asarray(a, float).reshape(len(a), -1) for a in (x, data))
    n, d = data.shape
    matrix = np.asarray(h, float) if np.ndim(h) == 2 else np.eye(d) * h
    weights = np.ones(n) if weights is None else np.asarray(weights, float)
    scales = np.ones(n) if scales is None else np.asarray(scales)
    low, high = (np.broadcast_to(bound, d) for bound in bounds or (-np.inf, np.inf))
    period = np.broadcast_to(np.inf if period is None else period, d)
    data = np.where(np.isfinite(period), data % np.where(np.isfinite(period), period, 1), data)
    axis_images = map(partial(images, image_count=image_count), x.T, low, high, period)
    queries = np.array(list(itertools.product(*axis_images))).swapaxes(0, 1).reshape(d, -1)
    samples = np.ascontiguousarray(data.T)
    inverse = np.linalg.inv(matrix)
    log_shape = partial(compute_log_shape, kernel)
    terms = []
    with np.errstate(divide="ignore"):
        log_amplitudes = np.log(weights / scales**d)
        chunk_size = max(1, CHUNK_PAIRS // n)
        for chunk in np.split(queries, range(chunk_size, queries.shape[1], chunk_size), axis=1):
            offsets = chunk[:, :, None] - samples[:, None]
            u = np.tensordot(inverse, offsets, 1) / scales
            terms.append(sum_exponentials(sum(map(log_shape, u), log_amplitudes)))
    terms = np.concatenate(terms).reshape(-1, len(x))
    total = logsumexp(terms, axis=0) - np.log(weights.sum() * abs(np.linalg.det(matrix)))
    return np.where(((x >= low) & (x <= high)).all(1), total, -np.inf)


def pdf(*args, **options):
    return np.exp(logpdf(*args, **options))


def left_out(data, h, kernel="gaussian", weights=None, scales=1.0):
    """Each sample's density under the others."""
    data = np.reshape(data, (len(data), -1))
    weights = np.ones(len(data)) if weights is None else weights
    widths = np.reshape(scales, (-1, 1)) * h
    k = (SHAPES[kernel]((data[:, None] - data) / widths) / widths).prod(2)
    np.fill_diagonal(k, 0)
    return k @ weights / (weights.sum() - weights)


def slope(function, value, step=1e-5):
    """The gradient by central differences."""
    value = np.asarray(value, float)
    nudges = step * np.eye(value.size).reshape(-1, *value.shape)
    slopes = [(function(value + n) - function(value - n)) / (2 * step) for n in nudges]
    return np.reshape(slopes, value.shape)
