"""Scores as text. Differences are taken after rounding, so that printed numbers add up."""

import dataclasses
import math
from collections.abc import Sequence

from parzax import tables
from parzax._diagnostics import Ceiling, ClassificationScorer, Scorer
from parzax.selection import BayesRisk, RiskResult

TITLES = {
    "balanced_accuracy": "balanced accuracy",
    "auc": "AUC",
    "average_precision": "average precision",
    "f1": "F1",
    "log_loss": "log loss",
    "brier": "Brier score",
    "cost": "expected cost",
    "mse": "MSE",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
}
_MAX_FIXED_DECIMALS = 8  # on either side of the point; beyond them, numbers get an exponent
_MAX_LISTED_NAMES = 3


@dataclasses.dataclass(frozen=True, kw_only=True)
class ScoreFormat:
    """How one metric is printed throughout a report."""

    title: str
    decimals: int  # negative where whole tens or hundreds are rounded away
    sign: int  # 1 if a higher score is better, and -1 if a lower one is

    def format_score(self, score: float) -> str:
        rounded = round(float(score), self.decimals) + 0.0  # the sum turns -0.0 into 0.0
        if abs(self.decimals) > _MAX_FIXED_DECIMALS:
            return f"{rounded:.6g}"
        return f"{rounded:,.{max(self.decimals, 0)}f}"

    def format_range(self, interval: Sequence[float]) -> str:
        return " to ".join(map(self.format_score, interval))

    def format_ceiling(self, ceiling: Ceiling) -> str:
        return f"{self.format_score(ceiling.value)} ({self.format_range(ceiling.interval)})"

    def format_gain(self, score: float, gain: float) -> str:
        """Format `gain` as the difference of the printed `score` and the printed improved score."""
        improved = round(float(score + self.sign * gain), self.decimals)
        return self.format_score(self.sign * (improved - round(float(score), self.decimals)))

    def format_gain_estimate(self, score: float, gain: float, interval: Sequence[float]) -> str:
        low, high = (self.format_gain(score, limit) for limit in interval)
        return f"{self.format_gain(score, gain)} ({low} to {high})"

    def format_change(self, score: float, gain: float) -> str:
        return f"from {self.format_score(score)} to {self.format_score(score + self.sign * gain)}"


def choose_format(scorer: Scorer, ceiling: Ceiling) -> ScoreFormat:
    """Use three decimals or, for a score that has units, three significant digits."""
    title = TITLES.get(scorer.name, scorer.name)
    if isinstance(scorer, ClassificationScorer) and scorer.options.precision is not None:
        title += f" (at precision {scorer.options.precision:g})"
    if scorer.perfect:
        is_nearly_perfect = 0 < 1 - ceiling.reached < 0.005
        return ScoreFormat(title=title, decimals=4 if is_nearly_perfect else 3, sign=1)
    magnitude = max(ceiling.reached, ceiling.guessing / 1000) or 1
    return ScoreFormat(title=title, decimals=2 - math.floor(math.log10(magnitude)), sign=-1)


def format_error(result: RiskResult, error: float) -> str:
    """Format an error rate as a percentage, and a mean squared error as a number."""
    return f"{error:.2%}" if isinstance(result, BayesRisk) else f"{error:.4g}"


def format_names(names: Sequence[object]) -> str:
    return tables.join_names([repr(str(name)) for name in names], _MAX_LISTED_NAMES)


def format_count(count: float, noun: str, plural: str | None = None) -> str:
    return f"{count:,.0f} {noun if round(count) == 1 else plural or noun + 's'}"


def capitalise_sentence(text: str) -> str:
    return text[:1].upper() + text[1:]
