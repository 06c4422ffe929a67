"""The prototype classifier: its ensemble, training, online updates and explanation."""

from parzax._classifier._ensemble import Classifier, Member
from parzax._classifier._explanation import convert_to_user_columns, explain_classifier
from parzax._classifier._fit import fit_classifier, refit_classifier, select_classifier
from parzax._classifier._online import update_classifier

__all__ = [
    "Classifier",
    "Member",
    "convert_to_user_columns",
    "explain_classifier",
    "fit_classifier",
    "refit_classifier",
    "select_classifier",
    "update_classifier",
]
