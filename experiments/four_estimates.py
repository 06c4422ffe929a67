"""The forms of p = K / (N V) on one sample: histogram, box window, Gaussian window and k-NN."""

import numpy as np
from common import Setting, make_panels, parse_options, save_results
from densities import GRID, draw_sample, plot_estimates

from parzax import bandwidth, kde, kernels


def main():
    options = parse_options(
        rows=Setting(400, 100, "in a sample"),
        seed=Setting(0, 0, "of the sample"),
    )
    data = draw_sample("skewed bimodal", options.rows, options.seed)
    (edges,), heights = kde.histogram(data, 20, limits=(-4, 4))
    estimates = {"histogram, 20 bins": heights[np.digitize(GRID, edges[1:-1])]}
    for kernel in (kernels.box, kernels.gaussian):
        width = bandwidth.sheather_jones(data, kernel=kernel)
        estimates[f"{kernel} window, h = {width:.2f}"] = kde.pdf(GRID, data, width, kernel=kernel)
    estimates["40 nearest neighbours"] = kde.knn(GRID, data, 40)

    figure, axes = make_panels(4, sharey=True)
    rows = plot_estimates(axes, "skewed bimodal", estimates)
    save_results(options, figure, ["estimate", "integrated squared error"], rows)


if __name__ == "__main__":
    main()
