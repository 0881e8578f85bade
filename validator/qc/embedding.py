"""How far the controls' embeddings have moved from their first scans, beyond what a rescan moves them.

An embedding has no unit of its own, so distances are shares of the mean distance between two controls.
"""

import warnings

import numpy as np
from scipy.spatial.distance import pdist

from validator.acceptance.control_charts import Floats, Mask

ALLOWANCE = (0.05, 0.12)  # between these, it is twice the distance of a rescan
PLAIN_RESCAN, ROUGHEST_RESCAN = 0.2, 0.45
LEARNED_FROM = 5  # rescans


def excess_distances(embeddings: Floats, pinned: Mask, alarmed: Mask) -> tuple[Floats, Mask, Mask]:
    """Turn (visits, controls, width), NaN where absent, into (visits, controls) in allowances.

    Also return where each control's target scan is, which is as `pinned` or else its first in a visit that is in
    control here and not `alarmed` by the scores, and the visits whose rescans were so rough as to hide a change.
    """
    present = np.isfinite(embeddings[..., 0])
    values, firsts, rough = np.full(present.shape, np.nan), pinned.copy(), np.zeros(len(present), bool)
    targets = np.full(embeddings.shape[1:], np.nan)
    targets[np.nonzero(pinned)[1]] = embeddings[pinned]
    rescans: list[Floats] = []
    before = targets
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        for at, now in enumerate(embeddings):
            if not firsts.any() and not alarmed[at]:
                targets, firsts[at] = now.copy(), present[at]
            between = _between(targets)
            moved = np.where(firsts[at], np.nan, np.linalg.norm(now - targets, axis=-1) / between)
            if np.isfinite(moved).any():
                step = np.nanmean(np.linalg.norm(now - before, axis=-1)) / between
                usual = _usual(moved, rescans, step)
                values[at] = (moved - usual) / np.clip(2 * np.nanmean(usual), *ALLOWANCE)
                values[at] -= min(np.nanmean(values[at]), 0)  # No visit can be too like the first.
                rough[at] = np.nanmean(usual) > PLAIN_RESCAN
                in_control = np.nanmean(values[at]) <= 1
                if in_control and not rescans and np.nanmean(moved) > ALLOWANCE[1]:
                    values[at] = np.nan  # A first rescan that lies so far off cannot be told from a change.
                if in_control and not alarmed[at]:
                    rescans = [*rescans, moved][:LEARNED_FROM]
                    joining = present[at] & np.isnan(targets[:, 0])
                    targets[joining], firsts[at, joining] = now[joining], True
            else:
                values[at, firsts[at]] = 0
            before = now
    return values, firsts, rough


def _between(targets: Floats) -> float:
    """A single control has no other, so half its length stands in."""
    known = targets[np.isfinite(targets[:, 0])]
    apart = pdist(known).mean() if len(known) > 1 else 0
    return float(apart or np.linalg.norm(known) / 2)


def _usual(moved: Floats, rescans: list[Floats], step: float) -> Floats:
    """Return how far a rescan moves each control.

    Two scans that lie close together show what the scanner can do, however far both are from the first. So a change
    that came early is not learned as the scanner's habit.
    """
    learned = np.nanmean(rescans or [moved], axis=0)
    is_own = np.isfinite(learned) & bool(rescans)
    learned = np.where(is_own, learned, np.nanmedian(learned))
    calmest = np.nanmin([step, *(np.nanmean(one) for one in rescans), np.inf])
    most = min(2 * calmest, ROUGHEST_RESCAN)
    return learned * min(1, most / max(float(np.nanmean(learned)), 1e-12))
