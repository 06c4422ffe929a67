"""Parzen windows in JAX: Bayes risk, density estimation and prototype classifiers."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from parzax.selection import (
        BayesRisk,
        RegressionRisk,
        bayes_risk,
        column_value,
        estimate_regression_risk,
    )

__all__ = ["BayesRisk", "RegressionRisk", "bayes_risk", "column_value", "estimate_regression_risk"]

_SUBMODULES = [
    "annotations",
    "bandwidth",
    "estimators",
    "families",
    "kde",
    "kernels",
    "measures",
    "mixtures",
    "plots",
    "prototypes",
    "report",
    "risk",
    "selection",
    "storage",
    "tables",
    "training",
]


def __getattr__(name: str) -> Any:
    # Loading on demand keeps `parzax --help` from waiting for JAX.
    if name in _SUBMODULES:
        return importlib.import_module(f"parzax.{name}")
    if name in __all__:
        return getattr(importlib.import_module("parzax.selection"), name)
    raise AttributeError(f"module 'parzax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBMODULES]
