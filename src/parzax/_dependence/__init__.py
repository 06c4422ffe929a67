"""Detection of rows that are not independent samples."""

from parzax._dependence._hypotheses import find_dependence
from parzax._dependence._records import AlternativeHypothesis, Dependence, Hypothesis

__all__ = ["AlternativeHypothesis", "Dependence", "Hypothesis", "find_dependence"]
