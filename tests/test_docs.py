"""Every Python example in the docs runs, page by page, and checks its own claims."""

import re
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    names, untested = {"__name__": page.stem}, None
    for block in BLOCK.findall(page.read_text("utf-8")):
        try:
            exec(compile(block, page, "exec"), names)
        except ImportError as error:
            # Flax uses JAX's internals, and fails to import for a while after a new JAX.
            if "from flax" not in block or not (error.name or "").startswith("jax"):
                raise
            untested = error
        except ValueError as error:
            if "need the `encoders` extra" not in str(error):
                raise
            untested = error
    if untested:
        pytest.skip(f"all but one example passed: {untested}")
