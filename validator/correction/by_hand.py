"""Finding input that is an earlier run's, changed by a function of itself: a correction that nobody declared.

A new scan brings noise of its own. A correction brings none, so the new values follow from the old ones.
"""

import zipfile
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import permutations, product
from math import ceil
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from validator.correction.fits import CLIP, Floats
from validator.correction.gain import MIN_PATIENTS
from validator.features import Bag
from validator.features.layouts import opened
from validator.measurement import Observations
from validator.measurement.observations import distinct_scanners
from validator.results import Results
from validator.results.diagnosis import HandCorrection
from validator.runtime.files import written_whole

SKETCH = "feature-sketch.npz"

_SMOOTH = 0.1  # the scatter of new scores about the old, over their scatter about the other scanner's
_SMOOTH_IF_ROUNDED = 0.5
_CLOSER = 0.9
_COLUMNS = 8
_LEFT_BY_A_MAP = 0.02  # of a feature's standard deviation; half precision leaves less, and a rescan more


def rescored_by_hand(given: Observations, earlier: Iterable[Results]) -> list[HandCorrection]:
    """Name, for each scanner and task, the first earlier run whose scores its own follow from."""
    found: dict[tuple[str, str], HandCorrection] = {}
    for report in earlier:
        corrected = {one.scanner for one in report.applied_corrections}
        for name, (scanner, other) in product(given.tasks, permutations(distinct_scanners(given), 2)):
            if (scanner, name) in found or given.reference not in (None, scanner, other) or other in corrected:
                continue
            for was in _former_names(scanner, given.present, report.scanners.keys() - corrected):
                scores = _matched(given, name, (scanner, other), report, (was, other))
                if len(scores) >= MIN_PATIENTS and _follows_from_old(*scores.transpose(1, 0, 2)):
                    found[scanner, name] = HandCorrection(
                        scanner=scanner, changed="scores", task=name, report_id=report.report_id, cases=len(scores)
                    )
    return list(found.values())


def _former_names(scanner: str, now: Iterable[str], then: Iterable[str]) -> list[str]:
    """A scanner may have been renamed."""
    return sorted(set(then) - (set(now) - {scanner}))


def _places(now: Sequence[Iterable[Hashable]], then: Sequence[Iterable[Hashable]]) -> dict[int, int]:
    """Match cases by any mark that only one case had then."""
    counts = Counter(mark for marks in then for mark in set(marks))
    places = {mark: place for place, marks in enumerate(then) for mark in marks if counts[mark] == 1}
    return {case: places[mark] for case, marks in enumerate(now) for mark in marks if mark in places}


def _matched(given: Observations, name: str, pair: Sequence[str], report: Results, was: Sequence[str]) -> Floats:
    """Return (cases, 4, outputs): the pair's scores now, and then. A renamed case is known by the second's score."""
    task = given.tasks[name]
    now = np.stack([task.probabilities[scanner].mean(axis=0) for scanner in pair], axis=1)
    then = {}
    for case in report.figures.cases:
        scores = [score.probabilities for scanner in was if (score := case.scores.get(name, {}).get(scanner))]
        if [len(row or ()) for row in scores] == [now.shape[2]] * 2:
            then[case.case] = np.array(scores)
    old = list(then.values())
    places = _places(
        [(rows[1].tobytes(), case) for case, rows in zip(given.cases, now, strict=True)],
        [(rows[1].tobytes(), case) for case, rows in then.items()],
    )
    return np.array([[*now[case], *old[place]] for case, place in places.items() if np.isfinite(now[case]).all()])


def _follows_from_old(new: Floats, other: Floats, old: Floats, other_old: Floats) -> bool:
    """Each is (cases, outputs). The change must also have brought the scanners closer."""
    if np.abs(new - other).mean() >= _CLOSER * np.abs(old - other_old).mean() or np.allclose(new, old, atol=1e-3):
        return False
    step = next((10.0**-digits for digits in range(5) if np.allclose(new, new.round(digits), 0, 1e-9)), 0)
    left, yardstick = _scatter(old, new), _scatter(other, new)
    if left < _SMOOTH * yardstick or (left <= step / 2 and left < _SMOOTH_IF_ROUNDED * yardstick):
        return True
    if new.shape[1] < 2:
        return False
    new, other, old = (np.diff(np.log(np.maximum(scores, CLIP))) for scores in (new, other, old))
    return _scatter(old, new) < max(_SMOOTH * _scatter(other, new), CLIP * (len(np.unique(old)) > len(old) / 2))


