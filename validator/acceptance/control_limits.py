"""How far the mean of a task's controls may move: as far as its validation lets two scanners differ."""

from validator.profile import Profile
from validator.profile.model import Scores, TaskSettings

LOGIT_ALLOWANCE = 0.5  # the built-in profiles' limit on the bias between two scanners


def allowance_of(
    profile: Profile, name: str, task: TaskSettings, scale_unit: float, score_range: tuple[float, float]
) -> float | None:
    """Return it in logits for a probability, and otherwise in the score's own unit. None where there is no limit."""
    if name in profile.qc.allowance:
        return profile.qc.allowance[name]
    if task.kind == "quantity":
        on_bias = _limit(profile, name, "cutoff_bias") or _limit(profile, name, "mean_difference")
        on_one_slide = _limit(profile, name, "limits_of_agreement")
        return on_bias or (on_one_slide and on_one_slide / 2)
    if Scores(range=score_range).probabilities:
        return scale_unit * (_limit(profile, name, "logit_bias") or LOGIT_ALLOWANCE)
    (low, high), share = score_range, _limit(profile, name, "score_bias")
    return share * (high - low) if share else None


def _limit(profile: Profile, task: str, metric: str) -> float | None:
    criterion = profile.criteria_of(task).get(metric)
    limits = (criterion.min, criterion.max) if criterion else ()
    return min((abs(limit) for limit in limits if limit), default=None)
