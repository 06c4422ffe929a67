"""Each layer imports only from those above it, and from a package only what it exports."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import parzax

ROOT = Path(parzax.__file__).parent
LAYERS = [
    "_utils",
    "kernels measures prototypes mixtures",
    "_kernel_sum",
    "kde bandwidth",
    "risk annotations",
    "training",
    "_encoders",
    "tables",
    "_dependence",
    "_preprocessing",
    "_models families",
    "_model_selection",
    "_bayes_error",
    "_diagnostics",
    "_classifier",
    "_bayes_risk",
    "selection",
    "storage estimators plots report",
    "cli __init__ __main__",
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer.split()}
NUMERICAL = {"jax", "jaxlib", "jaxtyping", "numpy", "optax", "parzax", "platformdirs", "scipy"}
NUMERICAL |= sys.stdlib_module_names
# The edges of `kde`, which import more only once a caller passes a table, saves, or uses NumPyro.
EDGES = {
    "kde/_frames.py": "parzax.tables",
    "_utils/tensor_files.py": "safetensors",
    "kde/_numpyro.py": "numpyro",
}


def iterate_imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def test_imports_keep_to_the_layers():
    for path in ROOT.rglob("*.py"):
        package = path.relative_to(ROOT).parts[0].removesuffix(".py")
        for top, *inner in iterate_imports(path):
            if ".".join([top, *inner]).startswith(EDGES.get(path.relative_to(ROOT).as_posix(), ())):
                continue
            assert DEPTH[package] >= DEPTH["_encoders"] or top in NUMERICAL, (path, top)
            if top == "parzax" and inner and inner[0] != package:
                assert DEPTH[inner[0]] <= DEPTH[package], (path, inner)
                assert not any(name.startswith("_") for name in inner[1:]), (path, inner)
            assert top != "sklearn" or not any(name.startswith("_") for name in inner), path


def test_every_module_of_the_api_page_is_an_attribute():
    page = (Path(__file__).parents[1] / "docs" / "api.md").read_text()
    for name in re.findall(r"::: parzax\.(\w+)", page):
        assert parzax.__getattr__(name).__name__ == f"parzax.{name}"


@pytest.mark.parametrize(
    "change",
    [
        "import jax.extend.core; del jax.extend.core.find_top_trace",
        "from parzax._utils import compiling; compiling._CPU_OPTIONS['xla_gone'] = 1",
    ],
)
def test_densities_outlive_a_change_in_jax(change):
    check = "assert abs(kde.pdf([0] * 200, [0] * 200, 1)[0] - 0.3989) < 1e-4"
    subprocess.run([sys.executable, "-c", f"{change}; from parzax import kde; {check}"], check=True)
