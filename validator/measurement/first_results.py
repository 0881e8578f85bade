"""The study as it would be with each case's first result, which a later one never replaces."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from validator.measurement.observations import UNLABELLED, Observations
from validator.metrics.strata import NOT_ROUTINE
from validator.results.conduct import LaterResult


def with_first_results(observations: Observations, later: Sequence[LaterResult]) -> Observations:
    """Return the scores alone, with the cases that were deleted since put back as patients of their own."""
    added = sorted({one.case for one in later} - set(observations.cases))
    place = {case: at for at, case in enumerate([*observations.cases, *added])}

    def longer(values: np.ndarray, fill: object, axis: int = 0) -> np.ndarray:
        shape = [len(added) if at == axis else size for at, size in enumerate(values.shape)]
        return np.concatenate([values, np.full(shape, fill, values.dtype)], axis)

    present = {name: longer(own, False) for name, own in observations.present.items()}
    set_aside = {name: longer(own, False) for name, own in observations.set_aside.items()}
    tasks = {}
    for name, task in observations.tasks.items():
        outputs = {scanner: longer(own, np.nan, axis=1) for scanner, own in task.probabilities.items()}
        rows = None if task.routine_rows is None else longer(task.routine_rows, NOT_ROUTINE)
        tasks[name] = replace(task, probabilities=outputs, labels=longer(task.labels, UNLABELLED), routine_rows=rows)
    for one in later:
        at = place[one.case]
        tasks[one.task].probabilities[one.scanner][:, at] = np.nan if one.first is None else one.first
        is_set_aside = one.scanner in set_aside and set_aside[one.scanner][at]
        present[one.scanner][at] |= one.first is not None and not is_set_aside
    return replace(
        observations,
        cases=tuple(place),
        patients=np.append(observations.patients, observations.patients.max() + 1 + np.arange(len(added))),
        present=present,
        set_aside=set_aside,
        tasks=tasks,
        days={name: longer(own, -1) for name, own in observations.days.items()},
        columns={name: longer(own, "") for name, own in observations.columns.items()},
        embeddings={},
        tissue_mm2={},
        digests={},
        gone=max(observations.gone - len(added), 0),
        vanished=max(observations.vanished - len(added), 0),
    )
