"""The format's own names for what it stores, and the conversion to JSON and tensors."""

from typing import Any

import numpy as np

from parzax import _classifier, _models, _preprocessing, mixtures, prototypes, tables


class RecordType:
    """A class that files can hold, with the attribute that each stored key stands for.

    Args:
        cls: The class. It takes its attributes as keyword arguments.
        keys: The stored keys that equal their attribute's name, separated by spaces.
        **renamed: The other stored keys, each with its attribute's name.
    """

    def __init__(self, cls: type, keys: str = "", /, **renamed: str) -> None:
        self.cls = cls
        self.attributes = {key: key for key in keys.split()} | renamed


# Record names and stored keys are the file format, and never change. To rename an attribute,
# write `stored_key="new_name"`. A key that an older file lacks takes the attribute's default.
RECORD_TYPES = {
    "classifier": RecordType(
        _classifier.Classifier, "members classes priors error rows schema stand_ins costs"
    ),
    "schema": RecordType(tables.Schema, "features columns left_out named"),
    "feature": RecordType(
        tables.Feature,
        "name kind levels width decimal day_first zoned duration max_year missing_fraction salt "
        "legacy encoder",
    ),
    "member": RecordType(_classifier.Member, "model calibration", share="weight"),
    "calibration": RecordType(_models.Calibration, "sharpness noise offsets floor"),
    "nearest model": RecordType(_models.NearestModel, "params", inputs="feature_map"),
    "mixture model": RecordType(
        _models.MixtureModel, "params joint conditional", inputs="feature_map"
    ),
    "laplace window model": RecordType(_models.WindowModel, "params ridge", inputs="feature_map"),
    "window model": RecordType(_models.GaussianWindowModel, "params ridge", inputs="feature_map"),
    "linear model": RecordType(_models.LinearModel, "params feature_map is_regression"),
    "hyperplanes": RecordType(_models.Hyperplanes, "weights offsets"),
    "text encoder": RecordType(_preprocessing.TextEncoder, "vectorizer table"),
    "vectorizer": RecordType(_preprocessing.Vectorizer, "source keys scales"),
    "window sum": RecordType(_models.WindowSum, "centres metric weights offsets classes"),
    "inputs": RecordType(
        _preprocessing.FeatureMap, view="scaler", vectors="target_encoders", used="mask"
    ),
    "view": RecordType(
        _preprocessing.Scaler,
        "centre scale quantiles normal_scores projection",
        coding="encoder",
        ramps="segments",
    ),
    "ramps": RecordType(_preprocessing.PiecewiseLinearEncoder, "axes starts ends means"),
    "coding": RecordType(_preprocessing.FeatureEncoder, "sources roles arguments"),
    "level vectors": RecordType(_preprocessing.TargetEncoder, "source keys table"),
    "prototypes": RecordType(prototypes.Prototypes, "centres metric"),
    "mixture": RecordType(
        mixtures.Mixture,
        "centres offsets class_offsets axis_precision class_precision prototype_precision "
        "own_precision tail noise shear class_shear embedding",
    ),
    "embedding": RecordType(
        mixtures.Embedding, "slopes bends knots sharpness inputs biases outputs"
    ),
}
_RECORD_NAMES = {record_type.cls: name for name, record_type in RECORD_TYPES.items()}


def build_record(name: str, fields: dict[str, Any]) -> Any:
    """Return the record of type `name` whose stored keys have the values in `fields`."""
    record_type = RECORD_TYPES[name]
    attributes = record_type.attributes
    return record_type.cls(**{attributes[key]: fields[key] for key in attributes if key in fields})


def serialize(value: Any, path: str, tensors: dict[str, np.ndarray]) -> Any:
    """Return a value as JSON data. Its numeric arrays go into `tensors`, under their paths."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "biuf":
            tensors[path] = np.array(value, order="C")
            return {"tensor": path}
        if value.dtype.kind == "T":  # this dtype has no string form that NumPy parses
            value = value.astype(object)
        plain = value.astype(str) if value.dtype.kind in "SM" else value
        items = serialize(plain.ravel().tolist(), path, tensors)
        return {"array": items, "dtype": value.dtype.str, "shape": value.shape}
    if isinstance(value, dict):
        pairs = ((np.asarray(key).item(), item) for key, item in value.items())
        return {"pairs": [[key, serialize(item, f"{path}.{key}", tensors)] for key, item in pairs]}
    if isinstance(value, tables.Exclusion):
        return {"exclusion": value.value}
    if name := _RECORD_NAMES.get(type(value)):
        attributes = RECORD_TYPES[name].attributes
        fields = {key: getattr(value, attribute) for key, attribute in attributes.items()}
        return serialize(fields, path, tensors) | {"record": name}
    if isinstance(value, list | tuple):
        items = [serialize(item, f"{path}.{i}", tensors) for i, item in enumerate(value)]
        return items if isinstance(value, list) else {"tuple": items}
    if value is None or isinstance(value, str | int | float):
        return value
    raise ValueError(f"{path} cannot be saved: it holds a {type(value).__name__}")


def deserialize(value: Any, tensors: dict[str, np.ndarray]) -> Any:
    """Undo `serialize`. A record of an earlier version stays a dict of its fields."""
    match value:
        case list():
            return [deserialize(item, tensors) for item in value]
        case {"tensor": name}:
            return tensors[name]
        case {"array": items, "dtype": "|O", "shape": shape}:  # its items may be arrays
            return np.fromiter(deserialize(items, tensors), object).reshape(shape)
        case {"array": items, "dtype": dtype}:
            array = np.array(deserialize(items, tensors), dtype)
            return array.reshape(value.get("shape", array.shape))
        case {"tuple": items}:
            return tuple(deserialize(items, tensors))
        case {"exclusion": reason}:
            return tables.Exclusion(reason)
        case {"pairs": pairs}:
            fields = {key: deserialize(item, tensors) for key, item in pairs}
            name = value.get("record")
            return build_record(name, fields) if name in RECORD_TYPES else fields
    return value
