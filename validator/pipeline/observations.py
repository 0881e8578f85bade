"""Bags and scores, laid out as the arrays that the statistics take."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from validator.features import sample_features
from validator.heads.predict import Predictions
from validator.measurement.observations import UNLABELLED, Observations, TaskScores
from validator.pipeline.features import Features
from validator.pipeline.pseudonyms import Pseudonyms
from validator.study import Study

_NEAR = 1e-4  # a cosine distance well above what half precision does to a mean
_TILES = 32
_HALF_DIGITS = (11, 8)  # the binary digits of float16 and bfloat16, of float32's 24

UMAP_TILES = 1500


def scan_digests(study: Study, features: Features) -> dict[tuple[str, str], str]:
    site = features.site
    digests = {key: features.digests[scan] for key, scan in site.items()}
    for slide_id in study.slide_ids if study.kind == "features" else ():
        keys = [key for scanner in study.scanners if (key := (scanner, slide_id)) in site]
        bags = [features.bags[site[key]] for key in keys]
        if len(bags) < 2:
            continue
        units = np.array([bag.mean / (np.linalg.norm(bag.mean) or 1) for bag in bags])
        for first, second in np.argwhere(np.triu(units @ units.T > 1 - _NEAR, 1)):
            if bags[first].n_tiles == bags[second].n_tiles and _one_is_rounded(bags[first].path, bags[second].path):
                digests[keys[second]] = digests[keys[first]]
    return digests


def _one_is_rounded(*paths: Path) -> bool:
    """Tell whether one file is in half precision, and its tiles are the other's to within that rounding."""
    one, other = (sample_features(path, _TILES, np.random.default_rng(0)) for path in paths)
    return any(
        np.allclose(rounded, exact, rtol=2.0**-digits, atol=2.0**-25)
        for digits in _HALF_DIGITS
        for rounded, exact in ((one, other), (other, one))
        if not (rounded.view(np.uint32) % 2 ** (24 - digits)).any()
    )


def observe(study: Study, features: Features, predictions: Predictions, names: Pseudonyms) -> Observations:
    site = features.site
    analysed = {*site, *(key for table in study.scores.values() for key in table.probabilities)}
    digests = scan_digests(study, features)
    areas = {key: features.surveys[scan].tissue_mm2 for key, scan in site.items() if scan in features.surveys}
    return Observations(
        cases=tuple(names[slide_id] for slide_id in study.slide_ids),
        patients=np.unique([study.patients[slide_id] for slide_id in study.slide_ids], return_inverse=True)[1],
        present={
            scanner: np.array([(scanner, slide_id) in analysed for slide_id in study.slide_ids])
            for scanner in study.scanners
        },
        reference=study.reference,
        repeats=study.repeats,
        embeddings=_by_scanner(study, {key: features.bags[scan].mean for key, scan in site.items()}),
        tissue_mm2=_by_scanner(study, areas),
        digests={
            scanner: tuple(digests.get((scanner, slide_id)) for slide_id in study.slide_ids)
            for scanner in (study.scanners if digests else ())
        },
        tasks={name: _task_scores(study, name, predictions) for name in study.tasks},
    )


def _by_scanner(study: Study, values: Mapping[tuple[str, str], Any]) -> dict[str, NDArray[np.float64]]:
    """Return an array (cases, ...) per scanner with NaN where a case is absent, or nothing if there are no values."""
    if not values:
        return {}
    absent = np.full(np.shape(next(iter(values.values()))), np.nan)
    return {
        scanner: np.array([values.get((scanner, slide_id), absent) for slide_id in study.slide_ids])
        for scanner in study.scanners
    }


def _task_scores(study: Study, name: str, predictions: Predictions) -> TaskScores:
    task = study.tasks[name]
    unscored = dict.fromkeys(study.scanners, np.full((1, len(study.slide_ids), len(task.classes)), np.nan))
    return TaskScores(
        title=task.title or name,
        classes=task.classes,
        threshold=task.threshold,
        probabilities=predictions.scores.get(name, unscored),
        labels=np.array([study.labels[name].get(slide_id, UNLABELLED) for slide_id in study.slide_ids]),
        calls_only=name in study.scores and study.scores[name].calls_only,
    )


def tile_sample(study: Study, features: Features, seed: int) -> dict[str, NDArray[np.float32]]:
    """Return about UMAP_TILES tile features, as many from each scanner and spread evenly over its slides."""
    rng, site = np.random.default_rng(seed), features.site
    share = UMAP_TILES // len(study.scanners)
    sample = {}
    for scanner in study.scanners:
        paths = [features.bags[scan].path for (name, _), scan in site.items() if name == scanner]
        if paths:
            chosen = rng.permutation(len(paths))[:share]
            sample[scanner] = np.concatenate([sample_features(paths[at], share // len(chosen), rng) for at in chosen])
    return sample
