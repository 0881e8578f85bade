"""Trials of each correction, on tiles, features or scores, with every patient held out of the fit that corrects it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from validator.correction.files import Fit
from validator.correction.fits import FeatureMap, Floats, HeadRecalibrations, fit_linear_map, fit_recalibration
from validator.correction.gain import MIN_PATIENTS, Gain, Mask, Paired, gain, held_out, patient_means, unit
from validator.heads.predict import ByScanner
from validator.measurement import Observations, TaskScores
from validator.measurement.observations import embedded, scored
from validator.metrics.patients import Patients
from validator.profile.tasks import SeveralClasses, TwoClasses
from validator.results.verdict import Measurement
from validator.slides.colour_table import ColourTable
from validator.wording import counted

Pair = tuple[str, str]
CaseMaps = Mapping[str, Sequence[FeatureMap]]  # by scanner, one for each enrolled case
Rescore = Callable[[CaseMaps], Mapping[str, ByScanner]]  # the run's heads on the mapped bags, by task
Fitted = TypeVar("Fitted")


class NotTried(Exception):
    """The message is a sentence for the report."""


@dataclass(frozen=True)
class Trial:
    embeddings: dict[str, Floats]  # of both scanners, corrected; empty where the correction leaves them alone
    tasks: dict[str, TaskScores]  # those that it changes
    gain: Gain
    fit: Fit | None  # on all patients
    tiles: tuple[Measurement, ...] = ()
    basis: str | None = None


class Tiles(Protocol):
    """What is needed of the diagnosis's tile sample. Each array has a row for each tile pair."""

    def cases(self, pair: Pair) -> NDArray[np.int64]: ...
    def as_scanned(self, pair: Pair) -> Paired: ...
    def with_icc_profiles(self, pair: Pair) -> Paired | None: ...
    def with_fitted_colours(self, pair: Pair, folds: Sequence[Mask]) -> Paired: ...
    def colour_table(self, pair: Pair) -> ColourTable: ...
    def measure(self, pair: Pair, vectors: Paired) -> tuple[Measurement, ...]: ...


def gives_probabilities(task: TaskScores) -> bool:
    return isinstance(task.output, TwoClasses | SeveralClasses) and not task.calls_only


