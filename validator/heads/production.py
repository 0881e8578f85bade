"""Checking that a frozen head, as it is run here, gives the scores that the site's own pipeline gave."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from validator.errors import InputError
from validator.heads.description import FrozenHead
from validator.profile import Task
from validator.study import Study, read_table

Key = tuple[str, str]  # scanner and slide id


def read_production_scores(head: FrozenHead, task: Task, study: Study) -> dict[Key, tuple[float, ...]]:
    """Return the stated probabilities: of the positive class alone, or of each of three or more classes."""
    if head.description.production_scores is None:
        return {}
    columns = ["score"] if len(task.classes) == 2 else [f"score_{name}" for name in task.classes]
    table = read_table(head.path.parent / head.description.production_scores, ["slide_id", *columns])
    scans = {(scan.scanner, scan.slide_id) for scan in study.scans}
    stated: dict[Key, tuple[float, ...]] = {}
    for row in table.rows:
        key = (table.text(row, "scanner") or study.reference or "", table.text(row, "slide_id"))
        if key not in scans:
            fix = "List scans of this study only. Without a scanner column, the reference scanner is meant."
            raise InputError(table.place(row), f'The study has no scan of "{key[1]}" on "{key[0]}".', fix)
        numbers = [table.number(row, column) for column in columns]
        scores = tuple(number for number in numbers if number is not None and 0 <= number <= 1)
        if len(scores) < len(columns):
            raise InputError(table.place(row), "A score is empty or outside 0 to 1.", "Give the head's probabilities.")
        if stated.setdefault(key, scores) != scores:
            raise InputError(table.place(row), f'An earlier row gives "{key[1]}" another score.', "Keep one of them.")
    if not stated:
        raise InputError(table.path, "It holds no scores.", 'Add some, or remove "production_scores".')
    return stated


def reproduction(
    head: FrozenHead, task: Task, study: Study, computed: Mapping[Key, NDArray[np.float64]]
) -> tuple[int, float | None]:
    """Return how many production scores were reproduced, and the largest difference. Refuse one out of tolerance."""
    stated = read_production_scores(head, task, study)
    errors = {
        key: float(np.abs(computed[key][-len(scores) :] - scores).max())
        for key, scores in stated.items()
        if key in computed
    }
    if not stated:
        return 0, None
    if not errors:
        raise InputError(head.path, "Every scan with a production score was excluded.", "List scores of other scans.")
    (scanner, slide_id), worst = max(errors.items(), key=lambda item: item[1])
    if worst > head.description.tolerance:
        raise InputError(
            head.path,
            f'It does not reproduce the production scores: that of "{slide_id}" on {scanner} is off by {worst:.3f}, '
            f"and the tolerance is {head.description.tolerance:g}.",
            "Check the encoder, tiling, colour policy, order of classes and ensemble rule against the deployed ones. "
            "If the deployed pipeline cuts other tiles, supply its features/ or its scores.csv.",
        )
    return len(errors), worst
