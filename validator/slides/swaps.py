"""Slides that were mixed up on one scanner, found from the shape of their tissue and never from the encoder."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from validator.slides.shapes import Shape, mismatch
from validator.slides.surveying import Survey

# On the scale of `mismatch`: 0 for the same shape, 1 for no overlap. Two real scans of sparse tissue can reach 0.1.
SAME = 0.03
CLEARLY_BETTER = 3.0
UNRELATED = 0.15
SHORTLIST = 6
SCALE_SAMPLE = 15


@dataclass(frozen=True)
class _Suspect:
    """A case whose two scans do not match well."""

    first: Shape
    second: Shape
    own: float


def suspected_swaps(first: Mapping[str, Survey], second: Mapping[str, Survey]) -> list[tuple[str, ...]]:
    """Return the groups of ids whose scans on the two scanners seem to show other tissue than they should.

    Two or more ids hold one another's tissue. A single id has two unrelated shapes and no counterpart. Shapes that
    are all alike give nothing, since no scan then matches another case clearly better than its own.
    """
    ids = sorted(first.keys() & second.keys())
    scale = _scale([(first[id_], second[id_]) for id_ in ids[:: len(ids) // SCALE_SAMPLE + 1]])
    own, suspects = [], {}
    for id_ in ids:
        shapes = Shape.of(first[id_]), Shape.of(second[id_], scale)
        own.append(mismatch(*shapes, good_enough=SAME))
        if own[-1] > SAME:
            suspects[id_] = _Suspect(*shapes, own[-1])
    links = _links(suspects)
    groups = _groups(links)
    # Where the scanners disagree on most cases, one more poor match says nothing about that case.
    usual = float(np.quantile(own, 0.4)) if len(own) > 2 else 0.0
    grouped = {id_ for group in groups for id_ in group}
    strangers = [(id_,) for id_, case in suspects.items() if id_ not in grouped and case.own > UNRELATED + 3 * usual]
    return sorted(groups + strangers)


def _scale(pairs: list[tuple[Survey, Survey]]) -> float:
    """Return the factor on the second scanner's lengths: 1, unless its stated resolution is off for every slide."""
    if len(pairs) < 3:
        return 1.0
    ratio = float(np.median([(one.tissue_mm2 / other.tissue_mm2) ** 0.5 for one, other in pairs]))
    if abs(ratio - 1) < 0.03:
        return 1.0

    def usual_mismatch(scale: float) -> float:
        return float(np.median([mismatch(Shape.of(one), Shape.of(other, scale), SAME) for one, other in pairs]))

    return min((1.0, ratio), key=usual_mismatch)


def _links(suspects: dict[str, _Suspect]) -> dict[str, str]:
    """Map an id to the other id under which the second scanner holds its tissue."""
    ids = list(suspects)
    profiles = np.array([case.second.profile() for case in suspects.values()])
    links = {}
    for id_, case in suspects.items():
        # Comparing every pair would be quadratic in shapes; their profiles are cheap and pick out the few likely ones.
        nearest = np.argsort(np.abs(profiles - case.first.profile()).sum(axis=1), kind="stable")
        best, holder = UNRELATED, None
        for other in [ids[index] for index in nearest[: SHORTLIST + 1] if ids[index] != id_]:
            found = mismatch(case.first, suspects[other].second, SAME / CLEARLY_BETTER)
            if found < best and CLEARLY_BETTER * found < min(case.own, suspects[other].own):
                best, holder = found, other
                if best < SAME / CLEARLY_BETTER:
                    break
        if holder is not None:
            links[id_] = holder
    return _without_chance(links, suspects)


def _without_chance(links: dict[str, str], suspects: dict[str, _Suspect]) -> dict[str, str]:
    """Keep a link that closes a cycle, or whose case plainly has the wrong tissue. Others are chance likenesses."""

    def returns(start: str) -> bool:
        seen, id_ = set(), links.get(start)
        while id_ is not None and id_ != start and id_ not in seen:
            seen.add(id_)
            id_ = links.get(id_)
        return id_ == start

    return {id_: holder for id_, holder in links.items() if suspects[id_].own > UNRELATED or returns(id_)}


def _groups(links: Mapping[str, str]) -> list[tuple[str, ...]]:
    group_of: dict[str, set[str]] = {}
    for pair in links.items():
        merged = {member for id_ in pair for member in group_of.get(id_, {id_})}
        group_of.update(dict.fromkeys(merged, merged))
    return [tuple(sorted(group)) for group in {id(group): group for group in group_of.values()}.values()]
