"""From a dataset's values to the finite, scaled features that models take."""

from parzax._preprocessing._feature_encoder import FeatureEncoder, Role, pair_time_columns
from parzax._preprocessing._feature_selection import select_features
from parzax._preprocessing._linear_solver import encode_margin_targets, fit_linear_weights
from parzax._preprocessing._preprocessor import FeatureMap, Preprocessor
from parzax._preprocessing._scaler import PiecewiseLinearEncoder, Scaler, ScalerOptions
from parzax._preprocessing._target_encoder import TargetEncoder, fit_target_encoder
from parzax._preprocessing._text_encoder import TextEncoder, Vectorizer, fit_vectorizer

__all__ = [
    "FeatureEncoder",
    "FeatureMap",
    "PiecewiseLinearEncoder",
    "Preprocessor",
    "Role",
    "Scaler",
    "ScalerOptions",
    "TargetEncoder",
    "TextEncoder",
    "Vectorizer",
    "encode_margin_targets",
    "fit_linear_weights",
    "fit_target_encoder",
    "fit_vectorizer",
    "pair_time_columns",
    "select_features",
]
