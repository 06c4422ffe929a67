"""Grids, approximations and bandwidth searches, beside KDEpy, scikit-learn and statsmodels."""

import numpy as np
from harness import heading, row, speedup, timed
from KDEpy import FFTKDE
from scipy.ndimage import map_coordinates
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KernelDensity
from statsmodels.nonparametric.kernel_density import KDEMultivariate

from parzax import bandwidth, kde

rng = np.random.default_rng(0)


def two_modes(size, dim):
    return rng.normal(size=(size, dim)) + 3 * rng.integers(2, size=(size, 1))


def grid(dim, size, points):
    data, h = two_modes(size, dim), size ** (-1 / (dim + 4))
    ours = timed(lambda: kde.grid(data, h, size=points))
    peer = timed(lambda: FFTKDE(bw=h).fit(data).evaluate(points))
    row(dim, f"{size:,}", ours, peer, speedup(ours, peer))


def approximate():
    x, data, h = two_modes(10**6, 2), two_modes(10**6, 2), 0.1
    exact = np.asarray(kde.pdf(x[:1000], data, h))

    def interpolated(points):
        mesh, values = FFTKDE(bw=h).fit(data).evaluate(points)
        places = (x - mesh[0]) / (mesh[-1] - mesh[0]) * (points - 1)
        return map_coordinates(values.reshape(points, points), places.T, order=1)

    def report(name, timing):
        row(name, timing, f"{abs(timing.result[:1000] - exact).max() / exact.max():.0e}")

    report("parzax", timed(lambda: kde.approximate_pdf(x, data, h)))
    for points in (256, 512, 1024):
        report(f"KDEpy, {points}², interpolated", timed(lambda points=points: interpolated(points)))
    tree = KernelDensity(bandwidth=h, atol=1e-3 * float(exact.max())).fit(data)
    report(
        "scikit-learn, 1,000 of the points only",
        timed(lambda: np.exp(tree.score_samples(x[:1000])), compiles=False),
    )


def searches():
    data, line = two_modes(2000, 2), two_modes(10**6, 1)[:, 0]
    trees = GridSearchCV(
        KernelDensity(rtol=1e-4), {"bandwidth": np.geomspace(0.1, 1, 10)}, n_jobs=2
    )
    jobs = {
        "likelihood_cv": lambda: bandwidth.likelihood_cv(data),
        "statsmodels cv_ml": lambda: KDEMultivariate(data, "cc", "cv_ml").bw,
        "GridSearchCV, 10 widths": lambda: trees.fit(data).best_params_["bandwidth"],
        "least_squares_cv": lambda: bandwidth.least_squares_cv(data),
        "statsmodels cv_ls": lambda: KDEMultivariate(data, "cc", "cv_ls").bw,
    }
    for select in (bandwidth.sheather_jones, bandwidth.likelihood_cv, bandwidth.least_squares_cv):
        jobs[f"{select.__name__}, 10⁶ samples in 1-D"] = lambda select=select: select(line)
    for name, job in jobs.items():
        timing = timed(job, compiles=not name.startswith(("statsmodels", "Grid")))
        row(name, timing, ", ".join(f"{h:.3f}" for h in np.ravel(timing.result)))


if __name__ == "__main__":
    heading("Grids of 1024 and 256² points", "d", "samples", "parzax", "KDEpy", "gain")
    for dim, points in ((1, 1024), (2, 256)):
        for power in range(3, 8):
            grid(dim, 10**power, points)
    heading("10⁶ samples at 10⁶ points, d = 2", "method", "time", "error over the peak")
    approximate()
    heading("Bandwidths for 2,000 samples, d = 2", "method", "time", "result")
    searches()
