"""Conversion of classifiers from earlier format versions."""

import dataclasses
from typing import Any

import numpy as np

from parzax._classifier import Classifier, Member, convert_to_user_columns
from parzax._models import Calibration, GaussianWindowModel, MixtureModel, NearestModel
from parzax._preprocessing import FeatureEncoder, FeatureMap, Role, Scaler
from parzax.storage._format import build_record
from parzax.tables import Exclusion, Feature, Schema

_MAX_INDICATORS = 100  # of a category in version 2; its other levels had none
_IMPUTATION_COUNT = 16
_LEGACY_MAX_YEAR = 2068

# Version 3 stored sentences. Any other was given by the user.
_VERSION_3_EXCLUSIONS = {
    "it holds the groups": Exclusion.GROUPS,
    "it holds the weights": Exclusion.WEIGHTS,
    "it holds the counts": Exclusion.COUNTS,
    "it holds the predictions": Exclusion.PREDICTIONS,
    "it is empty": Exclusion.EMPTY,
    "it is constant": Exclusion.CONSTANT,
    "it is the table's index": Exclusion.INDEX,
    "its name marks it as an identifier": Exclusion.IDENTIFIER,
    "it counts the rows": Exclusion.ROW_NUMBER,
    "it names the subjects": Exclusion.SUBJECT,
    "it numbers the rows or their subjects": Exclusion.SUBJECT,
    "it is text that differs in most rows, like an identifier": Exclusion.DISTINCT_TEXT,
    "it is free text": Exclusion.FREE_TEXT,
}


def migrate_classifier(
    model: Any, extras: dict[str, Any], version: int
) -> tuple[Classifier, dict[str, Any]]:
    """Return the classifier and the extras of a file of `version`, in the current form."""
    if version <= 2:
        model, extras = _migrate_version_2(model, extras)
    if version <= 3:
        model = model._replace(schema=_migrate_version_3_schema(model.schema))
        model = model._replace(members=tuple(map(_migrate_version_3_member, model.members)))
    return model, extras


def _migrate_version_3_member(member: Member) -> Member:
    """Its windows had the shape `(n_classes, n_windows, n_features)`."""
    if not isinstance(member.model, GaussianWindowModel):
        return member
    params = member.model.params
    class_count, window_count, feature_count = params.centres.shape
    params = params._replace(
        centres=params.centres.reshape(-1, feature_count),
        classes=np.arange(class_count).repeat(window_count),
    )
    return member._replace(model=dataclasses.replace(member.model, params=params))


def _migrate_version_3_schema(schema: Schema) -> Schema:
    features = [
        feature._replace(legacy=True, max_year=_LEGACY_MAX_YEAR) for feature in schema.features
    ]
    left_out = {
        name: _VERSION_3_EXCLUSIONS.get(sentence.partition(";")[0], Exclusion.REQUESTED)
        for name, sentence in schema.left_out.items()
    }
    return schema._replace(features=features, left_out=left_out)


def _migrate_version_2(
    fields: dict[str, Any], extras: dict[str, Any]
) -> tuple[Classifier, dict[str, Any]]:
    """Convert the plain dicts of version 1 or 2 to the records of version 3."""
    centre = fields["members"][0]["view"]["centre"]
    columns = fields["features"] or [
        {"name": f"x{index}", "levels": None, "fill": None} for index in range(len(centre))
    ]
    features = []
    for column in columns:
        levels = column["levels"]
        features.append(Feature(column["name"], "number" if levels is None else "category", levels))
    names = [feature.name for feature in features]
    schema = Schema(features, names, left_out={}, named=bool(fields["features"]))
    encoder = _build_encoder(columns, centre)
    converted = {
        "members": tuple(_build_member(member, encoder) for member in fields["members"]),
        "schema": schema,
        "stand_ins": _build_imputation_values(features),
    }
    attributes = extras.get("fitted", {})
    if "prototypes_" in attributes:
        attributes |= _merge_encoded_columns(attributes, schema, encoder)
    params = extras.get("params", {})
    if isinstance(params.get("per_class"), np.ndarray):  # NumPy's integers were saved as arrays
        params["per_class"] = params["per_class"].item()
    return build_record("classifier", fields | converted), extras


def _build_imputation_values(features: list[Feature]) -> np.ndarray:
    """An unseen level is any of the known ones. A missing number keeps its single fill value."""
    values = np.full((_IMPUTATION_COUNT, len(features)), np.nan)
    for index, feature in enumerate(features):
        if feature.levels is not None and len(feature.levels) < _MAX_INDICATORS:
            level_count = len(feature.levels)
            values[:, index] = np.arange(_IMPUTATION_COUNT) * level_count // _IMPUTATION_COUNT
    return values


def _build_encoder(columns: list[dict[str, Any]], centre: np.ndarray) -> FeatureEncoder:
    encoded: list[tuple[int, Role, float]] = []
    for source, column in enumerate(columns):
        if column["levels"] is not None:
            encoded += [(source, Role.LEVEL, level) for level in range(len(column["levels"]))]
            continue
        fill_value = centre[len(encoded)] if column["fill"] is None else column["fill"]
        encoded.append((source, Role.NUMBER, fill_value))
        if column.get("flagged"):
            encoded.append((source, Role.MISSING, 0))
    sources, roles, arguments = zip(*encoded, strict=True)
    return FeatureEncoder(np.array(sources), np.array(roles, np.int8), np.array(arguments, float))


def _build_member(fields: dict[str, Any], encoder: FeatureEncoder) -> Member:
    scaler: Scaler = build_record("view", fields["view"] | {"coding": encoder, "ramps": None})
    feature_map = FeatureMap(scaler, (), fields["used"])
    calibration: Calibration = build_record("calibration", {"floor": 0.0} | fields["calibration"])
    params = fields["params"]
    if "metric" in params:
        nearest_model = NearestModel(feature_map, build_record("prototypes", params))
        return Member(nearest_model, calibration, fields["share"])
    embedding = params["embedding"] and build_record("embedding", params["embedding"])
    mixture = build_record("mixture", params | {"embedding": embedding})
    mixture_model = MixtureModel(feature_map, mixture, *map(float, fields["likelihoods"]))
    return Member(mixture_model, calibration, fields["share"])


def _merge_encoded_columns(
    attributes: dict[str, Any], schema: Schema, encoder: FeatureEncoder
) -> dict[str, np.ndarray]:
    """Return prototypes and importances for each column, from those for each indicator and flag."""
    positions = []
    for source, feature in enumerate(schema.features):
        encoded = attributes["prototypes_"][:, encoder.sources == source]
        positions.append(encoded[:, 0] if feature.levels is None else encoded.argmax(axis=1))
    importances = np.bincount(encoder.sources, attributes["feature_importances_"])
    return convert_to_user_columns(schema, np.column_stack(positions), importances)
