"""A bandwidth that is too small, about right, and too large."""

from common import Setting, make_panels, parse_options, save_results
from densities import GRID, draw_sample, plot_estimates

from parzax import bandwidth, kde


def main():
    options = parse_options(
        rows=Setting(1000, 100, "in a sample"),
        seed=Setting(0, 0, "of the sample"),
    )
    data = draw_sample("trimodal", options.rows, options.seed)
    widths = [factor * bandwidth.sheather_jones(data) for factor in (1 / 6, 1, 5)]
    estimates = {f"h = {width:.2f}": kde.pdf(GRID, data, width) for width in widths}
    figure, axes = make_panels(3, sharey=True)
    rows = plot_estimates(axes, "trimodal", estimates)
    save_results(options, figure, ["bandwidth", "integrated squared error"], rows)


if __name__ == "__main__":
    main()
