"""From a CSV file to a dataset, beside `pandas.read_csv` with the right options given."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import heading, row, speedup, timed

from parzax import tables

rng = np.random.default_rng(0)
clean = pd.DataFrame(rng.normal(size=(10**6, 32)).round(4)).add_prefix("x")
incomplete = clean.mask(rng.random(clean.shape) < 0.02)
CASES = {
    "plain": (clean, {}),
    "missing values": (incomplete, {}),
    "decimal commas and missing values": (incomplete, {"sep": ";", "decimal": ","}),
}

heading("A million rows by 32 columns", "file", "parzax", "pandas", "gain")
with tempfile.TemporaryDirectory() as directory:
    for name, (frame, dialect) in CASES.items():
        frame.to_csv(path := Path(directory, "table.csv"), index=False, na_rep="NA", **dialect)
        ours = timed(lambda path=path: tables.dataset(tables.read(path)).shape)
        theirs = timed(lambda path=path, dialect=dialect: pd.read_csv(path, **dialect).shape)
        row(name, ours, theirs, speedup(ours, theirs))
