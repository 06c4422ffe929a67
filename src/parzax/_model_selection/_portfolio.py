"""The learners that every search tries. `benchmarks/select_portfolio.py` chose them."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from parzax._model_selection._splitting import Folds
from parzax._models import (
    Embedded,
    Family,
    KernelMachine,
    Linear,
    Mixtures,
    Nearest,
    Taught,
    Trees,
    Windows,
)
from parzax.training import Likelihood

_REFERENCE_ROWS = 2000  # that the numbers of steps are for; they grow with the root of the rows
_LARGE_ROWS = 8192  # from here on, batches, hidden layers and trees are larger
_MIN_STEP_FRACTION = 0.2  # of those steps, for the smallest samples
_MAX_EMBEDDED_FEATURES = 512
_MAX_SEGMENTS = 384  # of a piecewise-linear encoding, over all features
_MAX_TREE_WORK = 2**26  # rows times features times trees in a round: about half a second
_SPLIT_SEARCH_ROWS = 5000  # the search for a tree's splits costs as much as this many rows
_MIN_TREE_FEATURES = 32
_MAX_SHALLOW_TREE_CLASSES = 5  # with more, they cost far more than the other trees and add nothing
_MAX_WINDOWS = 768  # their equations cost the cube of this
_PROTOTYPE_COUNTS = (1, 2, 4, 8, 16, 32)
_MIN_ROWS_PER_COMPONENT = 12


@dataclasses.dataclass(frozen=True)
class CandidateSequence:
    """Families of rising cost, tried in order until the validation loss stops falling.

    Attributes:
        families: The learners.
        n_iter_no_change: How many in a row may fail to improve on the best before them.
        is_required: Whether its first family is evaluated whatever the time limit.
    """

    families: Sequence[Family]
    n_iter_no_change: int = 1
    is_required: bool = False


def build_risk_portfolio(folds: Folds) -> list[CandidateSequence]:
    """Return the sequences of `bayes_risk`. The one that compiles comes first, to start first."""
    linear = build_linear_models(folds)
    preprocessor = folds.preprocessor
    sources = folds.data.schema.sources
    dense_columns = preprocessor.sources + preprocessor.large_categories
    embedded_columns = tuple(c for c in dense_columns if sources[c].encoder is not None)
    if linear and len(embedded_columns) == len(dense_columns):
        # On n-grams and embeddings alone, the other learners cost far more and gain nothing.
        return [*linear, build_kernel_machines()] if embedded_columns else linear
    trees = [build_boosting(folds, leaves=12, rate=0.15)]
    if folds.task.output_count <= _MAX_SHALLOW_TREE_CLASSES and len(folds) <= _LARGE_ROWS:
        trees.append(build_boosting(folds, leaves=4, rate=0.25))
    trees = [_mask_sequence(sequence, embedded_columns) for sequence in trees]
    if folds.targets is None:
        mixtures = [build_mixtures(folds), build_mixtures(folds, normal=True)]
    else:
        mixtures = []
    # The cheapest sequence that suits the task runs whatever the time limit.
    cheapest, *others = mixtures + trees
    required = dataclasses.replace(cheapest, is_required=True)
    without_time = _mask_time_columns(folds, mixtures[:1] + trees[:1])
    others += linear + without_time
    return [build_embeddings(folds), build_kernel_machines(), required, *others]


def build_classifier_portfolio(
    folds: Folds, max_prototypes: float, per_class: int | None, learn_metric: bool | None
) -> list[CandidateSequence]:
    """Return the sequences of a classifier, with at most `max_prototypes` a class in one model."""
    if learn_metric is not None:
        sizes = [per_class] if per_class else [n for n in _PROTOTYPE_COUNTS if n <= max_prototypes]
        return [
            CandidateSequence([build_nearest_prototypes(folds, n, learn_metric) for n in sizes], 2)
        ]
    if per_class is not None:
        return [
            CandidateSequence([build_nearest_prototypes(folds, per_class)]),
            CandidateSequence([Mixtures(size=per_class)]),
        ]
    return build_risk_portfolio(folds)


def build_windows(folds: Folds, kernel_machine: Family) -> Family:
    size = max(1, _MAX_WINDOWS // folds.class_count)
    return Windows(size=size, base=kernel_machine, blind_to=kernel_machine.blind_to)


def build_student(folds: Folds, teacher: Family) -> Family:
    """Return the embedding that learns from a teacher which cannot be saved."""
    likelihood = Likelihood(0.025, input_decay=1.5, by_feature=1.0)
    options: dict[str, Any] = _get_embedding_options(folds, 1500)
    options["units"] = 64 * _get_width_factor(folds)
    options["lessons"] = min(40 * len(folds), 40_000 * _get_width_factor(folds))
    segments = _get_segment_count(folds)
    return Taught(base=teacher, normal=True, ramps=segments, likelihood=likelihood, **options)


def build_nearest_prototypes(folds: Folds, size: int, learn_metric: bool = True) -> Family:
    return Nearest(size=size, learn_metric=learn_metric, **_get_training_budget(folds, 400))


def build_linear_models(folds: Folds) -> list[CandidateSequence]:
    """For texts and embeddings: ever weaker penalties, with n-grams weighted in two ways."""
    preprocessor = folds.preprocessor
    if not any(feature.kind in ("text", "vector") for feature in folds.data.schema.features):
        return []
    scales = (0.5, 1, 2, 4, 8, 16) if preprocessor.sources else (1,)
    return [
        CandidateSequence(
            [Linear(scale=s, relevance_power=power, variant=f"{s} {power}") for s in scales]
        )
        for power in ((0, 1) if preprocessor.texts else (0,))
    ]


def build_mixtures(folds: Folds, normal: bool = False) -> CandidateSequence:
    max_size = max(1, _get_median_class_size(folds) / _MIN_ROWS_PER_COMPONENT)
    families = [Mixtures(size=n, normal=normal) for n in _PROTOTYPE_COUNTS if n <= max_size]
    return CandidateSequence(families, n_iter_no_change=1 if normal else 2)


def build_kernel_machines(**options: Any) -> CandidateSequence:
    """The Euclidean machine, then a diagonal and a full metric, each refined from the last."""
    euclidean = KernelMachine(**options)
    bases: dict[Literal["diagonal", "full"], KernelMachine]
    bases = {"diagonal": euclidean, "full": euclidean}
    families = [euclidean]
    for iteration in (1, 2, 3):
        for metric, base in bases.items():
            variant = f"{metric} {iteration}"
            bases[metric] = dataclasses.replace(
                euclidean, base=base, metric=metric, variant=variant
            )
        families += bases.values()
    return CandidateSequence(families, n_iter_no_change=2)


def build_boosting(folds: Folds, leaves: int, **options: Any) -> CandidateSequence:
    """Twice the rounds at each step."""
    trees_per_round = folds.task.output_count if folds.task.output_count > 2 else 1
    work_per_feature = (min(len(folds), 100_000) + _SPLIT_SEARCH_ROWS) * trees_per_round
    options["shortlist"] = max(_MIN_TREE_FEATURES, _MAX_TREE_WORK // work_per_feature)
    options["leaves"] = leaves * (3 if len(folds) > _LARGE_ROWS else 1)
    families: list[Family] = []
    for doublings in range(7):
        base = families[-1] if families else None
        families.append(Trees(base=base, rounds=20 << doublings, **options))
    return CandidateSequence(families)


def build_embeddings(folds: Folds) -> CandidateSequence:
    """A sparse pilot, then a model of the features that it kept, then that model trained on."""
    sparse_prior = Likelihood(0.03, input_decay=2.0)
    pilot = Embedded(likelihood=sparse_prior, normal=True, **_get_embedding_options(folds, 500))
    prior = Likelihood(
        0.025, input_decay=1.0, by_feature=0.5, by_unit=0.3, by_weight=0.1, jitter=0.5
    )
    screened = Embedded(base=pilot, likelihood=prior, **_get_embedding_options(folds, 1000))
    continued = dataclasses.replace(screened, base=screened, warm_start=True)
    return CandidateSequence([pilot, screened, continued])


def _mask_time_columns(
    folds: Folds, portfolio: Sequence[CandidateSequence]
) -> list[CandidateSequence]:
    """A model that sees the time of dependent rows memorises their runs, so try without it too."""
    if not folds.time_columns:
        return []
    return [_mask_sequence(sequence, folds.time_columns) for sequence in portfolio]


def _mask_sequence(sequence: CandidateSequence, columns: tuple[int, ...]) -> CandidateSequence:
    families = [_mask_columns(family, columns) for family in sequence.families]
    return CandidateSequence(families, sequence.n_iter_no_change)


def _mask_columns(family: Family, columns: tuple[int, ...]) -> Family:
    base = family.base and _mask_columns(family.base, columns)
    return dataclasses.replace(family, base=base, blind_to=family.blind_to + columns)


def _get_median_class_size(folds: Folds) -> float:
    return float(np.median(np.bincount(folds.labels)))


def _get_width_factor(folds: Folds) -> int:
    return 1 if len(folds) <= _LARGE_ROWS else 2


def _get_segment_count(folds: Folds) -> int:
    numeric_count = sum(feature.is_numeric for feature in folds.data.schema.sources)
    segment_count = min(16, _MAX_SEGMENTS // max(1, numeric_count))
    return segment_count if segment_count >= 4 else 0


def _get_training_budget(folds: Folds, reference_steps: int) -> dict[str, Any]:
    """More rows get more steps, up to a limit that is lower where each step costs more."""
    feature_count = min(folds.preprocessor.width, _MAX_EMBEDDED_FEATURES)
    max_factor = np.clip(400 / (feature_count * max(folds.class_count, 10)) ** 0.5, 2.5, 8)
    factor = np.clip((len(folds) / _REFERENCE_ROWS) ** 0.5, _MIN_STEP_FRACTION, max_factor)
    batch_size = 256 if len(folds) > _LARGE_ROWS else 128
    return {"steps": round(reference_steps * factor), "batch_size": batch_size}


def _get_embedding_options(folds: Folds, reference_steps: int) -> dict[str, Any]:
    return _get_training_budget(folds, reference_steps) | {
        "least_steps": reference_steps // 2,
        "units": 48 * _get_width_factor(folds),
        "rank": 8 if folds.class_count <= 10 else 16 if folds.class_count <= 32 else 48,
        "shortlist": int(np.clip(len(folds) // 2, 128, _MAX_EMBEDDED_FEATURES)),
    }
