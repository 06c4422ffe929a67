"""Write renewals.csv: made-up subscriptions, saved as an export would have them."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

rng, rows = np.random.default_rng(0), 2500
plan = rng.choice(["basic", "family", "pro"], rows, p=[0.5, 0.3, 0.2])
days, tickets = rng.integers(30, 1500, rows), rng.poisson(1.0, rows)
logins = rng.negative_binomial(2, 0.12, rows)
price = np.where(plan == "basic", 9, 19) * rng.uniform(0.7, 1.3, rows)
logit = 3.0 * (logins < 5) + 1.5 * (days < 365) + 1.2 * tickets * (plan == "basic") - 3.6
cancelled = rng.random(rows) < expit(logit)
table = {
    "account_id": [f"A{number}" for number in rng.choice(90_000, rows, replace=False) + 10_000],
    "joined": (pd.Timestamp("2026-06-30") - pd.to_timedelta(days, "D")).strftime("%d/%m/%Y"),
    "plan": np.where(rng.random(rows) < 0.03, np.char.capitalize(plan), plan),
    "price": [f"€{amount:.2f}" for amount in price],
    "logins": pd.array(np.where(rng.random(rows) < 0.05, None, logins), "Int64"),
    "tickets": tickets,
    "refund": np.where(cancelled & (rng.random(rows) < 0.93), "yes", "no"),
    "current_model": expit(0.6 * tickets - 0.12 * logins - 0.7).round(3),
    "outcome": np.where(cancelled, "cancelled", "renewed"),
}
pd.DataFrame(table).to_csv(Path(__file__).with_name("renewals.csv"), index=False)
