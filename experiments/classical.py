"""The usual estimates of the Bayes risk, and bounds on it, for comparison."""

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import pdist, squareform
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.preprocessing import scale
from sklearn.svm import SVC


def compute_nearest_neighbor_bounds(x, y):
    """Return Cover and Hart's bounds, from the leave-one-out error of the nearest neighbor."""
    nearest = NearestNeighbors(n_neighbors=1).fit(scale(x)).kneighbors()[1][:, 0]
    return _compute_bounds(np.mean(y[nearest] != y), y.max() + 1)


def compute_henze_penrose_bounds(x, y):
    """Return the bounds from the edges of the minimum spanning tree that join two classes."""
    distances = squareform(pdist(scale(x)) + 1)  # SciPy takes a distance of 0 for no edge
    starts, ends = minimum_spanning_tree(distances).nonzero()
    return _compute_bounds(np.count_nonzero(y[starts] != y[ends]) / len(y), y.max() + 1)


def compute_nearest_neighbor_midpoint(x, y):
    return np.mean(compute_nearest_neighbor_bounds(x, y))


def compute_knn_error(x, y):
    grid = {"n_neighbors": [1, 3, 7, 15, 31, 63]}
    return _compute_least_error(KNeighborsClassifier(), grid, x, y)


def compute_svm_error(x, y):
    grid = {"C": [0.3, 3, 30], "gamma": np.array([0.2, 1, 5]) / x.shape[1]}
    return _compute_least_error(SVC(), grid, x, y)


def compute_boosting_error(x, y):
    return _compute_least_error(HistGradientBoostingClassifier(), {"max_depth": [2, 5]}, x, y)


def _compute_bounds(disagreement, class_count):
    """Return the range of the Bayes risk, given the chance that two labels at one point differ."""
    max_risk = 1 - 1 / class_count
    return max_risk * (1 - np.sqrt(max(0, 1 - disagreement / max_risk))), disagreement


def _compute_least_error(model, grid, x, y):
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    search = GridSearchCV(model, grid, cv=folds, refit=False)
    return 1 - search.fit(scale(x), y).best_score_


ESTIMATORS = {
    "1-NN bounds": compute_nearest_neighbor_midpoint,
    "best k-NN": compute_knn_error,
    "tuned SVM": compute_svm_error,
    "boosting": compute_boosting_error,
}
