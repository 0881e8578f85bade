"""The cases that a validation's report suggests as control slides."""

from dataclasses import dataclass

import numpy as np

from validator.acceptance.control_charts import Floats, needs_early_rescans
from validator.acceptance.control_limits import allowance_of
from validator.results import Results
from validator.results.figures import CaseRecord

CONTROLS = 10
_ENDS = 0.05  # a probability so near 0 or 1 can hide a shift


@dataclass(frozen=True)
class Suggestion:
    cases: list[str]
    noisy: list[str]  # the scanners whose targets need two early rescans


def suggested_controls(results: Results) -> Suggestion:
    """Spread them over the first task's scores, among the cases that all scanners called alike."""
    judged = [name for name in results.tasks if any(name in case.scores for case in results.figures.cases)]
    cases = [case for case in results.figures.cases if _is_steady(results, case, judged)]
    clear_of_ends = [case for case in cases if not _is_at_an_end(results, case)]
    pool = clear_of_ends if len(clear_of_ends) >= CONTROLS else cases
    pool = sorted(pool, key=lambda case: (_first_score(case, judged), case.case))
    chosen = [pool[int((at + 0.5) * len(pool) / CONTROLS)].case for at in range(CONTROLS) if pool]
    noisy = [name for name in results.analysed if any(_is_noisy(results, task, name) for task in judged)]
    return Suggestion(list(dict.fromkeys(chosen)), [name for name in noisy if name not in results.repeats])


def _is_steady(results: Results, case: CaseRecord, tasks: list[str]) -> bool:
    for task in tasks:
        scores = case.scores.get(task, {})
        on_every_scanner = scores.keys() >= results.analysed.keys() - results.repeats.keys()
        if not on_every_scanner or len({score.call for score in scores.values()}) > 1:
            return False
    return case.case not in results.findings


def _is_at_an_end(results: Results, case: CaseRecord) -> bool:
    for task, scores in case.scores.items():
        highest = [max(score.probabilities) for score in scores.values() if score.probabilities]
        if results.tasks[task].kind == "classes" and max(highest, default=0) > 1 - _ENDS:
            return True
    return False


def _first_score(case: CaseRecord, tasks: list[str]) -> tuple[float, str]:
    score = next(iter(case.scores[tasks[0]].values())) if tasks else None
    return (score.probabilities[-1] if score.probabilities else 0, score.call) if score else (0, "")


def _is_noisy(results: Results, name: str, scanner: str) -> bool:
    task, profile = results.tasks[name], results.profile
    allowance = allowance_of(profile, name, task, task.scale_unit or 1, profile.scores.range)
    pairs = [pair for pair in results.compared_pairs if scanner in pair and not task.calls_only]
    differences = [_differences(results, name, pair) for pair in pairs]
    spreads = [float(one.std(axis=0, ddof=1).max()) for one in differences if len(one) > 2]
    return allowance is not None and needs_early_rescans(min(spreads, default=None), allowance)


def _differences(results: Results, name: str, pair: tuple[str, str]) -> Floats:
    """Return (cases, outputs), on the scale of the control charts."""
    task, scores = results.tasks[name], results.profile.scores
    both = [case.scores[name] for case in results.figures.cases if case.scores.get(name, {}).keys() >= set(pair)]
    if not both:
        return np.empty((0, 1))
    given = np.array([[own[scanner].probabilities for own in both] for scanner in pair])
    given = given[..., list(task.output.measured.values())]
    if task.kind == "quantity":
        charted = 100 * np.log(np.maximum(given, 0.01 * min(task.cutoffs, default=1))) if task.relative else given
    elif scores.probabilities:
        inside = given[:, ((given > 0) & (given < 1)).all(axis=(0, 2))]
        charted = np.log(inside / (1 - inside))
    else:
        charted = given * (scores.range[1] - scores.range[0])
    return charted[1] - charted[0]
