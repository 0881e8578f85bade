"""Bags and scores, laid out as the arrays that the statistics take."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from validator.features import sample_features
from validator.measurement.observations import UNLABELLED, Observations, TaskScores
from validator.pipeline.digests import scan_digests
from validator.pipeline.embedding import Features
from validator.pipeline.pseudonyms import Pseudonyms
from validator.pipeline.scores import Predictions, Scores
from validator.study import Study

UMAP_TILES = 1500


def observe(study: Study, features: Features, predictions: Predictions, names: Pseudonyms) -> Observations:
    site = features.site
    analysed = {*site, *(key for scores in predictions.scores.values() for key in scores)}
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
        tasks={name: _task_scores(study, name, predictions.scores.get(name, {})) for name in study.tasks},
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


def _task_scores(study: Study, name: str, scores: Scores) -> TaskScores:
    task = study.tasks[name]
    unscored = dict.fromkeys(study.scanners, np.full((len(study.slide_ids), 1, len(task.classes)), np.nan))
    return TaskScores(
        title=task.title or name,
        classes=task.classes,
        threshold=task.threshold,
        probabilities={
            scanner: found.swapaxes(0, 1) for scanner, found in (_by_scanner(study, scores) or unscored).items()
        },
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
