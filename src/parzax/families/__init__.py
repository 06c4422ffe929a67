"""Kinds of model, each behind one interface. `bayes_risk` takes more of them in `models`."""

from parzax._models import (
    Calibration,
    Embedded,
    Family,
    KernelMachine,
    Linear,
    Mixtures,
    Model,
    Nearest,
    Outcomes,
    Sample,
    Taught,
    Trees,
    Windows,
)

__all__ = [
    "Calibration",
    "Embedded",
    "Family",
    "KernelMachine",
    "Linear",
    "Mixtures",
    "Model",
    "Nearest",
    "Outcomes",
    "Sample",
    "Taught",
    "Trees",
    "Windows",
]
