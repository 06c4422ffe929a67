"""Write votes.csv: made-up sentiment labels of 600 reviews, by three to five annotators each."""

import csv
from pathlib import Path

import numpy as np

rng = np.random.default_rng(0)
posteriors = rng.dirichlet([0.25, 0.15, 0.3], size=600)
with Path(__file__).with_name("votes.csv").open("w", newline="") as file:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["item", *(f"annotator_{number}" for number in range(1, 6))])
    for number, posterior in enumerate(posteriors, 1):
        labels = rng.choice(["negative", "neutral", "positive"], 5, p=posterior)
        labels[3:][rng.random(2) < 0.2] = ""
        writer.writerow([f"review-{number}", *labels])
print(f"The risk of these items is {1 - posteriors.max(axis=1).mean():.2%}.")
