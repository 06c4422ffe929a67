"""The learners, one in each file, and the calibration of their scores."""

from parzax._models._base import Family, Model, Sample, train_model
from parzax._models._boosted_trees import Trees
from parzax._models._calibration import Calibration, Outcomes, fit_calibration
from parzax._models._distillation import Taught
from parzax._models._embedding import Embedded
from parzax._models._ensemble import Ensemble, EnsembleModel
from parzax._models._kernel_machine import KernelMachine
from parzax._models._linear import Hyperplanes, Linear, LinearModel
from parzax._models._mixture_model import MixtureModel
from parzax._models._nearest_prototypes import Nearest, NearestModel
from parzax._models._partition import MIN_ROWS_PER_CENTRE
from parzax._models._prototype_model import PrototypeModel, TrainingSet
from parzax._models._scikit_learn import ScikitLearnFamily
from parzax._models._student_mixture import Mixtures
from parzax._models._windows import GaussianWindowModel, WindowModel, Windows, WindowSum

__all__ = [
    "MIN_ROWS_PER_CENTRE",
    "Calibration",
    "Embedded",
    "Ensemble",
    "EnsembleModel",
    "Family",
    "GaussianWindowModel",
    "Hyperplanes",
    "KernelMachine",
    "Linear",
    "LinearModel",
    "MixtureModel",
    "Mixtures",
    "Model",
    "Nearest",
    "NearestModel",
    "Outcomes",
    "PrototypeModel",
    "Sample",
    "ScikitLearnFamily",
    "Taught",
    "TrainingSet",
    "Trees",
    "WindowModel",
    "WindowSum",
    "Windows",
    "fit_calibration",
    "train_model",
]