def _scatter(x: Floats, y: Floats) -> float:
    """Return the median distance of y from the line through its two neighbours in x, for the worst column."""
    order = np.argsort(x, axis=0, kind="stable")
    x, y = np.take_along_axis(x, order, 0), np.take_along_axis(y, order, 0)
    span = x[2:] - x[:-2]
    share = np.divide(x[1:-1] - x[:-2], span, out=np.full_like(span, 0.5), where=span > 0)
    return float(np.median(np.abs(y[1:-1] - y[:-2] - share * (y[2:] - y[:-2])), axis=0).max())


class FeatureSketch:
    """A few features of each scan's first tiles. Kept with a run, it tells whether a later run's are a map of them."""

    def __init__(self, bags: Mapping[tuple[str, str], Bag]) -> None:
        """`bags` are by scanner and case."""
        self._bags = bags
        self._width = next(iter(bags.values())).width
        self._columns = np.linspace(0, self._width - 1, _COLUMNS).astype(int)

    @cached_property
    def _arrays(self) -> dict[str, NDArray]:
        tiles = ceil(3 * self._width / len({case for _, case in self._bags}))
        values = np.zeros((len(self._bags), tiles, _COLUMNS), np.float32)
        for own, bag in zip(values, self._bags.values(), strict=True):
            own[: bag.n_tiles] = _first_tiles(bag, tiles)[:, self._columns]
        return {
            "scans": np.array([(*key, bag.sha256) for key, bag in self._bags.items()]),
            "shapes": np.array([(bag.n_tiles, bag.width) for bag in self._bags.values()]),
            "values": values,
        }

    def save(self, folder: Path) -> None:
        with written_whole(folder / SKETCH) as scratch, scratch.open("wb") as file:
            np.savez(file, allow_pickle=False, **self._arrays)

    def mapped_by_hand(self, private: Path) -> list[HandCorrection]:
        """Name, for each scanner, the first earlier run whose features its own are an affine map of."""
        found: dict[str, HandCorrection] = {}
        for path in sorted(private.glob(f"*/{SKETCH}")):
            with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(path) as saved:
                for scanner, pairs in self._changed(dict(saved)):
                    if scanner not in found and len(pairs) >= MIN_PATIENTS and self._is_a_map(pairs):
                        found[scanner] = HandCorrection(
                            scanner=scanner, changed="features", report_id=path.parent.name, cases=len(pairs)
                        )
        return list(found.values())

    def _changed(self, then: Mapping[str, NDArray]) -> Iterator[tuple[str, list[tuple[Bag, NDArray]]]]:
        """Yield a scanner's bags that kept their shape and not their values, each with its sketch of then."""
        rows = {(scanner, case): row for row, (scanner, case, _) in enumerate(then["scans"].tolist())}
        case_of = {sha256: case for _, case, sha256 in then["scans"].tolist()}
        renamed = {case: case_of[bag.sha256] for (_, case), bag in self._bags.items() if bag.sha256 in case_of}
        scanners = sorted({scanner for scanner, _ in self._bags})
        for scanner in scanners:
            new = {renamed.get(case, case): bag for (own, case), bag in self._bags.items() if own == scanner}
            for was in _former_names(scanner, scanners, (name for name, _ in rows)):
                own = [(bag, rows[was, case]) for case, bag in new.items() if (was, case) in rows]
                own = [(bag, row) for bag, row in own if then["shapes"][row].tolist() == [bag.n_tiles, bag.width]]
                yield (
                    scanner,
                    [(bag, then["values"][row, : bag.n_tiles]) for bag, row in own if bag.sha256 not in case_of],
                )

    def _is_a_map(self, pairs: Sequence[tuple[Bag, NDArray]]) -> bool:
        """With too few tiles to tell any map from a rescan, only one that treats each feature apart is sought."""
        old = np.concatenate([sketch for _, sketch in pairs], dtype=np.float64)
        new = np.concatenate([_first_tiles(bag, len(sketch)) for bag, sketch in pairs], dtype=np.float64)
        own, allowed = new[:, self._columns], _LEFT_BY_A_MAP * old.std(axis=0) + 1e-9
        if (np.sqrt(np.mean((own - old) ** 2, axis=0)) <= allowed).all():
            return False
        if len(new) >= self._width + 2 * MIN_PATIENTS:
            return bool((_unexplained(new, old) <= allowed).all())
        return all(_unexplained(own[:, [at]], old[:, [at]])[0] <= allowed[at] for at in range(_COLUMNS))


def _first_tiles(bag: Bag, count: int) -> NDArray[np.float32]:
    with opened(bag.path) as stored:
        return stored.rows(slice(count))


def _unexplained(x: Floats, y: Floats) -> Floats:
    """Return the standard deviation that an affine function of x leaves in each column of y."""
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    weights, _, rank, _ = np.linalg.lstsq(x, y)
    return np.sqrt(np.sum((y - x @ weights) ** 2, axis=0) / (len(x) - 1 - rank))
