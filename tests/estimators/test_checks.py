"""Apart from the other tests of the classifier, so that they can run beside each other."""

from sklearn.utils import estimator_checks

from parzax.estimators import PrototypeClassifier


@estimator_checks.parametrize_with_checks([PrototypeClassifier()])
def test_classifier_passes_scikit_learn_checks(estimator, check):
    check(estimator)
