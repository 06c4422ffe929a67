"""A result as text, or as one web page that needs no other file and runs no script."""

# The names imported as themselves are for the other layers.
from parzax.report._charts import Series as Series
from parzax.report._charts import build_learning_curve as build_learning_curve
from parzax.report._charts import build_ranking_curves as build_ranking_curves
from parzax.report._decision import describe_decision as describe_decision
from parzax.report._json import serialise_decision as serialise_decision
from parzax.report._page import fragment, page
from parzax.report._text import format_text

__all__ = ["format_text", "fragment", "page"]
