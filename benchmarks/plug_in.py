"""`bandwidth.sheather_jones` against KDEpy's improved Sheather-Jones rule.

python benchmarks/plug_in.py
"""

from functools import partial

import numpy as np
from harness import heading, row, speedup, timed
from KDEpy.bw_selection import improved_sheather_jones

from parzax import bandwidth

SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "two modes": lambda rng, size: rng.normal(3 * rng.integers(2, size=size)),
    "log-normal": lambda rng, size: rng.lognormal(size=size),
    "rounded": lambda rng, size: rng.normal(size=size).round(3),
}

if __name__ == "__main__":
    heading("Warm time (first call)", "shape", "samples", "parzax", "KDEpy", "gain")
    for size in (3000, 400_000, 4_000_000):
        for name, draw in SHAPES.items():
            data = draw(np.random.default_rng(0), size)
            ours = timed(partial(bandwidth.sheather_jones, data))
            peer = timed(partial(improved_sheather_jones, data[:, None]))
            row(name, f"{size:,}", ours, peer, speedup(ours, peer))
