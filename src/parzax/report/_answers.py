"""The questions of a report, each with a yes, a no or "cannot tell", and the reason."""

from collections.abc import Iterator

import numpy as np

from parzax._bayes_risk import Scores, describe_shift
from parzax.report import _decision
from parzax.report._content import Answer, Reply, choose_reply
from parzax.report._numbers import capitalise_sentence, choose_format, format_count, format_names
from parzax.selection import Action, BayesRisk, Recommendation, RiskResult

_LEADING_COLUMN_COUNT = 3
_LEADING_IMPORTANCE_FRACTION = 0.75  # with so much of the importance, they "do most of the work"
_NEGLIGIBLE_LABEL_ERROR_RATE = 0.01


def answer_questions(result: RiskResult) -> Iterator[Answer]:
    """Yield the answers. All but that on leaks are for the result without suspected leaks."""
    basis = result.without_leaks or result
    steps = {step.action: step for step in result.recommendations}
    yield _answer_leak(result)
    for scores in basis._target_scores:
        yield _answer_target(basis, scores)
    yield _answer_signal(basis)
    if basis._has_user_evidence:
        yield _answer_user_model(basis)
    else:
        yield _answer_model(basis, steps[Action.IMPROVE_MODEL])
    yield _answer_rows(basis, steps[Action.COLLECT_ROWS])
    if basis.shift is not None:
        detail = describe_shift(basis.shift, is_regression=not isinstance(basis, BayesRisk))
        yield Answer("shift", "Do the test rows differ from the training rows?", Reply.YES, detail)
    if len(basis.columns) > 1:
        yield _answer_columns(basis)
    if not isinstance(basis, BayesRisk):
        yield _answer_outliers(basis)
        return
    yield _answer_classes(basis)
    yield _answer_labels(basis) if basis.annotator_risk is None else _answer_annotators(basis)


def _answer_leak(result: RiskResult) -> Answer:
    basis = result.without_leaks or result
    sentences = []
    if result.leaks:
        finding = capitalise_sentence(_decision.describe_leak_finding(result))
        sentences.append(
            f"{finding}. That is a leak if it is only known once the label is, which the data "
            "cannot show. If it is known in time, the better score holds."
        )
    if _decision.has_suspicious_predictions(basis):
        sentences.append(
            "Your predictions are too good to be evidence. Check whether these rows, or copies of "
            "them, were in training, and whether the model saw a leak."
        )
    detail = " ".join(sentences) or "No column or pair of columns stands out as giving it away."
    reply = choose_reply(is_yes=bool(sentences), is_no=not result.is_sample_too_small)
    return Answer("leak", "Does anything give the label away?", reply, detail)


def _answer_target(result: RiskResult, scores: Scores) -> Answer:
    assert scores.target is not None
    is_certain = all(
        scores.compute_gain(scores.target, limit) >= 0 for limit in scores.ceiling.interval
    )
    is_unreliable = result.is_sample_too_small or result._has_error_shift
    is_yes = scores.verdict == "reached" or (is_certain and not is_unreliable)
    reply = choose_reply(is_yes=is_yes, is_no=scores.verdict == "unlikely")
    title = choose_format(scores.scorer, scores.ceiling).title
    question = f"Is the target {title} of {scores.target:g} feasible?"
    return Answer("target", question, reply, _decision.describe_verdict(result, scores))


def _answer_signal(result: RiskResult) -> Answer:
    scores = result._lead_scores
    ceiling = scores.ceiling
    score_format = choose_format(scores.scorer, ceiling)
    has_signal = _decision.has_signal(result)
    detail = f"{_decision.NO_SIGNAL}."
    if has_signal:
        detail = (
            f"On held-out rows the models here reach {score_format.title} "
            f"{score_format.format_score(ceiling.reached)}, against "
            f"{score_format.format_score(ceiling.guessing)} by guessing."
        )
    if has_signal and scores.compute_gain(ceiling.guessing, ceiling.reached) < ceiling.margin:
        detail += " That is no clear gain, but their predictions do carry information."
    if isinstance(result, BayesRisk) and not result._targets and scores.scorer.name != "accuracy":
        rarest_prior = result.priors[result.priors > 0].min()
        detail += (
            f" Accuracy would mislead, since {format_names([result.rarest])} is rare "
            f"({rarest_prior:.1%})."
        )
    reply = choose_reply(is_yes=has_signal, is_no=not result.is_sample_too_small)
    return Answer("signal", "Can the label be predicted?", reply, detail)


def _answer_model(result: RiskResult, step: Recommendation) -> Answer:
    scores = result._lead_scores
    ceiling = scores.ceiling
    score_format = choose_format(scores.scorer, ceiling)
    max_gain = score_format.format_gain(ceiling.reached, step.interval[1])
    detail = f"No model is likely to gain more than {max_gain} in {score_format.title}."
    if ceiling.open_ended:
        detail = "These data do not show how much a different kind of model could gain."
    is_no = not ceiling.open_ended and _is_bounded_by_noise(scores, step.interval[1])
    reply = choose_reply(is_yes=False, is_no=is_no)
    return Answer("model", "Would a better model than those here help?", reply, detail)


