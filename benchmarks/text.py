"""`bayes_risk` on text, beside a linear support vector machine on word and character n-grams.

Give it CSV files with the columns `text` and `label`. Both get the first 2,000 distinct rows, and
the peer gets the other columns too. The first time includes the imports.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from harness import duration, heading, once, row
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, QuantileTransformer
from sklearn.svm import LinearSVC

import parzax

ROW_COUNT = 2000


def compute_peer_error(x, y):
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(
        analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True, min_df=2
    )
    numbers = make_pipeline(SimpleImputer(add_indicator=True), QuantileTransformer(n_quantiles=100))
    features = make_column_transformer(
        (words, "text"),
        (characters, "text"),
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=100),
    )
    model = make_pipeline(features, LinearSVC(C=0.3))
    return np.mean(cross_val_predict(model, x, y, cv=KFold(5)) != y)


def compare_with_peer(path, encoders):
    frame = pd.read_csv(path).dropna(subset="text").drop_duplicates().head(ROW_COUNT)
    x = frame.drop(columns="label")
    y = np.unique(frame["label"], return_inverse=True)[1]
    peer_seconds, peer_error = once(lambda: compute_peer_error(x, y))
    seconds, error = once(lambda: parzax.bayes_risk(x, y, encoders=encoders).held_out)
    errors = (f"{peer_error:.1%}", f"{error:.1%}", f"{error / peer_error:.2f}")
    row(path.name.split(".")[0], y.max() + 1, *errors, duration(peer_seconds), duration(seconds))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--encoder", help="a pretrained model for the text")
    options = parser.parse_args()
    columns = ("peer's error", "parzax's", "ratio", "peer's time", "parzax's")
    heading("Cross-validated error on text", "table", "classes", *columns)
    for path in options.files:
        compare_with_peer(path, options.encoder and {"text": options.encoder})
