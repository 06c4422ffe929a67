"""Write reviews.csv: made-up product reviews whose Bayes risk is 10%.

Each review states its writer's opinion without ambiguity, but one rating in ten is the opposite.
"""

import csv
from pathlib import Path

import numpy as np

ROW_COUNT = 600
FLIP_PROBABILITY = 0.1
PARTS = ["battery", "screen", "strap", "lid", "cable", "handle", "manual", "motor", "case", "dial"]
OPINIONS = {
    "positive": ["excellent", "sturdy", "a delight", "well made", "perfect", "not bad at all"],
    "negative": ["dreadful", "flimsy", "a nuisance", "badly made", "useless", "not good at all"],
}
OPENINGS = ["I think", "Honestly,", "My sister says", "So far", "Oddly enough,", "We found that"]
USES = ["camping", "the office", "school", "travel", "the garden", "my father", "a wedding"]
TIMES = ["last spring", "in March", "two years ago", "on Friday", "yesterday", "in the sales"]

rng = np.random.default_rng(0)
with Path(__file__).with_name("reviews.csv").open("w", newline="") as file:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["review", "rating"])
    for _ in range(ROW_COUNT):
        opinion, opposite = rng.permutation(list(OPINIONS))
        purchase = f"Bought {rng.choice(TIMES)} for {rng.choice(USES)}."
        verdict = f"the {rng.choice(PARTS)} is {rng.choice(OPINIONS[opinion])}."
        rating = opposite if rng.random() < FLIP_PROBABILITY else opinion
        writer.writerow([f"{purchase} {rng.choice(OPENINGS)} {verdict}", rating])
