"""The sentences that a report begins with: any leak, the verdict, and the best next step."""

from parzax import tables
from parzax._bayes_risk import ROW_FACTOR, Scores
from parzax.report._content import Step
from parzax.report._numbers import choose_format, format_count, format_names
from parzax.selection import Action, BayesRisk, Leak, Recommendation, RiskResult

_MAX_NAMED_LEAKS = 3
_SOLVED_LOSS_RATIO = 0.002  # of the baseline's loss: below it, the decision recommends no step
NO_SIGNAL = "No model beats guessing: these rows show no link from features to label"


def describe_decision(result: RiskResult) -> list[str]:
    """Return two sentences, or three if a leak is suspected."""
    basis = result.without_leaks or result
    sentences = [_describe_leak(result), describe_verdict(basis, basis._lead_scores)]
    return [*filter(None, sentences), _describe_next_step(result)]


def describe_verdict(result: RiskResult, scores: Scores) -> str:
    """Return one sentence on the target or, without one, on the best possible score."""
    ceiling = scores.ceiling
    score_format = choose_format(scores.scorer, ceiling)
    title = score_format.title
    if scores.target is not None:
        reason = _explain_verdict(result, scores)
        return f"Target {title} {scores.target:g}: {scores.verdict}, because {reason}."
    if not has_signal(result):
        small_sample = ", but they are too few to tell" if result.is_sample_too_small else ""
        return f"{NO_SIGNAL}{small_sample}."
    reached = score_format.format_score(ceiling.reached)
    if ceiling.open_ended:
        return (
            f"The best {title} reached here is {reached}, and much better may be possible, "
            f"because {_explain_unbounded_score(result)}."
        )
    best = f"The best possible {title} with these columns is {score_format.format_ceiling(ceiling)}"
    if scores.comparison is not None:
        score = score_format.format_score(scores.comparison.score)
        return f"{best}, and your predictions score {score}."
    if scores.compute_gain(ceiling.value, ceiling.reached) > 0:
        reached += ", which is the same within sampling noise"
    return f"{best}, and the models here reach {reached}."


def describe_step(result: RiskResult, step: Recommendation) -> Step:
    """Return what to do, and the gain with its interval."""
    basis = result.without_leaks or result
    scores = basis._lead_scores
    score_format = choose_format(scores.scorer, scores.ceiling)
    start = scores.ceiling.reached
    if step.action == Action.IMPROVE_MODEL and scores.comparison is not None:
        start = scores.comparison.score
    if step.gain is None:
        gain = f"unknown, at most {score_format.format_score(step.interval[1])}"
    else:
        gain = score_format.format_gain_estimate(start, step.gain, step.interval)
    change = f"{score_format.title} {score_format.format_change(start, step.gain or 0)}"
    if step.action == Action.REMOVE_LEAK:
        gain = f"the score is overstated by {gain}"
    return Step(_describe_action(basis, step, change), gain)


def describe_leak_source(leak: Leak) -> str:
    names = " and ".join(map(repr, leak.columns))
    return names if len(leak.columns) == 1 else f"the {leak.relation} of {names}"


def describe_leak_finding(result: RiskResult) -> str:
    sources = tables.join_names(list(map(describe_leak_source, result.leaks)), _MAX_NAMED_LEAKS)
    subject = f"each of {sources}" if len(result.leaks) > 1 else sources
    return f"{subject} nearly gives the label away"


def has_signal(result: RiskResult) -> bool:
    """Return whether any model, the user's included, predicts better than guessing."""
    scores = result._lead_scores
    ceiling = scores.ceiling
    observed = [ceiling.reached] + ([scores.comparison.score] if scores.comparison else [])
    gain = max(scores.compute_gain(ceiling.guessing, score) for score in observed)
    return bool(result._extras.stack) or gain > max(ceiling.margin, 1e-9 * ceiling.guessing)


def has_suspicious_predictions(result: RiskResult) -> bool:
    return result._user_predictions is not None and result._user_predictions.is_suspicious


def count_projected_rows(result: RiskResult) -> int:
    return round(ROW_FACTOR * result._training_size / result._training_fraction)


def describe_small_sample(result: RiskResult) -> str:
    size = format_count(
        result.effective_rows, "independent row or group", "independent rows or groups"
    )
    if isinstance(result, BayesRisk) and result.priors.max() > 0.75:
        return f"the data amount to {size}, too few of them outside the largest class"
    return f"the data amount to only {size}"


