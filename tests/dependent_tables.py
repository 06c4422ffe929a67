"""Generators of tables with dependent rows, and of negative controls that resemble them.

A positive case takes a random generator, and returns features, labels and the Bayes risk for a new
item. A negative control returns the features of independent rows, of a random shape.
"""

import itertools
from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.spatial import KDTree
from scipy.special import expit
from scipy.stats import norm, rankdata

GAUSSIAN_RISK = norm.cdf(-1)


def sample_gaussians(rng, row_count, dimension=5, positive_rate=0.5):
    """Return two Gaussian classes, two standard deviations apart."""
    y = (rng.random(row_count) < positive_rate).astype(int)
    return rng.normal(size=(row_count, dimension)) + 2 * y[:, None] / dimension**0.5, y


def flip_labels(rng, y, flip_rate=0.1):
    return y.astype(int) ^ (rng.random(len(y)) < flip_rate)


def make_subjects(rng, subject_count, mean_size, noise_scale, dimension=5, shuffle=True):
    x, y = sample_gaussians(rng, subject_count, dimension)
    sizes = rng.integers(mean_size // 2 + 1, mean_size + mean_size // 2 + 1, subject_count)
    subjects = np.arange(subject_count).repeat(sizes)
    if shuffle:
        subjects = rng.permutation(subjects)
    noise = noise_scale * rng.normal(size=(len(subjects), dimension))
    return x[subjects] + noise, y[subjects], norm.cdf(-1 / np.hypot(1, noise_scale))


def make_partly_augmented(rng):
    x, y = sample_gaussians(rng, 1000)
    originals = rng.integers(200, size=1000)
    augmented = x[originals] + rng.normal(0, 0.02, (1000, 5))
    return np.vstack([x, augmented]), np.append(y, y[originals]), GAUSSIAN_RISK


def make_oversampled(rng, interpolate):
    x, y = sample_gaussians(rng, 1300, positive_rate=0.2)
    minority = x[y == 1]
    starts = rng.integers(len(minority), size=len(x) - 2 * len(minority))
    neighbors = KDTree(minority).query(minority, 6)[1]
    ends = neighbors[starts, rng.integers(1, 6, len(starts))]
    steps = interpolate * rng.random((len(starts), 1)) * (minority[ends] - minority[starts])
    synthetic = minority[starts] + steps
    return np.vstack([x, synthetic]), np.append(y, np.ones(len(starts), int)), GAUSSIAN_RISK


def make_rated_items(rng):
    x, y = sample_gaussians(rng, 400)
    items = rng.permutation(np.arange(400).repeat(5))
    return x[items].round(2), flip_labels(rng, y[items]), 0.1 + 0.8 * GAUSSIAN_RISK


def make_resampled_answers(rng):
    x = rng.integers(5, size=(300, 6))
    items = rng.integers(300, size=2000)
    return x[items], flip_labels(rng, x[:, 0] > 1, 0.25)[items], 0.25


def make_visits(rng):
    x, y = sample_gaussians(rng, 300)
    patients = rng.integers(300, size=1800)
    frame = pd.DataFrame(0.8 * x[patients] + 0.6 * rng.normal(size=(1800, 5))).add_prefix("x")
    return frame.assign(patient_id=[f"P{i}" for i in patients]), y[patients], norm.cdf(-0.8)


def make_sensor_log(rng):
    y = rng.integers(2, size=200).repeat(rng.integers(5, 25, 200))
    innovations = rng.normal(size=(len(y) + 99, 6))
    drift = lfilter([np.sqrt(1 - 0.95**2)], [1, -0.95], innovations, axis=0)
    return drift[99:] + 2 * y[:, None] / 6**0.5, y, GAUSSIAN_RISK


def make_work_shifts(rng):
    """Only the timestamp identifies the runs of labels."""
    y = rng.integers(2, size=80).repeat(25)
    frame = pd.DataFrame(rng.normal(size=(2000, 4)) + y[:, None]).add_prefix("x")
    return frame.assign(at=pd.date_range("2024-01-01", periods=2000, freq="min")), y, GAUSSIAN_RISK


POSITIVE_CASES = {
    "augmented": partial(make_subjects, subject_count=400, mean_size=5, noise_scale=0.05),
    "partly-augmented": make_partly_augmented,
    "pairs": partial(make_subjects, subject_count=1000, mean_size=2, noise_scale=0.02),
    "speakers": partial(
        make_subjects, subject_count=150, mean_size=14, noise_scale=0.3, dimension=12
    ),
    "few-speakers": partial(
        make_subjects, subject_count=50, mean_size=40, noise_scale=0.2, dimension=8
    ),
    "sessions": partial(
        make_subjects, subject_count=150, mean_size=14, noise_scale=0.5, shuffle=False
    ),
    "oversampled": partial(make_oversampled, interpolate=False),
    "smote": partial(make_oversampled, interpolate=True),
    "rated-items": make_rated_items,
    "resampled-answers": make_resampled_answers,
    "visits": make_visits,
    "sensor-log": make_sensor_log,
    "work-shifts": make_work_shifts,
}


def sample_correlated(rng, shape):
    """Return standard normal columns with one random correlation from 0 to 0.8."""
    correlation = rng.uniform(0, 0.8)
    shared = np.sqrt(correlation) * rng.normal(size=(shape[0], 1))
    return shared + np.sqrt(1 - correlation) * rng.normal(size=shape)


def make_zeros(rng, shape):
    is_zero = sample_correlated(rng, shape) < norm.ppf(rng.uniform(0.2, 0.8))
    return np.where(is_zero, 0, rng.lognormal(0, 1, shape)).round(rng.choice([1, 2, 15]))


def make_missing_values(rng, shape):
    is_missing = sample_correlated(rng, shape) < norm.ppf(rng.uniform(0.1, 0.6))
    return np.where(is_missing, np.nan, sample_correlated(rng, shape))


def make_rounded(rng, shape):
    return (sample_correlated(rng, shape) * rng.choice([1, 3, 6, 20], shape[1])).round()


def make_derived_columns(rng, shape):
    make_sources = rng.choice([sample_correlated, make_zeros, make_rounded])
    sources = make_sources(rng, (shape[0], rng.integers(1, 4)))
    linear = sources @ rng.normal(size=(sources.shape[1], shape[1]))
    return np.column_stack([sources, linear, sources[:, : rng.integers(2)] ** 2])


def make_catalog(rng, shape):
    """Draw rows from a fixed set of items, with or without jitter."""
    items = sample_correlated(rng, (rng.integers(10, shape[0] // 4), shape[1]))
    popularity = rng.dirichlet(np.full(len(items), rng.choice([1, 100])))
    jitter = rng.choice([0, 0.001]) * rng.normal(size=shape)
    return rng.choice(items, shape[0], p=popularity) + jitter


def make_heavy_tails(rng, shape):
    scales = rng.lognormal(0, rng.choice([0, 2]), (shape[0], 1))
    return scales * rng.standard_t(rng.choice([1, 2]), shape)


def make_binary_flags(rng, shape):
    flags = sample_correlated(rng, (shape[0], 2 * shape[1])) > rng.uniform(0, 1)
    return flags.astype(float)


def make_clusters(rng, shape):
    centers = 3 * rng.normal(size=(rng.integers(3, 25), shape[1]))
    return rng.choice(centers, shape[0]) + rng.choice([0.02, 0.3]) * rng.normal(size=shape)


def make_grid(rng, shape):
    dimension = rng.integers(2, 4)
    axis = np.linspace(-1, 1, round(shape[0] ** (1 / dimension)))
    return np.array(list(itertools.product(axis, repeat=dimension)))


def make_sorted_rows(rng, shape):
    x = rng.choice([sample_correlated, make_zeros, make_rounded])(rng, shape)
    return x[np.lexsort(x.T)]


def make_regular_integers(rng, shape):
    """The first column is a dose, a percentile, a rank or a date serial, sorted or not."""
    rows = np.arange(shape[0])
    integers = rng.choice([rows % 40 * 10, 100 * rows // shape[0], 1 + rows, 45_000 + rows])
    if rng.random() < 0.5:
        integers = rng.permutation(integers)
    return np.column_stack([integers, sample_correlated(rng, shape)[:, 1:]])


NEGATIVE_CONTROLS = {
    "zeros": make_zeros,
    "missing-values": make_missing_values,
    "rounded": make_rounded,
    "derived-columns": make_derived_columns,
    "catalog": make_catalog,
    "heavy-tails": make_heavy_tails,
    "binary-flags": make_binary_flags,
    "clusters": make_clusters,
    "grid": make_grid,
    "sorted-rows": make_sorted_rows,
    "regular-integers": make_regular_integers,
}


def make_negative_control(name, seed):
    """Return features and independent labels, whose logit is linear in the features' ranks.

    The risk is between about 3% and 35%. One table in five is then sorted by class.
    """
    rng = np.random.default_rng(seed)
    shape = (int(rng.choice([300, 1000, 3000])), int(rng.integers(2, 11)))
    x = NEGATIVE_CONTROLS[name](rng, shape)
    scores = rankdata(np.nan_to_num(x), axis=0) @ rng.normal(size=x.shape[1])
    logits = rng.choice([1, 3, 15]) * ((scores - scores.mean()) / scores.std() - rng.random())
    y = (rng.random(len(x)) < expit(logits)).astype(int)
    order = np.argsort(y, kind="stable") if rng.random() < 0.2 else np.arange(len(y))
    return x[order], y[order]


def make_sparse_amounts(rng, fill_value=0, fill_rate=0.42):
    """Independent rows, many of which lie on a coordinate axis. With zeros, the risk is 20%."""
    x = rng.lognormal(size=(1000, 3))
    x[rng.random(x.shape) < fill_rate] = fill_value
    probabilities = np.where(np.nansum(x, axis=1) > 3, 0.98, 0.02)
    probabilities[(x > 0).sum(axis=1) <= 1] = 0.5
    return x, (rng.random(1000) < probabilities).astype(int)


def make_fixed_sites(rng, sites, jitter=1e-4):
    """The risk is 5% for these 100 sites, and 50% for new ones."""
    x = rng.random((100, 2))[sites] + jitter * rng.normal(size=(len(sites), 2))
    return x, flip_labels(rng, (rng.permutation(100) % 2)[sites], 0.05)


def make_frame(rng, name, values):
    """Return a frame of one named column and a column of noise."""
    return pd.DataFrame({name: values, "noise": rng.normal(size=len(values))})
