"""Training by minimum classification error (eq. 7), or by likelihood."""

# The names imported as themselves are the rounds that `_models` drives from the host.
from parzax.training._likelihood import Likelihood, fit_likelihood
from parzax.training._likelihood import LikelihoodRun as LikelihoodRun
from parzax.training._likelihood import LikelihoodState as LikelihoodState
from parzax.training._likelihood import NormalRegressor as NormalRegressor
from parzax.training._likelihood import init_likelihood_state as init_likelihood_state
from parzax.training._likelihood import take_likelihood_step as take_likelihood_step
from parzax.training._likelihood import update_priors as update_priors
from parzax.training._loop import ROUND as ROUND
from parzax.training._loop import Batch
from parzax.training._objective import Objective, State, geometric, init, retune, step
from parzax.training._objective import run_parzen_round as run_parzen_round
from parzax.training._parzen import fit
from parzax.training._validation import CrossValidation, cross_validate

__all__ = [
    "Batch",
    "CrossValidation",
    "Likelihood",
    "Objective",
    "State",
    "cross_validate",
    "fit",
    "fit_likelihood",
    "geometric",
    "init",
    "retune",
    "step",
]