def _describe_leak(result: RiskResult) -> str | None:
    basis = result.without_leaks or result
    if not result.leaks:
        if not has_suspicious_predictions(result):
            return None
        return (
            "Suspected leak: your predictions are far better than any model here, as if their "
            "model had seen these labels, so the answers do not rely on them."
        )
    step = result.recommendations[0]
    scores = basis._lead_scores
    score_format = choose_format(scores.scorer, scores.ceiling)
    finding = describe_leak_finding(result)
    pronoun = "it" if len(step.columns) == 1 else "those columns"
    if step.interval[0] == 0:
        return f"Suspected leak: {finding}, but the result below is without {pronoun}, and as good."
    with_leak = score_format.format_score(result._lead_scores.ceiling.reached)
    return (
        f"Suspected leak: {finding} and lifts {score_format.title} to {with_leak}, so everything "
        f"below is without {pronoun}."
    )


def _explain_verdict(result: RiskResult, scores: Scores) -> str:
    assert scores.target is not None
    ceiling = scores.ceiling
    score_format = choose_format(scores.scorer, ceiling)
    observed = {
        "guessing alone scores": ceiling.guessing,
        "your predictions score": scores.comparison and scores.comparison.score,
        "the models here reach": ceiling.reached,
    }
    successes = [
        f"{subject} {score_format.format_score(score)}"
        for subject, score in observed.items()
        if score is not None and scores.compute_gain(scores.target, score) >= 0
    ]
    if successes and scores.verdict == "reached":
        return successes[0]
    if successes:
        return f"{successes[0]}, though that is within sampling noise of it"
    reached = f"the models here reach {score_format.format_score(ceiling.reached)}"
    if scores.verdict == "cannot tell" and scores.is_disputed:
        return f"{reached}, and only the suspect predictions meet it"
    if scores.verdict == "cannot tell" and ceiling.open_ended:
        return f"{reached}, but {_explain_unbounded_score(result)}"
    scope = (
        "without the shift in the test rows" if result._has_error_shift else "with these columns"
    )
    best = f"the best possible {scope} is {score_format.format_ceiling(ceiling)}"
    return best if scores.verdict == "unlikely" else f"{best}, while {reached}"


def _explain_unbounded_score(result: RiskResult) -> str:
    unused = result._extras.schema.excluded_by_guess
    if result.is_sample_too_small:
        return describe_small_sample(result)
    if result._has_error_shift:
        return "the test rows differ from the training rows"
    if unused:
        return f"{format_names(unused)} could not be used"
    if result._extras.schema.has_unstructured_columns:
        return "a better encoder could extract more from text or images"
    if not has_signal(result):
        return "a weak or intricate link could hide in this many rows"
    return "the error has not levelled off with this many rows"


def _describe_next_step(result: RiskResult) -> str:
    basis = result.without_leaks or result
    scores = basis._lead_scores
    step = next(step for step in result.recommendations if step.action != Action.REMOVE_LEAK)
    description = describe_step(result, step).description
    current = scores.comparison.score if scores.comparison else scores.ceiling.reached
    loss = scores.scorer.compute_loss(current)
    baseline_loss = scores.scorer.compute_loss(scores.ceiling.guessing)
    is_solved = loss <= _SOLVED_LOSS_RATIO * baseline_loss and not basis.is_sample_too_small
    if is_solved and scores.verdict in (None, "reached"):
        return "Little is left to gain here, so next check that future rows are like these."
    is_met = scores.target is not None and scores.compute_gain(scores.target, current) >= 0
    if is_met and scores.verdict == "reached" and not basis.is_sample_too_small:
        return f"This target needs no new data; to go further, {description}."
    return f"Next, {description}."


def _describe_action(result: RiskResult, step: Recommendation, change: str) -> str:
    """Describe a step. `change` is like "AUC from 0.81 to 0.84"."""
    match step.action:
        case Action.REMOVE_LEAK:
            return f"remove {format_names(step.columns)}, unless known before the label in real use"
        case Action.USE_ENCODER:
            return f"use a pretrained encoder for {format_names(step.columns)} (see `encoders`)"
        case Action.IMPROVE_MODEL if result._lead_scores.comparison is None:
            return "look for a better model than those here"
        case Action.IMPROVE_MODEL if not step.gain:
            return "improve your model, which is already as good as those here"
        case Action.IMPROVE_MODEL:
            return f"improve your model: one like those here would take its {change}"
        case Action.COLLECT_ROWS if result.is_sample_too_small:
            return "collect more independent rows or groups, until there are enough to tell"
        case Action.COLLECT_ROWS:
            return (
                f"collect more rows: {count_projected_rows(result):,} in all should take {change}"
            )
        case Action.MATCH_TEST_ROWS:
            return f"train on rows like the test rows, which could take {change}"
        case Action.CORRECT_LABELS:
            return f"check the suspect labels: correcting all wrong ones could take {change}"
        case Action.FIND_COLUMNS:
            return "find new columns, since no model can pass the limit that the present ones set"
