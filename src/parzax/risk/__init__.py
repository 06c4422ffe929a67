"""The Parzen estimate of the risk, from misclassification measures (eq. 7, 8 and 9).

References:
    McDermott and Katagiri, A derivation of minimum classification error from the theoretical
    classification risk using Parzen estimation, 2004.
"""

from parzax.risk._boundary import Balance, balance, posterior
from parzax.risk._logits import compute_loss_from_logits
from parzax.risk._parzen import compute_sample_weights as compute_sample_weights
from parzax.risk._parzen import estimate, loss, parzen
from parzax.risk._widths import Pilot, Tuning, pilot, scales, tune, widths
from parzax.risk._widths import fit_pilot as fit_pilot

__all__ = [
    "Balance",
    "Pilot",
    "Tuning",
    "balance",
    "compute_loss_from_logits",
    "estimate",
    "loss",
    "parzen",
    "pilot",
    "posterior",
    "scales",
    "tune",
    "widths",
]
