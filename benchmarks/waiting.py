"""`parzax risk` beside `peers.py`, each in a fresh process with its imports.

Give it CSV files with a column named `label`. The first run on each table has an empty cache.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from harness import duration, heading, once, row
from peers import load_table

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("files", nargs="+", type=Path)
parser.add_argument("--rows", type=int, help="the maximum to use")
parser.add_argument("--once", action="store_true", help="without the second run")
options = parser.parse_args()


def time_process(arguments, cache_directory):
    environment = os.environ | {"PARZAX_CACHE": cache_directory}
    run = partial(subprocess.run, env=environment, capture_output=True, check=True)
    return once(lambda: run([sys.executable, *arguments]).returncode)[0]


runs = ["first run"] if options.once else ["first run", "second run"]
run_columns = [name for run in runs for name in (run, "gains")]
heading("Waiting", "table", "rows", "classes", "peers in turn", "in parallel", *run_columns)
for path in options.files:
    with tempfile.TemporaryDirectory() as directory:
        table_path = f"{directory}/table.csv"
        x, y = (part[: options.rows] for part in load_table(path, 0))
        x.assign(label=y).to_csv(table_path, index=False)
        peer_command = [Path(__file__).with_name("peers.py"), table_path]
        peer_times = [time_process(peer_command + mode, directory) for mode in ([], ["--parallel"])]
        cells = list(map(duration, peer_times))
        for _ in runs:
            seconds = time_process(["-m", "parzax", "risk", table_path], directory)
            gains = ", ".join(f"{peer_time / seconds:.1f}x" for peer_time in peer_times)
            cells += [duration(seconds), gains]
        row(path.name.split(".")[0], f"{len(y):,}", len(set(y)), *cells)
