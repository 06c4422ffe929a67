"""Five folds of boosting, extra trees and logistic regression on a CSV file with a `label` column.

It imports nothing of parzax, so that it can be timed as a process of its own. The models run
in turn, each on all cores. With `--parallel`, each core runs one model at a time.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, QuantileTransformer


def load_table(path, seed):
    frame = pd.read_csv(path).drop_duplicates().sample(frac=1, random_state=seed)
    frame = frame.reset_index(drop=True)
    return frame.drop(columns="label"), np.unique(frame.label, return_inverse=True)[1]


def build_boosting(x, **options):
    text_columns = list(x.select_dtypes(exclude="number"))
    encoder = OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=np.nan, max_categories=200
    )
    trees = HistGradientBoostingClassifier(
        categorical_features=list(range(len(text_columns))) or None,
        l2_regularization=1,
        random_state=0,
        **options,
    )
    columns = make_column_transformer((encoder, text_columns), remainder="passthrough")
    return make_pipeline(columns, trees)


def add_encoding(x, model):
    normal_scores = QuantileTransformer(n_quantiles=100, output_distribution="normal")
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), normal_scores)
    levels = OneHotEncoder(
        handle_unknown="infrequent_if_exist", max_categories=100, sparse_output=False
    )
    columns = make_column_transformer((numbers, list(x.select_dtypes("number"))), remainder=levels)
    return make_pipeline(columns, model)


def fit_and_predict(model, x, y, train, test):
    with warnings.catch_warnings(action="ignore"):
        return model.fit(x.iloc[train], y[train]).predict_proba(x.iloc[test])


def cross_validate_peers(x, y, n_jobs):
    jobs = []
    for train, test in KFold(5).split(x):
        can_stop_early = 1 not in np.bincount(y[train])  # it needs two rows of each class
        stopping = {"max_iter": 400, "early_stopping": can_stop_early, "n_iter_no_change": 20}
        for model in (
            build_boosting(x, min_samples_leaf=10, max_features=0.5, **stopping),
            add_encoding(x, ExtraTreesClassifier(150, max_features=0.3, n_jobs=-1)),
            add_encoding(x, LogisticRegression(C=0.3, max_iter=300)),
        ):
            jobs.append(delayed(fit_and_predict)(model, x, y, train, test))
    return Parallel(n_jobs)(jobs)


if __name__ == "__main__":
    cross_validate_peers(*load_table(sys.argv[1], 0), n_jobs=-1 if "--parallel" in sys.argv else 1)
