"""Writes fruit.csv: two made-up kinds of fruit whose Bayes risk is Φ(-1.28) = 10.03%.

The kinds are equally likely normal distributions with one covariance, 2.56 standard deviations
apart. The shelf that a fruit lies on says nothing.
"""

from pathlib import Path

import numpy as np

rng = np.random.default_rng(0)
is_pear = rng.integers(2, size=2000)
size, length = rng.normal(size=(2, 2000))
length += 2.56 * is_pear
columns = [160 + 20 * size, 72 + 3 * size + 5 * length, 70 + 3 * size + rng.normal(0, 2, 2000)]
rows = zip(*columns, rng.integers(1, 6, 2000), np.array(["apple", "pear"])[is_pear], strict=True)
lines = [f"{a:.1f},{b:.1f},{c:.0f},{shelf},{kind}" for a, b, c, shelf, kind in rows]
Path(__file__).with_name("fruit.csv").write_text(
    "\n".join(["grams,length_mm,width_mm,shelf,kind", *lines, ""])
)