def _answer_user_model(result: RiskResult) -> Answer:
    scores = result._user_scores
    assert scores.comparison is not None
    ceiling = scores.ceiling
    score_format = choose_format(scores.scorer, ceiling)
    score, headroom, deficit = scores.comparison
    detail = (
        f"Your predictions score {score_format.format_score(score)} in {score_format.title}. That "
        f"is {score_format.format_gain_estimate(score, *headroom)} short of the best possible, "
        f"{score_format.format_score(ceiling.value)}."
    )
    is_yes = headroom.interval[0] > 0 or deficit.interval[0] > 0
    is_no = not ceiling.open_ended and _is_bounded_by_noise(scores, headroom.interval[1])
    reply = choose_reply(is_yes=is_yes, is_no=is_no)
    return Answer("model", "Can your model be improved?", reply, detail)


def _answer_rows(result: RiskResult, step: Recommendation) -> Answer:
    question = "Would more rows help?"
    if result.is_sample_too_small:
        detail = f"{capitalise_sentence(_decision.describe_small_sample(result))}."
        return Answer("rows", question, Reply.CANNOT_TELL, detail)
    assert step.gain is not None
    scores = result._lead_scores
    reached = scores.ceiling.reached
    score_format = choose_format(scores.scorer, scores.ceiling)
    detail = (
        f"With {_decision.count_projected_rows(result):,} rows, {score_format.title} should go "
        f"{score_format.format_change(reached, step.gain)}, a gain of "
        f"{score_format.format_gain_estimate(reached, step.gain, step.interval)}."
    )
    is_small = step.gain <= scores.negligible_gain / 2 and not result.only_upper_bound
    is_no = is_small and _is_bounded_by_noise(scores, step.interval[1])
    reply = choose_reply(is_yes=step.gain > scores.negligible_gain, is_no=is_no)
    return Answer("rows", question, reply, detail)


def _is_bounded_by_noise(scores: Scores, max_gain: float) -> bool:
    """Return whether the largest plausible gain is within the width of the score's interval."""
    return max_gain <= 2 * scores.ceiling.margin


def _answer_columns(result: RiskResult) -> Answer:
    leading = result.columns[: min(_LEADING_COLUMN_COUNT, len(result.columns) // 2)]
    total = sum(column.reliance for column in result.columns)
    fraction = sum(column.reliance for column in leading) / (total or 1)
    names = format_names([column.name for column in leading])
    detail = f"The best model relies most on {names}, with {fraction:.0%} of the importance."
    reply = choose_reply(is_yes=fraction >= _LEADING_IMPORTANCE_FRACTION, is_no=total > 0)
    return Answer("columns", "Do a few columns do most of the work?", reply, detail)


def _answer_classes(result: BayesRisk) -> Answer:
    present = np.flatnonzero(result.priors > 0)
    order = present[np.argsort(-result.class_risks[present], kind="stable")]
    extremes = order[[0, -1]]
    risks = result.class_risks[extremes]
    variances = risks * (1 - risks) / (result.priors[extremes] * result.effective_rows)
    hardest, easiest = (format_names([label]) for label in result.classes[extremes])
    detail = (
        f"The most accurate classifier would miss {risks[0]:.1%} of {hardest} and "
        f"{risks[1]:.1%} of {easiest}."
    )
    if len(present) > 2 and result.risk > 0:
        pair = result.worst_pairs()[0]
        names = " and ".join(format_names([label]) for label in result.classes[list(pair)])
        fraction = result.pair_risks[pair] / result.risk
        detail += f" Confusing {names} makes up {fraction:.0%} of its errors."
    # The range of several rates grows with their number, as the largest of many normal values does.
    z_score = 2 * np.sqrt(np.log2(len(present)))
    is_yes = risks[0] - risks[1] > z_score * np.sqrt(variances.sum())
    reply = choose_reply(is_yes=is_yes, is_no=True)
    reply = Reply.CANNOT_TELL if result.is_sample_too_small else reply
    return Answer("classes", "Are some classes harder than others?", reply, detail)


def _answer_labels(result: BayesRisk) -> Answer:
    max_rate = result._label_noise.rate.interval[1]
    is_no = max_rate <= _NEGLIGIBLE_LABEL_ERROR_RATE
    reply = choose_reply(is_yes=result.mislabelled > 0, is_no=is_no)
    detail = {
        Reply.YES: f"About {result.mislabelled:,} look wrong, or are random by nature.",
        Reply.NO: "The errors look like those of classes that overlap.",
        Reply.CANNOT_TELL: f"Up to {max_rate:.1%} could be, hidden among the ambiguous rows.",
    }[reply]
    if len(result.suspects):
        detail += f" Worth a check: {format_count(len(result.suspects), 'row')}."
    return Answer("labels", "Are some labels wrong?", reply, detail)


def _answer_annotators(result: BayesRisk) -> Answer:
    assert result.annotator_risk is not None
    floor = result.annotator_risk.risk
    low, high = result.annotator_risk.interval
    detail = (
        f"Their disagreement alone limits accuracy to {1 - floor:.3f} ({1 - high:.3f} to "
        f"{1 - low:.3f}), whatever the columns."
    )
    reply = choose_reply(is_yes=low > result.risk / 2, is_no=high < result.risk / 2)
    return Answer("annotators", "Do the annotators cause most of the error?", reply, detail)


def _answer_outliers(result: RiskResult) -> Answer:
    count = len(result.suspects)
    detail = "No target lies far from its prediction."
    if count:
        detail = f"In {format_count(count, 'row')} the target lies far from its prediction."
    reply = choose_reply(is_yes=count > 0, is_no=not result.is_sample_too_small)
    return Answer("outliers", "Are some rows outliers?", reply, detail)
