"""Run every experiment with the same options, such as `--quick --output DIRECTORY`.

They share one process, and so their imports and their compiled programs.
"""

import runpy
from pathlib import Path

LIBRARY_MODULES = {"classical", "common", "densities", "problems", "run_all"}

if __name__ == "__main__":
    for path in sorted(Path(__file__).parent.glob("*.py")):
        if path.stem not in LIBRARY_MODULES:
            runpy.run_path(str(path), run_name="__main__")
