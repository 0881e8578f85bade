"""Drawing the cases of a study from the routine patients, mostly near the threshold."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from validator.metrics.strata import Strata

Places = NDArray[np.intp]
NO_SCORE = -1


def draw(tasks: Sequence[tuple[Strata, Places]], count: int, rng: np.random.Generator) -> Places:
    """Return `count` patients in the order of drawing, given each one's stratum in each task, or NO_SCORE.

    Each turn takes a random one of the patients who best fill the strata that are behind their quota. So the choice
    depends on nothing but the strata, every beginning of the draw is a draw itself, and one serves all tasks.
    """
    order = rng.permutation(len(tasks[0][1]))
    quotas = np.concatenate([*(strata.quotas for strata, _ in tasks), [0]])
    starts = np.cumsum([0, *(len(strata.shares) for strata, _ in tasks)])[:-1]
    cells = np.array([np.where(own == NO_SCORE, -1, own + at) for (_, own), at in zip(tasks, starts, strict=True)])
    cells, taken, closed, chosen = cells[:, order], np.zeros(len(quotas)), np.zeros(len(order)), []
    for turn in range(1, min(count, len(order)) + 1):
        behind = (quotas * turn - taken) / np.sqrt(np.maximum(quotas, 1e-9))
        behind[-1] = -1
        best = int((behind[cells].sum(axis=0).round(9) + closed).argmax())
        taken[cells[:, best]] += 1
        closed[best] = -np.inf
        chosen.append(best)
    return order[chosen]