@dataclass(frozen=True)
class Trials:
    observations: Observations
    pair: Pair
    seed: int
    rescore: Rescore | None

    def of_features(self, fit: Callable[[Floats, Floats], FeatureMap]) -> Trial:
        cases = embedded(self.observations, self.pair)
        patients = self._enough(self.observations.patients[cases])
        wanted, features = (self.observations.embeddings[scanner][cases] for scanner in self.pair)

        def fit_on(rows: Mask) -> FeatureMap:
            return fit(patient_means(features[rows], patients[rows]), patient_means(wanted[rows], patients[rows]))

        by_case, final = self._cross_fitted(fit_on, patients)
        embeddings, tasks = self._carried({self.pair[1]: by_case})
        change = gain((unit(wanted), unit(features)), (unit(wanted), unit(embeddings[self.pair[1]][cases])), patients)
        return Trial(embeddings, tasks, change, final)

    def of_scores(self, name: str) -> Trial:
        task = self.observations.tasks[name]
        if not gives_probabilities(task):
            gives = "calls and no scores" if task.calls_only else "a quantity, and this corrects probabilities"
            raise NotTried(f"The product gives {gives}.")
        cases = scored(self.observations, task, self.pair)
        patients = self._enough(self.observations.patients[cases])
        wanted, scores = (task.probabilities[scanner][:, cases] for scanner in self.pair)
        weights = Patients(patients, len(patients)).weights

        def fit_on(rows: Mask) -> HeadRecalibrations:
            heads = zip(scores, wanted, strict=True)
            return HeadRecalibrations(
                tuple(fit_recalibration(own[rows], aim[rows], weights[rows]) for own, aim in heads)
            )

        by_case, final = self._cross_fitted(fit_on, patients)
        given = task.probabilities[self.pair[1]]
        corrected = np.stack([fit(given[:, case]) for case, fit in enumerate(by_case)], axis=1)
        change = gain((_by_case(wanted), _by_case(scores)), (_by_case(wanted), _by_case(corrected[:, cases])), patients)
        return Trial({}, {name: with_scores(task, {self.pair[1]: corrected})}, change, final)

    def of_icc_profiles(self, tiles: Tiles, already_applied: bool) -> Trial:
        if already_applied:
            raise NotTried("The run already applies the embedded profiles.")
        patients = self._enough(self.observations.patients[tiles.cases(self.pair)])
        if (vectors := tiles.with_icc_profiles(self.pair)) is None:
            raise NotTried("Neither scanner's files carry a usable ICC profile.")
        return self._of_tiles(tiles, vectors, [np.ones(len(patients), np.bool_)], None)

    def of_colour_transform(self, tiles: Tiles) -> Trial:
        folds = list(held_out(self._enough(self.observations.patients[tiles.cases(self.pair)]), self.seed))
        return self._of_tiles(tiles, tiles.with_fitted_colours(self.pair, folds), folds, tiles.colour_table(self.pair))

    def _of_tiles(self, tiles: Tiles, after: Paired, folds: Sequence[Mask], fit: Fit | None) -> Trial:
        cases, before = tiles.cases(self.pair), tiles.as_scanned(self.pair)
        maps = {
            scanner: self._as_feature_maps(old, new, cases, folds)
            for scanner, old, new in zip(self.pair, before, after, strict=True)
            if not np.array_equal(old, new)
        }
        patients = self.observations.patients[cases]
        change = gain((unit(before[0]), unit(before[1])), (unit(after[0]), unit(after[1])), patients)
        basis = (
            f"Only the {counted(len(cases), 'sampled tile')} of {counted(len(set(cases.tolist())), 'case')} were "
            "embedded again, so the figures for whole slides and their calls are estimates: "
            "each scan's features were moved as those tiles' were."
        )
        return Trial(*self._carried(maps), change, fit, tiles.measure(self.pair, after), basis)

    def _as_feature_maps(self, old: Floats, new: Floats, cases: NDArray, folds: Sequence[Mask]) -> list[FeatureMap]:
        """Return what recolouring does to each case's features, as far as the sampled tiles show it.

        That is the linear map that its fold's tiles went through, and the mean of what this misses in its own. The
        other scanner's features take no part, so this can add no agreement that the colours did not.
        """
        patients = self.observations.patients
        fits = [fit_linear_map(old[held], new[held]) for held in folds]
        fold_of = dict(zip(patients[cases].tolist(), np.argmax(folds, axis=0).tolist(), strict=True))
        maps = []
        for case, patient in enumerate(patients.tolist()):
            fit, own = fits[fold_of.get(patient, 0)], cases == case
            maps.append(replace(fit, shift=fit.shift + (new[own] - fit(old[own])).mean(axis=0)) if own.any() else fit)
        return maps

    def _cross_fitted(self, fit_on: Callable[[Mask], Fitted], patients: NDArray) -> tuple[list[Fitted], Fitted]:
        """Return for each enrolled case a fit that never saw its patient, and the fit on all of `patients`."""
        final = fit_on(np.ones(len(patients), np.bool_))
        fits: dict[int, Fitted] = {}
        for held in held_out(patients, self.seed):
            fits |= dict.fromkeys(patients[held].tolist(), fit_on(~held))
        return [fits.get(patient, final) for patient in self.observations.patients.tolist()], final

    def _carried(self, maps: CaseMaps) -> tuple[dict[str, Floats], dict[str, TaskScores]]:
        """Return the pair's embeddings under the maps, and the scores that the run's heads then give."""
        if not self.observations.embeddings:
            return {}, {}
        embeddings = {scanner: self.observations.embeddings[scanner] for scanner in self.pair}
        for scanner, own in maps.items():
            embeddings[scanner] = np.array([fit(row) for fit, row in zip(own, embeddings[scanner], strict=True)])
        scores = self.rescore(maps) if self.rescore and maps else {}
        return embeddings, {
            name: with_scores(self.observations.tasks[name], {scanner: found[scanner] for scanner in maps})
            for name, found in scores.items()
        }

    @staticmethod
    def _enough(patients: NDArray[np.int64]) -> NDArray[np.int64]:
        if (count := len(set(patients.tolist()))) < MIN_PATIENTS:
            raise NotTried(f"It needs at least {MIN_PATIENTS} patients on both scanners, and there are {count}.")
        return patients


def with_scores(task: TaskScores, scores: ByScanner) -> TaskScores:
    return replace(task, probabilities=task.probabilities | scores)


def _by_case(scores: Floats) -> Floats:
    """Turn (heads, cases, classes) into one row a case."""
    return scores.transpose(1, 0, 2).reshape(scores.shape[1], -1)
