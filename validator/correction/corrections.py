"""Trying every correction that a study allows, on every scanner but the reference."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count

import numpy as np
from safetensors.numpy import save
from threadpoolctl import threadpool_limits

from validator.acceptance import judge
from validator.correction.fits import fit_linear_map, fit_mean_shift
from validator.correction.gain import FOLDS
from validator.correction.trials import NotTried, Pair, SlideTrials, Tiles, TileTrials, Trial
from validator.measurement import Observations
from validator.measurement.observations import distinct_scanners
from validator.profile import Profile
from validator.results.diagnosis import Correction, Method
from validator.results.verdict import Evidence, Measurement
from validator.runtime.progress import SILENT, Progress

FORMAT = "1"

JUDGED_ON: dict[Method, str] = {
    "mean_shift": "distance_ratio",
    "linear_map": "distance_ratio",
    "logistic_recalibration": "lowess_mean_deviation",
    "icc_profile": "tile_cosine_distance",
    "colour_transform": "tile_cosine_distance",
}


@dataclass(frozen=True)
class Corrected:
    corrections: tuple[Correction, ...]
    files: dict[str, bytes]


@dataclass(frozen=True)
class _Attempt:
    method: Method
    pair: Pair
    run: Callable[[], Trial]
    task: str | None = None


def correct(
    observations: Observations,
    evidence: Evidence,
    profile: Profile,
    *,
    fail_level: float,
    seed: int = 0,
    tiles: Tiles | None = None,
    encoder: str | None = None,
    progress: Progress = SILENT,
) -> Corrected:
    """Correct toward the reference, or the first scanner where there is none. `encoder` is its fingerprint."""
    reference, *others = distinct_scanners(observations)
    attempts = [
        attempt
        for scanner in others
        for attempt in _attempts(SlideTrials(observations, (reference, scanner), fail_level, seed), tiles, profile)
    ]
    corrections: list[Correction] = []
    files: dict[str, bytes] = {}
    with progress.stage("Corrections", len(attempts), "trials") as advance:
        for attempt in attempts:
            try:
                trial = attempt.run()
            except NotTried as reason:
                corrections.append(_not_tried(attempt, evidence, str(reason)))
            except Exception as error:  # noqa: BLE001 - the verdict does not depend on it, and must still be given
                # The error's own text may name a file, so only the operator sees it.
                failure = f"It could not be completed ({type(error).__name__})."
                corrections.append(_not_tried(attempt, evidence, failure))
                progress.note(f"Correction {attempt.method} of {attempt.pair[1]}: {failure} {error}")
            else:
                name = file_name((attempt.method, attempt.pair[1], attempt.task), files) if trial.tensors else None
                corrections.append(_judged(attempt, trial, evidence, profile, name))
                if name:
                    files[name] = _file_bytes(trial, _metadata(corrections[-1], encoder))
            advance(1)
    return Corrected(tuple(corrections), files)


def _attempts(slides: SlideTrials, tiles: Tiles | None, profile: Profile) -> Iterator[_Attempt]:
    pair = slides.pair
    # One thread adds in one order, so the last digits do not depend on how many cores the run was given.
    alone = threadpool_limits.wrap(1)
    if slides.observations.embeddings:
        yield _Attempt("mean_shift", pair, alone(partial(slides.of_features, fit_mean_shift)))
        yield _Attempt("linear_map", pair, alone(partial(slides.of_features, fit_linear_map)))
    for task in slides.observations.tasks:
        yield _Attempt("logistic_recalibration", pair, alone(partial(slides.of_scores, task)), task)
    if tiles is not None:
        pixels = TileTrials(tiles, pair, slides.seed)
        yield _Attempt("icc_profile", pair, partial(pixels.of_icc_profiles, profile.tiling.colour == "icc"))
        yield _Attempt("colour_transform", pair, pixels.of_colour_transform)


def _key(measurement: Measurement) -> tuple[str, tuple[str, ...], str | None]:
    return measurement.metric, measurement.scanners, measurement.task


def _judged(attempt: _Attempt, trial: Trial, evidence: Evidence, profile: Profile, file: str | None) -> Correction:
    """The criteria come from the run's own rules, so a head with no signal is still not assessed."""
    before = {_key(measurement): measurement for measurement in evidence.measurements}
    after = {_key(measurement): measurement for measurement in trial.measurements if _key(measurement) in before}
    judgement = judge(evidence.model_copy(update={"measurements": tuple((before | after).values())}), profile)
    return Correction(
        method=attempt.method,
        scanner=attempt.pair[1],
        reference=attempt.pair[0],
        task=attempt.task,
        measurements=tuple(after.values()),
        before=tuple(before[key] for key in after),
        judged_on=JUDGED_ON[attempt.method],
        improved=trial.gain.improved,
        summary=trial.gain.summary,
        criteria=tuple(row for row in judgement.criteria if _key(row) in after),
        folds=FOLDS if trial.fitted else 0,
        file=file,
    )


def _not_tried(attempt: _Attempt, evidence: Evidence, reason: str) -> Correction:
    metric = JUDGED_ON[attempt.method]
    blank = Measurement(metric=metric, scanners=attempt.pair, task=attempt.task, estimate=None, n=0, reason=reason)
    return Correction(
        method=attempt.method,
        scanner=attempt.pair[1],
        reference=attempt.pair[0],
        task=attempt.task,
        measurements=(blank,),
        before=(next((found for found in evidence.measurements if _key(found) == _key(blank)), blank),),
        judged_on=metric,
        tried=False,
        improved=False,
        summary=reason,
    )


def _metadata(correction: Correction, encoder: str | None) -> dict[str, str]:
    return {
        "method": correction.method,
        "scanner": correction.scanner,
        "reference": correction.reference,
        "improved": str(correction.improved).lower(),
        **({"encoder_fingerprint": encoder} if encoder else {}),
    }


def file_name(parts: tuple[str | None, ...], taken: Collection[str]) -> str:
    """Return a name that is safe on any file system, including those that ignore case."""
    stem = "-".join(re.sub(r"[^a-z0-9_]+", "-", part.lower()).strip("-")[:40] or "scanner" for part in parts if part)
    names = (f"correction-{stem}{f'-{number}' if number > 1 else ''}.safetensors" for number in count(1))
    return next(name for name in names if name not in taken)


def _file_bytes(trial: Trial, metadata: dict[str, str]) -> bytes:
    tensors = {name: np.ascontiguousarray(values, np.float32) for name, values in trial.tensors.items()}
    return save(tensors, {"correction_format": FORMAT, **metadata, **trial.metadata})
