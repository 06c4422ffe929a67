"""Splitting, cross-validation, the portfolio of learners, and stacking."""

from parzax._model_selection._class_target import ClassTarget, read_class_target
from parzax._model_selection._cross_validation import (
    Candidate,
    cross_validate,
    cross_validate_each,
    evaluate_models,
    get_best_candidate,
    score_dataset,
    score_rows,
)
from parzax._model_selection._executor import Executor, Progress
from parzax._model_selection._features import read_features
from parzax._model_selection._observations import Observations, collect_observations
from parzax._model_selection._portfolio import (
    CandidateSequence,
    build_classifier_portfolio,
    build_nearest_prototypes,
    build_risk_portfolio,
    build_student,
    build_windows,
)
from parzax._model_selection._problem import (
    Problem,
    bin_targets,
    check_costs,
    check_single_target,
    make_problem,
)
from parzax._model_selection._protocol import Protocol, make_forward_splits, read_protocol
from parzax._model_selection._search import SearchResult, search_portfolio
from parzax._model_selection._splitting import FOLD_COUNT, Folds, make_folds
from parzax._model_selection._stacking import (
    Stack,
    compute_cross_fitted_losses,
    compute_stack_loss,
    fit_stack,
    select_ensemble,
)
from parzax._model_selection._task import RegressionTask, Task

__all__ = [
    "FOLD_COUNT",
    "Candidate",
    "CandidateSequence",
    "ClassTarget",
    "Executor",
    "Folds",
    "Observations",
    "Problem",
    "Progress",
    "Protocol",
    "RegressionTask",
    "SearchResult",
    "Stack",
    "Task",
    "bin_targets",
    "build_classifier_portfolio",
    "build_nearest_prototypes",
    "build_risk_portfolio",
    "build_student",
    "build_windows",
    "check_costs",
    "check_single_target",
    "collect_observations",
    "compute_cross_fitted_losses",
    "compute_stack_loss",
    "cross_validate",
    "cross_validate_each",
    "evaluate_models",
    "fit_stack",
    "get_best_candidate",
    "make_folds",
    "make_forward_splits",
    "make_problem",
    "read_class_target",
    "read_features",
    "read_protocol",
    "score_dataset",
    "score_rows",
    "search_portfolio",
    "select_ensemble",
]
