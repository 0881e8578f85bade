"""Checking a frozen head against a few scores that the site's own pipeline gave.

That pipeline lays its tiles elsewhere, which moves the score of a small scan. So each score is allowed the spread that
its own tiles show. Such moves cancel over several scans, and those of another preprocessing tend to add up.
"""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from validator.errors import InputError
from validator.heads.description import FrozenHead
from validator.profile import Task
from validator.study import Study, read_table

Floats = NDArray[np.float64]
Key = tuple[str, str]  # scanner, slide id

TOLERANCE = 0.02  # of the scale, which for a quantity is its largest production score
HALVES = 16
_EACH, _MEAN = 4, 1.5  # standard errors; benchmarks/production_scores.py shows what they stop
_ONE_TILE = 0.1  # the least spread, times the root of the tiles: halves show too little of it near 0 and 1


def read_production_scores(head: FrozenHead, task: Task, study: Study) -> dict[Key, tuple[float, ...]]:
    """Return each listed scan's outputs: a value, or the probability of each class."""
    if head.description.production_scores is None:
        return {}
    value = head.description.output == "value"
    columns = ["score"] if value or len(task.classes) == 2 else [f"score_{name}" for name in task.classes]
    table = read_table(head.path.parent / head.description.production_scores, ["slide_id", *columns])
    scans = {(scan.scanner, scan.slide_id) for scan in study.scans}
    stated: dict[Key, tuple[float, ...]] = {}
    for row in table.rows:
        key = (table.text(row, "scanner") or study.reference or "", table.text(row, "slide_id"))
        if key not in scans:
            fix = "List scans of this study only. Without a scanner column, the reference scanner is meant."
            raise InputError(table.place(row), f'The study has no scan of "{key[1]}" on "{key[0]}".', fix)
        numbers = [table.number(row, column) for column in columns]
        scores = tuple(number for number in numbers if number is not None and (value or 0 <= number <= 1))
        if len(scores) < len(columns):
            cause = "A score is empty." if value else "A score is empty or outside 0 to 1."
            raise InputError(table.place(row), cause, f"Give the head's {'values' if value else 'probabilities'}.")
        scores = (1 - scores[0], *scores) if len(scores) == 1 and not value else scores
        if stated.setdefault(key, scores) != scores:
            raise InputError(table.place(row), f'An earlier row gives "{key[1]}" another score.', "Keep one of them.")
    if not stated:
        raise InputError(table.path, "It holds no scores.", 'Add some, or remove "production_scores".')
    return stated


def default_tolerance(given: Floats) -> float:
    return TOLERANCE * (float(np.abs(given).max()) if given.shape[1] == 1 else 1)


def reproduction_error(
    head: FrozenHead, keys: list[Key], given: Floats, computed: Floats, spreads: Callable[[], Iterable[Floats]]
) -> float:
    """Return the largest difference between (scans, outputs), or refuse the head. A stated tolerance is exact."""
    off = np.abs(computed - given).max(axis=1)
    stated = head.description.tolerance
    if off.max() <= (stated or default_tolerance(given)):
        return float(off.max())
    found = f"the tolerance is {stated:g}" if stated else unexplained(given, computed, *spreads())
    if not found:
        return float(off.max())
    scanner, slide_id = keys[off.argmax()]
    raise InputError(
        head.path,
        f'It does not reproduce the production scores: that of "{slide_id}" on {scanner} is off by {off.max():.3f}, '
        f"and {found}.",
        "Check the encoder, tiling, colour policy, order of classes and ensemble rule against the deployed ones. "
        + ('Without "tolerance", the position of the tiles is allowed for. ' if stated else "")
        + "If the deployed pipeline cuts other tiles, supply its features/ or its scores.csv.",
    )


def unexplained(given: Floats, computed: Floats, spread: Floats, tiles: Floats) -> str | None:
    """Say why the position of the tiles cannot explain the differences, if it cannot.

    `spread` is each output's standard deviation over random halves of the scan's `tiles`, which is its standard error.
    """
    tolerance, differences = default_tolerance(given), computed - given
    # A slide embedding has no tiles to move.
    least = np.where(tiles > 1, tolerance / TOLERANCE * _ONE_TILE / np.sqrt(tiles), 0)
    errors = np.hypot(spread, least[:, None])
    misfit = ((computed[:, :, None] - given[:, None, :]) ** 2).sum(axis=0)
    if (
        4 * misfit[linear_sum_assignment(misfit)].sum() < misfit.trace()
        and (abs(differences) > tolerance + errors).any()
    ):
        return "the scores fit another order of the classes"
    if (abs(differences) > tolerance + _EACH * errors).any():
        return "the position of the tiles cannot move a score that far"
    mean = abs(differences.mean(axis=0))
    if (mean > tolerance + _MEAN * np.linalg.norm(errors, axis=0) / len(errors)).any():
        return (
            f"the scores are off by {mean.max():.3f} to one side on average, which the tiles' position does not explain"
        )
    return None
