"""scikit-learn estimators. They need the `sklearn` extra."""

from parzax.estimators._classifier import PrototypeClassifier
from parzax.estimators._density import KernelDensity

__all__ = ["KernelDensity", "PrototypeClassifier"]
